package auth

import (
	"context"
	"errors"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/relay/internal/store"
)

const (
	linkLifetime   = 10 * time.Minute
	deviceLifetime = 30 * 24 * time.Hour
)

// Browser is where a sign-in comes from.
type Browser struct{ Addr, UserAgent string }

// SignIn is a browser's new credential.
type SignIn struct {
	Identity *Identity
	Secret   string // for the cookie
	Expires  time.Time
}

// ConsoleURL is the relay's URL as a browser should open it. Passkeys work on
// localhost, but on no bare address.
func (s *Service) ConsoleURL() string {
	return strings.Replace(s.endpoint.URL, "http://127.0.0.1:", "http://localhost:", 1)
}

// CreateLink makes a link that signs one browser in with id's rights.
func (s *Service) CreateLink(ctx context.Context, id *Identity) (api.LoginLink, error) {
	c := id.derive(store.KindLink)
	secret, err := s.issue(ctx, &c, linkLifetime)
	if err != nil {
		return api.LoginLink{}, err
	}
	s.audit.Record(id.Event("link.create", "", "", c.ID))
	return api.LoginLink{URL: s.ConsoleURL() + "/#/login/" + secret, ExpiresAt: c.ExpiresAt, Caveat: s.phoneCaveat()}, nil
}

func (s *Service) phoneCaveat() string {
	const remedy = "serve it with --acme, or with --behind-proxy behind a proxy or tunnel that has a trusted certificate"
	u, err := url.Parse(s.endpoint.URL)
	switch {
	case err != nil:
		return ""
	case u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback():
		return "the relay's address works on its own computer only; for a phone, " + remedy
	case s.endpoint.Pin != "":
		return "a browser will not trust the relay's self-signed certificate, and allows no passkeys or push with it; " + remedy
	}
	return ""
}

// SignInWithLink spends a login link.
func (s *Service) SignInWithLink(ctx context.Context, secret string, from Browser) (SignIn, error) {
	link, err := s.lookup(ctx, secret, store.KindLink)
	if err == nil {
		err = s.store.SpendCredential(ctx, link.ID)
	}
	if errors.Is(err, store.ErrNotFound) {
		err = ended(store.KindLink, "has already been used")
	}
	if err != nil {
		return SignIn{}, err
	}
	return s.signIn(ctx, store.Credential{User: link.User, Role: link.Role, Machines: link.Machines, NotAfter: link.NotAfter}, "a login link", from)
}

func (s *Service) signIn(ctx context.Context, c store.Credential, method string, from Browser) (SignIn, error) {
	c.Kind, c.Issuer, c.Label = store.KindDevice, c.User, deviceName(from.UserAgent)
	secret, err := s.issue(ctx, &c, deviceLifetime)
	if err != nil {
		return SignIn{}, err
	}
	id, err := s.Authenticate(ctx, secret, from.Addr)
	if err != nil {
		return SignIn{}, err
	}
	s.audit.Record(id.Event("signin", "", "", c.Label+", with "+method))
	return SignIn{Identity: id, Secret: secret, Expires: c.ExpiresAt}, nil
}

// deviceName boils a User-Agent down to what tells one's own devices apart.
// Browsers also claim to be their ancestors, so the order matters.
func deviceName(userAgent string) string {
	first := func(otherwise string, marks ...[2]string) string {
		for _, mark := range marks {
			if strings.Contains(userAgent, mark[0]) {
				return mark[1]
			}
		}
		return otherwise
	}
	type m = [2]string
	return first("A browser", m{"Edg", "Edge"}, m{"OPR/", "Opera"}, m{"Firefox/", "Firefox"}, m{"FxiOS/", "Firefox"},
		m{"Chrome/", "Chrome"}, m{"CriOS/", "Chrome"}, m{"Safari/", "Safari"}) +
		first("", m{"iPhone", " on iPhone"}, m{"iPad", " on iPad"}, m{"Android", " on Android"}, m{"CrOS", " on ChromeOS"},
			m{"Windows", " on Windows"}, m{"Macintosh", " on macOS"}, m{"Linux", " on Linux"})
}

// Devices lists the browsers in which id's user is signed in.
func (s *Service) Devices(ctx context.Context, id *Identity) ([]api.Device, error) {
	if err := s.storeUses(ctx); err != nil {
		return nil, err
	}
	credentials, err := s.store.Credentials(ctx, store.KindDevice, id.User)
	devices := make([]api.Device, len(credentials))
	for i, c := range credentials {
		devices[i] = api.Device{
			ID: c.ID, Name: c.Label, Current: c.ID == id.Credential,
			CreatedAt: c.CreatedAt, ExpiresAt: c.ExpiresAt, LastUsedAt: c.UsedAt,
		}
	}
	return devices, err
}
