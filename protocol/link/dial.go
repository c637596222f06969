package link

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/netip"
	"net/url"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/farhand/farhand/protocol"
)

// dialTimeout bounds a connection and its handshakes.
const dialTimeout = 30 * time.Second

// Relay is how to reach a relay, and as whom.
type Relay struct {
	URL    string `json:"url"`
	Pin    string `json:"pin,omitempty"` // if set, the one key that is trusted
	Secret string `json:"secret"`
	// Peer is for one node of a cluster calling another: directly, and in plain
	// HTTP where that is what the proxy in front of them speaks too.
	Peer bool `json:"-"`
}

// PeerName is the TLS server name by which a node asks another for the cluster's own key.
const PeerName = "farhand-node.invalid"

// HTTPClient returns a client that trusts the relay's pin or else the system's
// authorities, obeys the proxy variables, and follows no redirects. It speaks
// HTTP/1.1, and does not add the secret.
func (r Relay) HTTPClient() *http.Client {
	secure := &tls.Config{MinVersion: tls.VersionTLS12, DynamicRecordSizingDisabled: true}
	if r.Peer {
		secure.ServerName = PeerName
	}
	if r.Pin != "" {
		secure.InsecureSkipVerify = true // the pin stands in for the chain and the name
		secure.VerifyConnection = func(state tls.ConnectionState) error {
			if protocol.KeyPin(state.PeerCertificates[0]) != r.Pin {
				return errWrongKey
			}
			return nil
		}
	}
	dialer := net.Dialer{Timeout: dialTimeout}
	return &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			Proxy:               r.proxy,
			TLSClientConfig:     secure,
			TLSHandshakeTimeout: dialTimeout,
			IdleConnTimeout:     30 * time.Second,
			DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
				conn, err := dialer.DialContext(ctx, network, address)
				if err != nil {
					return nil, err
				}
				return newSocket(conn), nil
			},
		},
	}
}

var errWrongKey = protocol.Errorf(protocol.CodeUnavailable, "its key is not the one that the token names").
	WithHint("if the relay has a new certificate, use a new token; if not, something stands between you and it")

// proxy sees every request, so it is also where the secret is kept off a plain network.
func (r Relay) proxy(request *http.Request) (*url.URL, error) {
	if r.Peer {
		return nil, nil
	}
	host := request.URL.Hostname()
	address, _ := netip.ParseAddr(host)
	if request.URL.Scheme == "http" && host != "localhost" && !address.IsLoopback() {
		return nil, protocol.Errorf(protocol.CodeInvalid, "plain HTTP would show the credential to the network").
			WithHint("use the relay's https:// address")
	}
	return http.ProxyFromEnvironment(request)
}

// Dial opens a link at a path of the relay. Its errors are *protocol.Error.
func (r Relay) Dial(ctx context.Context, path string) (*Link, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	client := r.HTTPClient()
	defer client.CloseIdleConnections()
	up := &upgrader{inner: client.Transport}
	ws, response, err := websocket.Dial(ctx, r.URL+path, &websocket.DialOptions{
		HTTPClient:     &http.Client{Transport: up, CheckRedirect: client.CheckRedirect},
		HTTPHeader:     http.Header{"Authorization": {"Bearer " + r.Secret}},
		Subprotocols:   []string{protocol.Subprotocol},
		OnPingReceived: func(context.Context, []byte) bool { return up.batch.socket.queuedBytes() == 0 },
	})
	switch {
	case err == nil:
		return overWebSocket(ws, up.batch), nil
	case response != nil:
		return nil, r.Refusal(response)
	}
	return nil, r.Unreachable(err)
}

// upgrader slips a batch between the WebSocket and its connection.
type upgrader struct {
	inner http.RoundTripper
	batch *batch
}

func (u *upgrader) RoundTrip(request *http.Request) (*http.Response, error) {
	var conn net.Conn
	var once sync.Once
	trace := &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) { once.Do(func() { conn = got.Conn }) }}
	response, err := u.inner.RoundTrip(request.WithContext(httptrace.WithClientTrace(request.Context(), trace)))
	if err == nil && response.StatusCode == http.StatusSwitchingProtocols {
		u.batch = newBatch(conn)
		response.Body = upgraded{Reader: response.Body, WriteCloser: u.batch}
	}
	return response, err
}

// upgraded reads through the response's body, which may hold the first frames.
type upgraded struct {
	io.Reader
	io.WriteCloser
}

// Unreachable explains a request that got no answer.
func (r Relay) Unreachable(err error) *protocol.Error {
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	failure := protocol.Errorf(protocol.CodeUnavailable, "cannot reach the relay at %s: %v", r.URL, err)
	if known, ok := errors.AsType[*protocol.Error](err); ok {
		failure.Code, failure.Hint = known.Code, known.Hint
		return failure
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return failure.WithHint("check this machine's clock; for a private authority, set SSL_CERT_FILE to its certificate")
	}
	return failure.WithHint("check that it runs, and your network and HTTPS_PROXY")
}

// Refusal reads the error in a response. Only the relay's own JSON can say that
// a credential is bad: a proxy's or a captive portal's 401 is a passing failure.
func (r Relay) Refusal(response *http.Response) *protocol.Error {
	var refusal protocol.Error
	if json.NewDecoder(io.LimitReader(response.Body, 64<<10)).Decode(&refusal) == nil && refusal.Code != "" && refusal.Message != "" {
		return &refusal
	}
	return protocol.Errorf(protocol.CodeUnavailable, "%s answers with status %d, and not as a relay does", r.URL, response.StatusCode).
		WithHint("check the address, that the relay runs, and any proxy in front of it")
}

// Backoff spaces out dials. The zero value is ready, and assigning it starts afresh.
type Backoff struct{ ceiling time.Duration }

// Wait pauses for a random time up to a ceiling, which doubles from 200 ms to
// 10 s. It returns an error only if ctx ends.
func (b *Backoff) Wait(ctx context.Context) error {
	b.ceiling = min(max(2*b.ceiling, 200*time.Millisecond), 10*time.Second)
	timer := time.NewTimer(b.ceiling/4 + rand.N(b.ceiling*3/4))
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
