package egress

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/e2e/testkit"
)

func TestRules(t *testing.T) {
	s, err := NewServer([]string{"Example.org:443", "*.example.net:443", "[::1]:8080", "*.0.1:80"})
	require.NoError(t, err)
	for target, want := range map[string]bool{
		"example.org:443": true, "EXAMPLE.org.:443": true, "a.b.example.net:443": true, "[0::1]:8080": true,
		"example.org:80": false, "a.example.org:443": false, "example.net:443": false, "badexample.net:443": false,
		"example.org.example.com:443": false, "127.0.0.1:80": false,
	} {
		to, err := parse(target, false)
		require.NoError(t, err)
		require.Equal(t, want, s.rules.allow(to), target)
	}
	for _, entry := range []string{"example.org", "*:443", "a.*.org:443", ":443", "example.org:0", "example.org:65536", "https://example.org:443", "a b:1", "a..b:1"} {
		require.Error(t, Check(entry), entry)
	}
}

func TestOnlyGlobalAddressesArePublic(t *testing.T) {
	for _, address := range strings.Fields("127.0.0.1 0.0.0.0 10.1.2.3 192.168.0.1 169.254.1.1 100.64.0.1 224.0.0.1 ::1 :: fe80::1 fd00::1 ::ffff:10.0.0.1 64:ff9b::a00:1") {
		require.False(t, rules{}.allowAddress(destination{"example.org", 443}, netip.MustParseAddr(address)), address)
	}
	for _, address := range strings.Fields("203.0.113.1 2001:db8::1 64:ff9b::cb00:7101") {
		require.True(t, isPublic(netip.MustParseAddr(address)), address)
	}
}

// serve starts a proxy for which every name leads to loopback.
func serve(t *testing.T, upstream *url.URL, hosts ...string) *url.URL {
	s, err := NewServer(hosts)
	require.NoError(t, err)
	s.upstream = http.ProxyURL(upstream)
	s.lookup = func(context.Context, string, string) ([]netip.Addr, error) {
		return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	s.ServeProxy(listener)
	t.Cleanup(s.Close)
	return &url.URL{Scheme: "http", Host: listener.Addr().String()}
}

func TestProxy(t *testing.T) {
	echo := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "%s%s", r.Header.Get("Proxy-Authorization"), body)
	})
	for _, server := range []*httptest.Server{httptest.NewServer(echo), httptest.NewTLSServer(echo)} {
		defer server.Close()
		address := server.Listener.Addr().String()
		name := strings.Replace(address, "127.0.0.1", "example.com", 1) // which the test certificate names
		body := strings.Repeat("x", 3*maxHeader)
		post := func(proxy *url.URL) string {
			transport := server.Client().Transport.(*http.Transport).Clone()
			transport.Proxy = http.ProxyURL(proxy)
			defer transport.CloseIdleConnections()
			client := &http.Client{Transport: transport, Timeout: testkit.Patience}
			response, err := client.Post(strings.Replace(server.URL, address, name, 1), "text/plain", strings.NewReader(body))
			if err != nil {
				return err.Error()
			}
			defer response.Body.Close()
			answer, err := io.ReadAll(response.Body)
			require.NoError(t, err)
			if string(answer) == body {
				return "echoed"
			}
			return response.Status
		}
		open := serve(t, nil, name, address)
		require.Equal(t, "echoed", post(open))
		machines := *open
		machines.User = url.UserPassword("user", "password")
		require.Equal(t, "echoed", post(serve(t, &machines, name)), "through the machine's own proxy")

		body = "" // a refusal does not wait for the body
		require.Contains(t, post(serve(t, nil, address)), "Forbidden", "the name is not listed")
		require.Contains(t, post(serve(t, nil, name)), "Forbidden", "the name leads to a private address")
		require.Contains(t, post(serve(t, open)), "Forbidden", "the machine's proxy widens nothing")
	}
}

func TestCloseEndsOpenTunnels(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer silent.Close()
	var conn net.Conn
	t.Run("box", func(t *testing.T) {
		conn, err = net.Dial("tcp", serve(t, nil, silent.Addr().String()).Host)
		require.NoError(t, err)
		to, _ := parse(silent.Addr().String(), false)
		require.NoError(t, openTunnel(conn, &url.URL{}, to))
	})
	defer conn.Close()
	_, err = conn.Read(make([]byte, 1))
	require.ErrorIs(t, err, io.EOF)
}

func FuzzParse(f *testing.F) {
	f.Add("*.Example.org.:443")
	f.Add("[::ffff:127.0.0.1]:80")
	f.Fuzz(func(t *testing.T, text string) {
		if d, err := parse(text, false); err == nil {
			require.False(t, strings.ContainsAny(d.host, " \r\n/@*%"), d.host)
			_, err := parse(d.String(), false)
			require.NoError(t, err)
		}
	})
}
