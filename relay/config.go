package relay

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
)

// The defaults of Config's fields.
const (
	DefaultListen                   = "127.0.0.1:7480"
	DefaultMaxConnections           = 50_000
	DefaultMaxConnectionsPerAddress = 5_000
	DefaultMaxRequests              = 1_000
	DefaultSSOLifetime              = 24 * time.Hour // bounds how long someone keeps access after the provider has dropped them
)

// Config is how a relay is set up. Each field is a flag of farhand-relay serve.
type Config struct {
	Listen    string
	URL       string // as clients reach the relay; by default derived from Listen
	Database  string // a postgres:// URL, or the path of a SQLite file
	Advertise string // where other nodes reach this one; by default derived from Listen

	MetricsListen string // if set, /metrics is also served there, to anybody

	TLSCert, TLSKey string
	ACME            bool
	ACMEEmail       string
	ACMEDirectory   string
	BehindProxy     bool
	TrustedProxies  []netip.Prefix // whose X-Forwarded-For counts; by default loopback and private addresses

	SSO    SSOConfig
	Notify NotifyConfig

	MaxConnections           int
	MaxConnectionsPerAddress int
	MaxRequests              int           // a second, for one credential
	AuditKeep                time.Duration // 0 is for ever
}

// SSOConfig describes an OpenID Connect provider. With no Issuer there is no single sign-on.
type SSOConfig struct {
	Issuer, ClientID, ClientSecret string
	Scopes                         []string            // besides openid, profile and email
	NameClaim, GroupsClaim         string              // by default "email" and "groups"
	Roles                          map[string]api.Role // by group; "*" is everybody
	Lifetime                       time.Duration       // of a sign-in
}

// NotifyConfig says how notifications may leave the relay.
type NotifyConfig struct {
	SMTP         string // smtp://[USER@]HOST[:PORT] or smtps://…; empty if there is no mail
	SMTPPassword string
	MailFrom     string
	Allow        []netip.Prefix // the private networks that webhooks and push may reach
}

func misconfigured(format string, args ...any) *protocol.Error {
	return protocol.Errorf(protocol.CodeInvalid, format, args...)
}

// check fills in the defaults, and refuses settings that contradict each other.
func (c *Config) check() (err error) {
	c.Listen = cmp.Or(c.Listen, DefaultListen)
	c.MaxConnections = cmp.Or(c.MaxConnections, DefaultMaxConnections)
	c.MaxConnectionsPerAddress = cmp.Or(c.MaxConnectionsPerAddress, DefaultMaxConnectionsPerAddress)
	c.MaxRequests = cmp.Or(c.MaxRequests, DefaultMaxRequests)
	c.SSO.Lifetime = cmp.Or(c.SSO.Lifetime, DefaultSSOLifetime)
	if _, _, err := net.SplitHostPort(c.Listen); err != nil {
		return misconfigured("--listen %q is not an address and a port", c.Listen).WithHint("write it like 127.0.0.1:7480, or :7480 for every interface")
	}
	address := &url.URL{}
	if c.URL != "" {
		if c.URL, err = protocol.ParseRelayURL(c.URL); err != nil {
			return err
		}
		if address, err = url.Parse(c.URL); err != nil {
			return err
		}
	}

	modes := 0
	for _, chosen := range []bool{c.TLSCert != "" || c.TLSKey != "", c.ACME, c.BehindProxy} {
		if chosen {
			modes++
		}
	}
	switch {
	case min(c.MaxConnections, c.MaxConnectionsPerAddress, c.MaxRequests) < 0 || c.AuditKeep < 0:
		return misconfigured("a limit cannot be negative")
	case modes > 1:
		return misconfigured("--tls-cert, --acme and --behind-proxy are three ways to get TLS").WithHint("give one of them")
	case (c.TLSCert == "") != (c.TLSKey == ""):
		return misconfigured("--tls-cert and --tls-key go together")
	case c.URL == "" && (c.ACME || c.BehindProxy):
		return misconfigured("the relay cannot tell its public address").WithHint("add --url https://relay.example")
	case c.ACME && (net.ParseIP(address.Hostname()) != nil || !strings.Contains(address.Hostname(), ".")):
		return misconfigured("--acme needs a public host name in --url, not %s", address.Hostname())
	case len(c.TrustedProxies) > 0 && !c.BehindProxy:
		return misconfigured("--trusted-proxy means nothing without --behind-proxy")
	case c.SSO.Issuer == "" && (c.SSO.ClientID != "" || len(c.SSO.Roles) > 0):
		return misconfigured("single sign-on needs --oidc-issuer")
	case c.SSO.Issuer != "" && !isProtected(c.SSO.Issuer):
		return misconfigured("--oidc-issuer %q is not an https:// address", c.SSO.Issuer)
	case address.Scheme == "http" && (!isLoopback(address.Hostname()) || c.servesTLS()):
		return misconfigured("--url %s is plain HTTP, which is only for a relay without TLS on loopback", c.URL).
			WithHint("write https://; if a proxy does TLS, add --behind-proxy")
	}
	return nil
}

// servesTLS reports whether the relay itself speaks TLS.
func (c *Config) servesTLS() bool {
	host, _, _ := net.SplitHostPort(c.Listen)
	return !c.BehindProxy && (c.TLSCert != "" || c.ACME || !isLoopback(host) || strings.HasPrefix(c.URL, "https:"))
}

// publicURL is c.URL, or else the best guess from the address that was bound.
func (c *Config) publicURL(bound net.Addr) (string, error) {
	if c.URL != "" {
		return c.URL, nil
	}
	host, _, _ := net.SplitHostPort(c.Listen)
	_, port, err := net.SplitHostPort(bound.String())
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host, err = os.Hostname()
	}
	if err != nil {
		return "", fmt.Errorf("the relay cannot tell its public address (%w): add --url", err)
	}
	if c.servesTLS() {
		return "https://" + net.JoinHostPort(host, port), nil
	}
	return "http://" + net.JoinHostPort(host, port), nil
}

// isProtected reports whether the network cannot tamper with requests to an address.
func isProtected(address string) bool {
	u, err := url.Parse(address)
	return err == nil && (u.Scheme == "https" || u.Scheme == "http" && isLoopback(u.Hostname()))
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }
