package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/runner/sandbox/internal/shim"
)

const loopbackTimeout = 30 * time.Second

// ownNetwork reports whether the box has a network namespace.
func (b *box) ownNetwork() bool { return b.spec.Backend == Bubblewrap && !b.spec.Network }

// loopbackPorts lists the ports of the machine's loopback that the box may
// reach. Hosts on loopback count, since most programs use no proxy for those.
func (b *box) loopbackPorts() []int {
	ports := slices.Concat(b.spec.Ports, b.gateway.LoopbackPorts())
	slices.Sort(ports)
	return slices.Compact(ports)
}

// shareLoopback serves the proxy for a box that has no network of its own.
func (b *box) shareLoopback() error {
	b.dialable = b.loopbackPorts()
	if len(b.spec.Hosts) == 0 {
		return nil
	}
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return fmt.Errorf("open the sandbox's proxy: %w", err)
	}
	b.gateway.ServeProxy(listener)
	b.dialable = append(b.dialable, listener.Addr().(*net.TCPAddr).Port)
	b.setenv(proxyVariables(listener.Addr())...)
	return nil
}

func proxyVariables(proxy net.Addr) []string {
	const direct = "localhost,127.0.0.1,::1"
	address := "http://" + proxy.String()
	return []string{
		"HTTPS_PROXY=" + address, "https_proxy=" + address, "HTTP_PROXY=" + address, "http_proxy=" + address,
		"NO_PROXY=" + direct, "no_proxy=" + direct, "NODE_USE_ENV_PROXY=1",
	}
}

// serveLoopback serves the granted ports and the proxy on the box's own loopback.
func (p *Process) serveLoopback() error {
	b := p.box
	if !b.ownNetwork() {
		return nil
	}
	listen := func(port int) (net.Listener, error) {
		config := net.ListenConfig{Control: p.useBoxSocket}
		listener, err := config.Listen(context.Background(), "tcp4", fmt.Sprint("127.0.0.1:", port))
		if err != nil {
			return nil, fmt.Errorf("open port %d in the sandbox: %w", port, err)
		}
		return listener, nil
	}
	for _, port := range b.loopbackPorts() {
		listener, err := listen(port)
		if err != nil {
			return err
		}
		b.gateway.ServePort(listener, port)
	}
	if len(b.spec.Hosts) == 0 {
		return nil
	}
	listener, err := listen(0) // last, so that it cannot take one of the others
	if err == nil {
		b.gateway.ServeProxy(listener)
		b.setenv(proxyVariables(listener.Addr())...)
	}
	return err
}

// useBoxSocket swaps the socket that package net is about to bind or connect for
// one of the box's network.
func (p *Process) useBoxSocket(network, _ string, conn syscall.RawConn) error {
	family := syscall.AF_INET
	if strings.HasSuffix(network, "6") {
		family = syscall.AF_INET6
	}
	m, err := p.ask(shim.Message{Kind: shim.KindSocket, Value: family})
	if err != nil {
		return err
	}
	defer m.CloseFiles()
	closed := conn.Control(func(fd uintptr) {
		syscall.ForkLock.RLock()
		defer syscall.ForkLock.RUnlock()
		err = errors.Join(unix.Dup2(int(m.Files[0].Fd()), int(fd)), syscall.SetNonblock(int(fd), true))
		syscall.CloseOnExec(int(fd))
	})
	return errors.Join(closed, err)
}

// DialLoopback connects to a port on which the session listens.
func (p *Process) DialLoopback(ctx context.Context, port int) (*net.TCPConn, error) {
	b := p.box
	if port < 1 || port > 65535 {
		return nil, protocol.Errorf(protocol.CodeInvalid, "%d is not a port", port)
	}
	if b.noInternet {
		return nil, protocol.Errorf(protocol.CodeForbidden, "under landlock, a session without the network cannot listen on a port").
			WithHint("start it with --grant network")
	}
	dialer, hosts := net.Dialer{Timeout: loopbackTimeout}, []string{"127.0.0.1", "::1"}
	if b.ownNetwork() {
		dialer.Control = p.useBoxSocket
	}
	// A port shared with the machine could be anybody's.
	if !b.ownNetwork() || slices.Contains(b.loopbackPorts(), port) {
		hosts = p.ownListeners(port)
	}
	for _, host := range hosts {
		if p.hasEnded() { // and its process id may be another's by now
			break
		}
		if conn, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort(host, strconv.Itoa(port))); err == nil {
			return conn.(*net.TCPConn), nil
		}
	}
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case p.hasEnded():
		return nil, errEnded
	}
	return nil, protocol.Errorf(protocol.CodeNotFound, "nothing in the session listens on port %d", port).
		WithHint("start the server in that session, on localhost")
}
