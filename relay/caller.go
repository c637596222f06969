package relay

import (
	"context"
	"fmt"
	"hash/crc32"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/relay/internal/auth"
)

const authTimeout = 30 * time.Second

var errNoCredential = protocol.Errorf(protocol.CodeUnauthorized, "you are not logged in").WithHint("log in with: farhand login")

// identify finds out who a request comes from. On a public route, and on any
// failure, the identity is anonymous.
func (s *Server) identify(w http.ResponseWriter, r *http.Request, right auth.Right) (*auth.Identity, error) {
	anonymous := &auth.Identity{Addr: s.clientAddress(r)}
	if right == auth.Public {
		limitBody(w, r, maxPublicBody, headerTimeout)
		if r.Header.Get("Origin") != "" {
			return anonymous, s.checkOrigin(r)
		}
		return anonymous, nil
	}
	id, err := s.authenticate(r, anonymous.Addr)
	if err != nil {
		limitBody(w, r, maxPublicBody, headerTimeout)
		return anonymous, err
	}
	limitBody(w, r, protocol.MaxBody, bodyTimeout)
	return id, s.limits.Request(id)
}

// authenticate checks the request's bearer secret, or else its cookie.
func (s *Server) authenticate(r *http.Request, addr string) (*auth.Identity, error) {
	secret := bearer(r)
	if secret == "" {
		cookie, err := r.Cookie(s.cookie)
		if err != nil || cookie.Value == "" {
			return nil, errNoCredential
		}
		if err := s.checkOrigin(r); err != nil {
			return nil, err
		}
		secret = cookie.Value
	}
	ctx, cancel := context.WithTimeout(r.Context(), authTimeout)
	defer cancel()
	return inTurn(ctx, s.limits, addr, func() (*auth.Identity, error) { return s.auth.Authenticate(ctx, secret, addr) })
}

// bearer returns the secret in the Authorization header. A whole token serves
// too, since that is what people have at hand for curl.
func bearer(r *http.Request) string {
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	for _, kind := range []protocol.TokenKind{protocol.LoginToken, protocol.EnrollToken} {
		if strings.HasPrefix(secret, string(kind)+"_") {
			if token, err := protocol.ParseToken(secret, kind); err == nil {
				return token.Secret
			}
		}
	}
	return strings.TrimSpace(secret)
}

// checkOrigin refuses what another site's page made a browser send. SameSite
// is not enough, since it counts other ports and sibling hosts as the same site.
func (s *Server) checkOrigin(r *http.Request) error {
	origin := r.Header.Get("Origin")
	if origin == "" {
		// Browsers leave it out only when reading.
		reads := (r.Method == http.MethodGet || r.Method == http.MethodHead) && r.Header.Get("Upgrade") == ""
		if reads && slices.Contains([]string{"", "none", "same-origin"}, r.Header.Get("Sec-Fetch-Site")) {
			return nil
		}
	}
	scheme := s.url.Scheme + "://"
	defaultPort := map[string]string{"http": ":80", "https": ":443"}[s.url.Scheme]
	for _, host := range []string{s.url.Host, r.Host} {
		if strings.EqualFold(origin, scheme+strings.TrimSuffix(host, defaultPort)) {
			return nil
		}
	}
	return protocol.Errorf(protocol.CodeForbidden, "a request from the origin %.100q is not from the relay's own pages", origin).
		WithHint("open the console at %s, or correct the relay's --url", s.auth.ConsoleURL())
}

// cookieName differs between relays, since those on one host share its cookies.
func cookieName(relay *url.URL) string {
	name := fmt.Sprintf("farhand-%08x", crc32.ChecksumIEEE([]byte(relay.Port()+relay.Path)))
	switch {
	case relay.Scheme != "https":
		return name
	case relay.Path == "":
		return "__Host-" + name // which no sibling host can set
	}
	return "__Secure-" + name
}

// newCookie makes a cookie that scripts cannot read. One that has expired deletes its namesake.
func (s *Server) newCookie(name, value string, expires time.Time) *http.Cookie {
	return &http.Cookie{
		Name: name, Value: value, Expires: expires, Path: s.url.EscapedPath() + "/",
		HttpOnly: true, Secure: s.url.Scheme == "https", SameSite: http.SameSiteStrictMode,
	}
}

// clientAddress is the caller's IP address. Behind a proxy it is the last one
// in X-Forwarded-For that is not itself a proxy's, since a client can put
// whatever it likes before that.
func (s *Server) clientAddress(r *http.Request) string {
	peer, err := netip.ParseAddrPort(r.RemoteAddr)
	if err != nil {
		return r.RemoteAddr
	}
	addr := peer.Addr().Unmap()
	if !s.cfg.BehindProxy {
		return addr.String()
	}
	isProxy := func(addr netip.Addr) bool {
		return slices.ContainsFunc(s.cfg.TrustedProxies, func(p netip.Prefix) bool { return p.Contains(addr) })
	}
	// With no list, only the peer is taken for a proxy: clients may have private addresses too.
	trusted := isProxy(addr) || len(s.cfg.TrustedProxies) == 0 && (addr.IsLoopback() || addr.IsPrivate())
	for _, hop := range slices.Backward(strings.Split(strings.Join(r.Header.Values("X-Forwarded-For"), ","), ",")) {
		forwarded, err := netip.ParseAddr(strings.TrimSpace(hop))
		if !trusted || err != nil {
			break
		}
		addr = forwarded.Unmap().WithZone("")
		trusted = isProxy(addr)
	}
	return addr.String()
}
