package relay

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/relay/internal/store"
	"github.com/farhand/farhand/relay/internal/store/storetest"
)

// testServer is a relay in this process, which serves until the test ends.
type testServer struct {
	*Server
	mux  http.Handler
	stop func()
}

func startServer(t *testing.T, cfg Config) testServer {
	t.Helper()
	if cfg.Listen = "127.0.0.1:0"; cfg.Database == "" {
		cfg.Database = storetest.Path(t)
	}
	s, err := New(t.Context(), cfg, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	stop := background(context.Background(), func(ctx context.Context) {
		if err := s.Serve(ctx); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(stop)
	return testServer{s, s.handler(), stop}
}

func (s testServer) token(t *testing.T, user string, role api.Role) string {
	t.Helper()
	token, err := s.auth.RecoveryToken(t.Context(), api.TokenRequest{User: user, Role: role}, "")
	require.NoError(t, err)
	return token.Token
}

// request makes a request from "METHOD /path", a body, and headers written "Name: value".
func request(line, body string, headers ...string) *http.Request {
	method, target, _ := strings.Cut(line, " ")
	r := httptest.NewRequest(method, target, strings.NewReader(body))
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Add(name, value)
	}
	return r
}

func (s testServer) call(line, body string, headers ...string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	s.mux.ServeHTTP(w, request(line, body, headers...))
	return w
}

func withToken(token string) string { return "Authorization: Bearer " + token }

func decoded[T any](t *testing.T, w *httptest.ResponseRecorder) (v T) {
	t.Helper()
	require.Equal(t, http.StatusOK, w.Code, "%s", w.Body)
	require.NoError(t, json.Unmarshal(w.Body.Bytes(), &v))
	return v
}

func TestRequests(t *testing.T) {
	t.Parallel()
	const origin = "Origin: https://example.org"
	s := startServer(t, Config{BehindProxy: true, URL: "https://example.org/far/"})
	admin := withToken(s.token(t, "ada", api.RoleAdmin))
	signIn := func(t *testing.T) *http.Cookie {
		link := decoded[api.LoginLink](t, s.call("POST /far/v1/signin/links", "", admin))
		require.True(t, strings.HasPrefix(link.URL, "https://example.org/far/#/login/"), link.URL)
		body := `{"secret":"` + path.Base(link.URL) + `"}`
		require.Equal(t, http.StatusForbidden, s.call("POST /far/v1/signin/link", body, "Origin: https://evil.example").Code)
		w := s.call("POST /far/v1/signin/link", body, origin)
		require.Equal(t, "ada", decoded[api.Me](t, w).User)
		return w.Result().Cookies()[0]
	}

	t.Run("the sub-path may be passed on or stripped", func(t *testing.T) {
		require.Equal(t, "ok\n", s.call("GET /far/healthz", "").Body.String())
		require.Equal(t, "ok\n", s.call("GET /healthz", "").Body.String())
		require.Equal(t, "/far/", s.call("GET /far", "").Header().Get("Location"))
	})

	t.Run("a cookie counts only from the relay's own pages", func(t *testing.T) {
		cookie := signIn(t)
		require.True(t, cookie.HttpOnly && cookie.Secure && cookie.SameSite == http.SameSiteStrictMode)
		require.Equal(t, "/far/", cookie.Path)
		signedIn := "Cookie: " + cookie.Name + "=" + cookie.Value
		for _, c := range []struct {
			line, header string
			want         int
		}{
			{"GET /far/v1/me", "Sec-Fetch-Site: same-origin", http.StatusOK},
			{"GET /far/v1/me", "Sec-Fetch-Site: same-site", http.StatusForbidden},
			{"GET /far/v1/me", "Upgrade: websocket", http.StatusForbidden},
			{"POST /far/v1/signin/links", origin, http.StatusOK},
			{"POST /far/v1/signin/links", "Accept: */*", http.StatusForbidden},
			{"POST /far/v1/signin/links", "Origin: null", http.StatusForbidden},
			{"POST /far/v1/signin/links", "Origin: http://example.org", http.StatusForbidden},
			{"POST /far/v1/signin/links", "Origin: https://example.org:8443", http.StatusForbidden},
			{"POST /far/v1/signout", origin, http.StatusNoContent},
			{"GET /far/v1/me", origin, http.StatusUnauthorized},
		} {
			require.Equal(t, c.want, s.call(c.line, "", signedIn, c.header).Code, "%+v", c)
		}
		last := decoded[[]api.AuditEvent](t, s.call("GET /v1/audit?limit=1", "", admin))[0]
		require.Equal(t, "ada", last.User, "the use of a revoked cookie is put down to its user")
		require.True(t, last.Refused)
	})

	t.Run("machines come whole or in pages", func(t *testing.T) {
		_, err := s.store.Exec(t.Context(), `WITH RECURSIVE n(i) AS (SELECT 100 UNION ALL SELECT i + 1 FROM n WHERE i < 399)
			INSERT INTO machines SELECT 'm' || i, 'ada', x'00', 1 FROM n`)
		require.NoError(t, err)
		require.Len(t, decoded[[]api.Machine](t, s.call("GET /v1/machines", "", admin)), 300)
		page := decoded[[]api.Machine](t, s.call("GET /v1/machines?after=m199&limit=2", "", admin))
		require.Len(t, page, 2)
		require.Equal(t, "m200", page[0].Name)
		require.Equal(t, "[]\n", s.call("GET /v1/machines?after=m399", "", admin).Body.String())
	})

	t.Run("each metric is documented", func(t *testing.T) {
		page, err := os.ReadFile("../docs/deployment.md")
		require.NoError(t, err)
		names := func(text string) []string {
			return slices.Compact(slices.Sorted(slices.Values(regexp.MustCompile(`farhand_\w+`).FindAllString(text, -1))))
		}
		require.Equal(t, names(string(page)), names(s.call("GET /metrics", "", admin).Body.String()))
	})

	t.Run("bad input is named", func(t *testing.T) {
		for _, c := range []struct{ line, body, want string }{
			{"POST /v1/tokens", `{"user":`, "not the JSON"},
			{"POST /v1/tokens", `{"user":"a b","role":"viewer"}`, "not a name"},
			{"POST /v1/tokens", `{"user":"bob","role":"root"}`, "not a role"},
			{"POST /v1/tokens", `{"machine":"m","ttl_seconds":9223372036854775807}`, "ten years"},
			{"POST /v1/tokens", strings.Repeat(" ", protocol.MaxBody+1), "4 MiB"},
			{"POST /v1/enroll", strings.Repeat(" ", maxPublicBody+1), "64 KiB"},
			{"GET /v1/audit?since=yesterday", "", "not a time"},
			{"GET /v1/machines?limit=0", "", "from 1 to 1000"},
			{"GET /v1/audit?user=%00", "", "NUL"},
			{"DELETE /v1/users/%ff", "", "UTF-8"},
			{"GET /v1/nothing", "", "no route"},
		} {
			w := s.call(c.line, c.body, admin)
			require.Equal(t, 4, w.Code/100, c.line)
			require.Contains(t, w.Body.String(), c.want)
		}
	})

	t.Run("failed logins are limited by address, and audited until then", func(t *testing.T) {
		from := func(address, authorization string) int {
			r, w := request("GET /v1/me", "", authorization, "X-Forwarded-For: "+address), httptest.NewRecorder()
			r.RemoteAddr = "127.0.0.1:1"
			s.mux.ServeHTTP(w, r)
			return w.Code
		}
		failures := 0
		for from("203.0.113.9", withToken("wrong")) == http.StatusUnauthorized {
			failures++
			require.Less(t, failures, 100*failureBurst)
		}
		require.GreaterOrEqual(t, failures, failureBurst)
		require.Equal(t, http.StatusOK, from("203.0.113.9", admin), "a neighbour with a good token is let in")

		var audited int
		for _, event := range decoded[[]api.AuditEvent](t, s.call("GET /v1/audit?refused=true&action=signin&limit=1000", "", admin)) {
			if event.Address == "203.0.113.9" {
				audited++
			}
		}
		require.Equal(t, failures, audited)
		require.Equal(t, http.StatusUnauthorized, from("203.0.113.10", withToken("wrong")))
	})

	t.Run("a failing store is not a revoked credential", func(t *testing.T) {
		_, err := s.store.Exec(t.Context(), `ALTER TABLE credentials RENAME TO elsewhere`)
		require.NoError(t, err)
		w := s.call("GET /v1/me", "", admin)
		require.Equal(t, http.StatusServiceUnavailable, w.Code)
		require.NotContains(t, w.Body.String(), "credentials")
	})
}

func TestShutdownStoresTheAuditLog(t *testing.T) {
	t.Parallel()
	s := startServer(t, Config{})
	first, err := s.FirstToken(t.Context(), "ada")
	require.NoError(t, err)
	require.NotEmpty(t, first)
	again, err := s.FirstToken(t.Context(), "bob")
	require.NoError(t, err)
	require.Empty(t, again)
	s.stop()
	events, err := storetest.Connect(t, s.cfg.Database).AuditEvents(t.Context(), store.AuditFilter{Action: "token.create"})
	require.NoError(t, err)
	require.Len(t, events, 1)
}

func TestClientAddress(t *testing.T) {
	proxied := Config{BehindProxy: true}
	listed := Config{BehindProxy: true, TrustedProxies: []netip.Prefix{netip.MustParsePrefix("198.51.100.0/24")}}
	for _, c := range []struct {
		cfg                   Config
		peer, forwarded, want string
	}{
		{Config{}, "127.0.0.1", "203.0.113.1", "127.0.0.1"},
		{proxied, "127.0.0.1", "203.0.113.66, 10.0.0.7", "10.0.0.7"},
		{proxied, "203.0.113.2", "203.0.113.1", "203.0.113.2"},
		{proxied, "10.0.0.1", "nonsense", "10.0.0.1"},
		{listed, "198.51.100.1", "203.0.113.66, 203.0.113.1, 198.51.100.2", "203.0.113.1"},
		{listed, "127.0.0.1", "203.0.113.1", "127.0.0.1"},
	} {
		r := request("GET /", "", "X-Forwarded-For: "+c.forwarded)
		r.RemoteAddr = c.peer + ":1"
		require.Equal(t, c.want, (&Server{cfg: c.cfg}).clientAddress(r), "%+v", c)
	}
	require.Equal(t, addressKey("2001:db8::1"), addressKey("2001:db8::2"))
}

func TestConfig(t *testing.T) {
	for want, cfg := range map[string]Config{
		"an address and a port": {Listen: "7480"},
		"not a relay's address": {URL: "relay.example"},
		"plain HTTP":            {URL: "http://relay.example"},
		"only for a relay":      {Listen: ":7480", URL: "http://localhost:7480"},
		"three ways":            {ACME: true, BehindProxy: true},
		"go together":           {TLSCert: "cert.pem"},
		"public address":        {BehindProxy: true},
		"public host name":      {ACME: true, URL: "https://192.0.2.1"},
		"negative":              {MaxRequests: -1},
	} {
		require.ErrorContains(t, cfg.check(), want)
	}
	for _, c := range []struct {
		cfg Config
		tls bool
	}{
		{Config{}, false},
		{Config{Listen: "[::1]:1"}, false},
		{Config{Listen: ":7480"}, true},
		{Config{Listen: "192.0.2.1:7480"}, true},
		{Config{URL: "https://relay.example"}, true},
		{Config{Listen: ":7480", URL: "https://relay.example", BehindProxy: true}, false},
	} {
		require.NoError(t, c.cfg.check())
		require.Equal(t, c.tls, c.cfg.servesTLS(), "%+v", c.cfg)
	}
}

func TestAListThatFailsIsNeverTakenForWhole(t *testing.T) {
	w := httptest.NewRecorder()
	require.PanicsWithValue(t, http.ErrAbortHandler, func() {
		_ = writeList(w, func(each func(string) bool) error {
			each("a > b")
			return io.ErrUnexpectedEOF
		})
	})
	require.Equal(t, `["a > b"`, w.Body.String())
}
