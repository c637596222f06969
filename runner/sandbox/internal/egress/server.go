// Package egress is a box's way out: an HTTP proxy that lets named hosts
// through, and relays to ports of the machine's loopback.
package egress

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"sync"
	"time"
)

const (
	// maxConnections bounds what one box can make its holder keep open.
	maxConnections = 512
	dialTimeout    = time.Minute
	acceptRetry    = 100 * time.Millisecond
)

// Server serves the listeners of one box. It costs nothing until it has one.
type Server struct {
	rules rules

	// Tests replace these.
	lookup   func(ctx context.Context, network, host string) ([]netip.Addr, error)
	upstream func(*http.Request) (*url.URL, error)

	ctx   context.Context
	stop  context.CancelFunc
	slots chan struct{}
	wg    sync.WaitGroup
}

// NewServer makes a server whose proxy lets hosts through.
func NewServer(hosts []string) (*Server, error) {
	s := &Server{lookup: net.DefaultResolver.LookupNetIP, upstream: http.ProxyFromEnvironment, slots: make(chan struct{}, maxConnections)}
	for _, entry := range hosts {
		rule, err := parse(entry, true)
		if err != nil {
			return nil, err
		}
		s.rules = append(s.rules, rule)
	}
	s.ctx, s.stop = context.WithCancel(context.Background())
	return s, nil
}

// LoopbackPorts lists the ports of the hosts that are on loopback.
func (s *Server) LoopbackPorts() []int {
	var ports []int
	for _, rule := range s.rules {
		if rule.isLoopback() {
			ports = append(ports, rule.port)
		}
	}
	return ports
}

// ServeProxy serves the proxy on listener, in the background, until Close.
func (s *Server) ServeProxy(listener net.Listener) { s.serve(listener, s.proxy) }

// ServePort likewise relays listener to a port of the machine's loopback.
func (s *Server) ServePort(listener net.Listener, port int) {
	s.serve(listener, func(inside net.Conn) {
		for _, host := range []string{"127.0.0.1", "::1"} {
			if outside, err := s.dial(net.JoinHostPort(host, strconv.Itoa(port))); err == nil {
				s.splice(inside, inside, outside)
				return
			}
		}
	})
}

// Close closes every listener and connection, and waits for their goroutines.
func (s *Server) Close() {
	s.stop()
	s.wg.Wait()
}

func (s *Server) serve(listener net.Listener, handle func(net.Conn)) {
	context.AfterFunc(s.ctx, func() { listener.Close() })
	s.wg.Go(func() {
		for {
			conn, err := listener.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			}
			if err != nil { // out of descriptors, for now
				time.Sleep(acceptRetry)
				continue
			}
			s.slots <- struct{}{} // Close frees the slots too
			s.wg.Go(func() {
				defer func() { <-s.slots }()
				defer s.own(conn)()
				handle(conn)
			})
		}
	})
}

// own has Close close conn. The function that it returns closes conn now.
func (s *Server) own(conn net.Conn) func() {
	forget := context.AfterFunc(s.ctx, func() { conn.Close() })
	return func() {
		forget()
		conn.Close()
	}
}

func (s *Server) dial(address string) (net.Conn, error) {
	return (&net.Dialer{Timeout: dialTimeout}).DialContext(s.ctx, "tcp", address)
}

// splice copies both ways until both have ended, and closes outside. What
// inside sends is read from sent, which may have some of it buffered.
func (s *Server) splice(inside net.Conn, sent io.Reader, outside net.Conn) {
	defer s.own(outside)()
	pour := func(to net.Conn, from io.Reader) {
		_, err := io.Copy(to, from)
		if half, ok := to.(interface{ CloseWrite() error }); err != nil || !ok || half.CloseWrite() != nil {
			inside.Close()
			outside.Close()
		}
	}
	var wg sync.WaitGroup
	wg.Go(func() { pour(outside, sent) })
	pour(inside, outside)
	wg.Wait()
}
