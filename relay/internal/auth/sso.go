package auth

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/text"
	"github.com/farhand/farhand/relay/internal/store"
)

const (
	// SSOCallback is where the identity provider sends a browser back to.
	SSOCallback = "/v1/signin/sso/callback"

	providerTimeout = time.Minute
	forSSO          = "sso/"
	forTerminal     = "terminal/"
)

// SSOConfig describes an OpenID Connect provider.
type SSOConfig struct {
	Issuer, ClientID, ClientSecret string
	Scopes                         []string            // besides openid, profile and email
	NameClaim, GroupsClaim         string              // by default "email" and "groups"
	Roles                          map[string]api.Role // by group; "*" is everybody
	Lifetime                       time.Duration
}

// SSO signs users in through an OpenID Connect provider.
type SSO struct {
	auth     *Service
	config   SSOConfig
	http     *http.Client
	provider atomic.Pointer[oidc.Provider] // found at first use, so that the relay starts without it
}

// NewSSO checks the configuration. It does not contact the provider.
func NewSSO(auth *Service, config SSOConfig) (*SSO, error) {
	if config.ClientID == "" || len(config.Roles) == 0 {
		return nil, invalid("single sign-on needs a client id, and a role for at least one group").
			WithHint("add --oidc-client-id ID --oidc-role GROUP=ROLE")
	}
	for _, role := range config.Roles {
		if err := checkRole(role); err != nil {
			return nil, err
		}
	}
	if config.Lifetime < 0 {
		return nil, invalid("--oidc-ttl cannot be negative")
	}
	config.NameClaim, config.GroupsClaim = cmp.Or(config.NameClaim, "email"), cmp.Or(config.GroupsClaim, "groups")
	return &SSO{auth: auth, config: config, http: &http.Client{Timeout: providerTimeout}}, nil
}

// Terminal is a farhand login that waits for the browser on its own loopback.
type Terminal struct {
	Port      int    `json:"port"`
	Challenge string `json:"challenge"` // PKCE: only the terminal that began can finish
}

// Attempt is a sign-in that has gone to the provider.
type Attempt struct {
	Nonce    string    `json:"nonce"`
	Verifier string    `json:"verifier"`
	Terminal *Terminal `json:"terminal"`
}

// SSOFailure is a refusal with a short reason, from which the console words its own message.
type SSOFailure struct {
	Reason string // denied, expired, no_role or name
	Err    *protocol.Error
}

func (f SSOFailure) Error() string { return f.Err.Error() }
func (f SSOFailure) Unwrap() error { return f.Err }

// ErrSSOExpired refuses a sign-in that this browser has not just begun.
var ErrSSOExpired = SSOFailure{"expired", forbidden("the sign-in has expired, or began in another browser").WithHint("start it again")}

func (s *SSO) client(ctx context.Context) (*oidc.Provider, *oauth2.Config, error) {
	provider := s.provider.Load()
	if provider == nil {
		var err error
		if provider, err = oidc.NewProvider(oidc.ClientContext(ctx, s.http), s.config.Issuer); err != nil {
			return nil, nil, s.providerFailed(err)
		}
		s.provider.Store(provider)
	}
	return provider, &oauth2.Config{
		ClientID: s.config.ClientID, ClientSecret: s.config.ClientSecret, Endpoint: provider.Endpoint(),
		RedirectURL: s.auth.ConsoleURL() + SSOCallback,
		Scopes:      append([]string{oidc.ScopeOpenID, "profile", "email"}, s.config.Scopes...),
	}, nil
}

func (s *SSO) providerFailed(cause error) error {
	s.auth.log.Error("the identity provider failed", "issuer", s.config.Issuer, "error", text.Shorten(cause.Error(), 500))
	return protocol.Errorf(protocol.CodeUnavailable, "the relay cannot use its identity provider").WithHint("the relay's log has the cause")
}

// Begin returns the provider's sign-in page, and the state that the browser must bring back.
func (s *SSO) Begin(ctx context.Context, terminal *Terminal) (page, state string, err error) {
	_, client, err := s.client(ctx)
	if err != nil {
		return "", "", err
	}
	state = rand.Text()
	attempt := Attempt{Nonce: rand.Text(), Verifier: oauth2.GenerateVerifier(), Terminal: terminal}
	err = s.auth.store.PutCeremony(ctx, ceremonyKey(forSSO, state), attempt, time.Now().Add(ceremonyLifetime))
	return client.AuthCodeURL(state, oidc.Nonce(attempt.Nonce), oauth2.S256ChallengeOption(attempt.Verifier)), state, err
}

// Resume finds the attempt that Begin gave this state, once.
func (s *SSO) Resume(ctx context.Context, state string) (attempt Attempt, err error) {
	err = s.auth.store.TakeCeremony(ctx, ceremonyKey(forSSO, state), &attempt)
	if errors.Is(err, store.ErrNotFound) {
		err = ErrSSOExpired
	}
	return attempt, err
}

// SignIn finishes a browser's attempt with the provider's code.
func (s *SSO) SignIn(ctx context.Context, attempt Attempt, code string, from Browser) (SignIn, error) {
	user, err := s.identify(ctx, attempt, code, from.Addr)
	if err != nil {
		return SignIn{}, err
	}
	return s.auth.signIn(ctx, store.Credential{User: user, NotAfter: time.Now().Add(s.config.Lifetime)}, "single sign-on", from)
}

// handover is a finished sign-in on its way from the browser to the terminal.
type handover struct {
	User      string `json:"user"`
	Challenge string `json:"challenge"`
}

// HandOver finishes a terminal's attempt, and returns a code for Exchange.
func (s *SSO) HandOver(ctx context.Context, attempt Attempt, code string, from Browser) (string, error) {
	user, err := s.identify(ctx, attempt, code, from.Addr)
	if err != nil {
		return "", err
	}
	code = rand.Text()
	return code, s.auth.store.PutCeremony(ctx, ceremonyKey(forTerminal, code), handover{user, attempt.Terminal.Challenge}, time.Now().Add(ceremonyLifetime))
}

// Exchange trades the code of HandOver for a login token.
func (s *SSO) Exchange(ctx context.Context, exchange api.SSOExchange, addr string) (api.Token, error) {
	var h handover
	err := s.auth.store.TakeCeremony(ctx, ceremonyKey(forTerminal, exchange.Code), &h)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return api.Token{}, err
	}
	if err != nil || subtle.ConstantTimeCompare([]byte(h.Challenge), []byte(oauth2.S256ChallengeFromVerifier(exchange.Verifier))) != 1 {
		return api.Token{}, forbidden("the sign-in has expired, or began in another terminal").WithHint("run farhand login --sso again")
	}
	by := &Identity{User: h.User, Addr: addr}
	return s.auth.issueToken(ctx, by, store.Credential{Kind: store.KindLogin, User: h.User, Issuer: h.User}, "single sign-on", s.config.Lifetime)
}

// identify asks the provider who signed in, and returns their name here.
func (s *SSO) identify(ctx context.Context, attempt Attempt, code, addr string) (string, error) {
	if code == "" {
		return "", SSOFailure{"denied", forbidden("the identity provider did not sign you in")}
	}
	provider, client, err := s.client(ctx)
	if err != nil {
		return "", err
	}
	ctx = oidc.ClientContext(ctx, s.http)
	granted, err := client.Exchange(ctx, code, oauth2.VerifierOption(attempt.Verifier))
	if err != nil {
		return "", s.providerFailed(err)
	}
	raw, _ := granted.Extra("id_token").(string)
	token, err := provider.Verifier(&oidc.Config{ClientID: s.config.ClientID}).Verify(ctx, raw)
	if err != nil {
		return "", s.providerFailed(err)
	}
	var claims map[string]any
	if err := token.Claims(&claims); err != nil {
		return "", s.providerFailed(err)
	}
	if token.Nonce != attempt.Nonce || token.Subject == "" {
		return "", s.providerFailed(errors.New("its ID token has no subject, or the nonce of another sign-in"))
	}
	// Some providers keep the ID token thin, and give the rest only when asked.
	if provider.UserInfoEndpoint() != "" && (claims[s.config.NameClaim] == nil || claims[s.config.GroupsClaim] == nil) {
		info, err := provider.UserInfo(ctx, oauth2.StaticTokenSource(granted))
		if err == nil && info.Subject != token.Subject {
			err = errors.New("its user info is about another subject")
		}
		if err == nil {
			err = info.Claims(&claims)
		}
		if err != nil {
			return "", s.providerFailed(err)
		}
	}
	return s.admit(ctx, token.Issuer+" "+token.Subject, claims, addr)
}

// admit finds or creates the user behind a subject, and gives them the role of their groups.
func (s *SSO) admit(ctx context.Context, subject string, claims map[string]any, addr string) (string, error) {
	name, _ := claims[s.config.NameClaim].(string)
	role := s.roleOf(claims[s.config.GroupsClaim])
	if role == "" {
		return "", SSOFailure{"no_role", forbidden("%.70q is in no group that has a role on this relay", name).WithHint("ask the relay's admin")}
	}
	by := &Identity{User: "farhand-relay:sso", Addr: addr}
	user, err := s.auth.store.UserBySubject(ctx, subject)
	switch {
	case err == nil && !user.RemovedAt.IsZero():
		return "", SSOFailure{"no_role", forbidden("%s has been removed from this relay", user.Name).WithHint("ask the relay's admin")}
	case err == nil:
		return user.Name, s.auth.setRole(ctx, by, user, role)
	case !errors.Is(err, store.ErrNotFound):
		return "", err
	case !protocol.ValidName(name):
		return "", SSOFailure{"name", forbidden("the claim %s is %.70q, which cannot be a user's name", s.config.NameClaim, name).
			WithHint("the relay's --oidc-name-claim picks another claim")}
	case s.config.NameClaim == "email" && fmt.Sprint(claims["email_verified"]) == "false":
		return "", SSOFailure{"name", forbidden("the identity provider has not verified the address %s", name)}
	}
	// A name is never joined to an existing user: that would let the provider's
	// admins, or anyone who can choose their name there, pose as a machine's owner.
	err = s.auth.store.AddUser(ctx, store.User{Name: name, Role: role, Subject: subject})
	if store.IsDuplicate(err) {
		return "", SSOFailure{"name", forbidden("the name %s belongs to another user of this relay", name).WithHint("ask the relay's admin")}
	}
	if err == nil {
		s.auth.audit.Record(by.Event("user.create", "", "", fmt.Sprintf("%s as %s", name, role)))
	}
	return name, err
}

// roleOf gives the highest role that any of the groups has.
func (s *SSO) roleOf(claim any) api.Role {
	groups, ok := claim.([]any)
	if !ok {
		groups = []any{claim}
	}
	held := []api.Role{s.config.Roles["*"]}
	for _, group := range groups {
		if name, ok := group.(string); ok {
			held = append(held, s.config.Roles[name])
		}
	}
	for _, role := range rolesWith[Anyone] {
		if slices.Contains(held, role) {
			return role
		}
	}
	return ""
}
