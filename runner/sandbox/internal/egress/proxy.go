package egress

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"
)

const (
	maxHeader = 64 << 10
	// nextAddress is how long one of a host's addresses gets before the next is tried.
	nextAddress = 10 * time.Second
)

var errRefused = errors.New("the Farhand sandbox does not allow")

// proxy serves one request: a tunnel, or plain HTTP.
func (s *Server) proxy(inside net.Conn) {
	limited := &io.LimitedReader{R: inside, N: maxHeader}
	sent := bufio.NewReader(limited)
	request, err := http.ReadRequest(sent)
	if err != nil {
		answer(inside, http.StatusBadRequest, "this is the Farhand sandbox's HTTP proxy")
		return
	}
	limited.N = math.MaxInt64
	tunnel := request.Method == http.MethodConnect
	target := request.URL.Host
	if !tunnel {
		target = net.JoinHostPort(request.URL.Hostname(), cmp.Or(request.URL.Port(), "80"))
	}
	to, err := parse(target, false)
	if err != nil || (!tunnel && request.URL.Scheme != "http") {
		answer(inside, http.StatusBadRequest, "the Farhand sandbox's proxy takes CONNECT, or a whole http:// address")
		return
	}
	outside, via, err := s.connect(to, tunnel)
	switch {
	case errors.Is(err, errRefused):
		answer(inside, http.StatusForbidden, err.Error())
	case err != nil:
		answer(inside, http.StatusBadGateway, err.Error())
	case tunnel:
		_, _ = io.WriteString(inside, "HTTP/1.1 200 OK\r\n\r\n") // splice notices a failure
		s.splice(inside, sent, outside)
	default:
		defer s.own(outside)()
		if err := exchange(inside, outside, request, via); err != nil {
			answer(inside, http.StatusBadGateway, err.Error())
		}
	}
}

func answer(w io.Writer, status int, text string) {
	fmt.Fprintf(w, "HTTP/1.1 %d %s\r\nContent-Type: text/plain\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s\n",
		status, http.StatusText(status), len(text)+1, text)
}

// exchange passes on one plain request and its response. It fails only while
// inside has not been answered. The connection then ends, so that a request for
// another host cannot follow on it.
func exchange(inside, outside net.Conn, request *http.Request, via *url.URL) error {
	request.Close = true
	for _, name := range []string{"Connection", "Proxy-Connection", "Proxy-Authorization", "Keep-Alive", "Upgrade"} {
		request.Header.Del(name)
	}
	if strings.EqualFold(request.Header.Get("Expect"), "100-continue") {
		request.Header.Del("Expect")
		_, _ = io.WriteString(inside, "HTTP/1.1 100 Continue\r\n\r\n")
	}
	write := request.Write
	if via != nil {
		authorize(request, via)
		write = request.WriteProxy
	}
	if err := write(outside); err != nil {
		return err
	}
	limited := &io.LimitedReader{R: outside, N: maxHeader}
	received := bufio.NewReader(limited)
	for {
		response, err := http.ReadResponse(received, request)
		if err != nil {
			return err
		}
		if response.StatusCode >= http.StatusOK {
			limited.N, response.Close = math.MaxInt64, true
			_ = response.Write(inside)
			return nil
		}
	}
}

// connect reaches an allowed destination: directly, or by way of the machine's
// own proxy, which it then returns.
func (s *Server) connect(to destination, tunnel bool) (net.Conn, *url.URL, error) {
	if !s.rules.allow(to) {
		return nil, nil, fmt.Errorf("%w %s: no grant of this session lists it under hosts", errRefused, to)
	}
	scheme := "http"
	if tunnel {
		scheme = "https"
	}
	via, err := s.upstream(&http.Request{URL: &url.URL{Scheme: scheme, Host: to.String()}})
	if err != nil {
		return nil, nil, err
	}
	if via != nil {
		conn, err := s.connectVia(via, to, tunnel)
		return conn, via, err
	}
	conn, err := s.connectDirectly(to)
	return conn, nil, err
}

// connectDirectly resolves the name once, and dials the very addresses that it checked.
func (s *Server) connectDirectly(to destination) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(s.ctx, dialTimeout)
	defer cancel()
	addresses, err := s.lookup(ctx, "ip", to.host)
	if err != nil {
		return nil, err
	}
	err = fmt.Errorf("%s has no address", to.host)
	dialed := false
	for i, address := range addresses {
		checked := netip.AddrPortFrom(address.Unmap(), uint16(to.port))
		if !s.rules.allowAddress(to, address) {
			if !dialed {
				err = fmt.Errorf("%w %s: it leads to the private address %s, which hosts must list too", errRefused, to, checked)
			}
			continue
		}
		var dialer net.Dialer
		if i < len(addresses)-1 {
			dialer.Timeout = nextAddress
		}
		var conn net.Conn
		if conn, err = dialer.DialContext(ctx, "tcp", checked.String()); err == nil {
			return conn, nil
		}
		dialed = true
	}
	return nil, err
}

func (s *Server) connectVia(via *url.URL, to destination, tunnel bool) (net.Conn, error) {
	port, ok := map[string]string{"http": "80", "https": "443"}[via.Scheme]
	if !ok {
		return nil, fmt.Errorf("the machine's proxy is %s, and only http and https are supported", via.Scheme)
	}
	conn, err := s.dial(net.JoinHostPort(via.Hostname(), cmp.Or(via.Port(), port)))
	if err != nil {
		return nil, err
	}
	if via.Scheme == "https" {
		conn = tls.Client(conn, &tls.Config{ServerName: via.Hostname()})
	}
	if !tunnel {
		return conn, nil
	}
	defer context.AfterFunc(s.ctx, func() { conn.Close() })()
	if err := openTunnel(conn, via, to); err != nil {
		conn.Close()
		return nil, fmt.Errorf("the machine's proxy: %w", err)
	}
	return conn, nil
}

func openTunnel(conn net.Conn, via *url.URL, to destination) error {
	_ = conn.SetDeadline(time.Now().Add(dialTimeout))
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: to.String()}, Host: to.String(), Header: http.Header{}}
	authorize(request, via)
	if err := request.Write(conn); err != nil {
		return err
	}
	response, err := http.ReadResponse(bufio.NewReader(io.LimitReader(byteByByte{conn}, maxHeader)), request)
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return errors.New(response.Status)
	}
	return conn.SetDeadline(time.Time{})
}

// byteByByte keeps a buffer from reading past the header, into the tunnel.
type byteByByte struct{ io.Reader }

func (r byteByByte) Read(p []byte) (int, error) { return r.Reader.Read(p[:min(len(p), 1)]) }

func authorize(request *http.Request, via *url.URL) {
	if via.User != nil {
		password, _ := via.User.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(via.User.Username()+":"+password)))
	}
}
