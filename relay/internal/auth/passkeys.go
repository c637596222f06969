package auth

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net"
	"net/url"
	"time"

	wire "github.com/go-webauthn/webauthn/protocol"
	"github.com/go-webauthn/webauthn/webauthn"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/text"
	"github.com/farhand/farhand/relay/internal/store"
)

const (
	ceremonyLifetime = 10 * time.Minute
	maxPasskeys      = 32
)

// The purposes of a ceremony. With its holder, a purpose is part of the key
// under which a ceremony is stored, so one can never stand in for another.
const (
	forRegistration = "register/"
	forSignIn       = "signin/"
	forFactor       = "factor/"
)

// passkeyUser is a user as the WebAuthn library wants one.
type passkeyUser struct {
	name        string
	credentials []webauthn.Credential
}

func (u passkeyUser) WebAuthnID() []byte                         { return hash(u.name) }
func (u passkeyUser) WebAuthnName() string                       { return u.name }
func (u passkeyUser) WebAuthnDisplayName() string                { return u.name }
func (u passkeyUser) WebAuthnCredentials() []webauthn.Credential { return u.credentials }

func (s *Service) passkeyUser(ctx context.Context, name string) (passkeyUser, error) {
	passkeys, err := s.store.Passkeys(ctx, name)
	user := passkeyUser{name: name, credentials: make([]webauthn.Credential, len(passkeys))}
	for i, passkey := range passkeys {
		err = errors.Join(err, json.Unmarshal(passkey.Credential, &user.credentials[i]))
	}
	return user, err
}

func passkeyID(credentialID []byte) string {
	return base64.RawURLEncoding.EncodeToString(hash(string(credentialID))[:15])
}

func (s *Service) relyingParty() (*webauthn.WebAuthn, error) {
	u, err := url.Parse(s.ConsoleURL())
	if err != nil {
		return nil, err
	}
	if net.ParseIP(u.Hostname()) != nil || s.endpoint.Pin != "" {
		return nil, protocol.Errorf(protocol.CodeUnsupported, "passkeys need a host name with a trusted certificate, or localhost").
			WithHint("serve the relay with --acme, --tls-cert or --behind-proxy")
	}
	return webauthn.New(&webauthn.Config{
		RPID: u.Hostname(), RPDisplayName: "Farhand", RPOrigins: []string{u.Scheme + "://" + u.Host},
		AuthenticatorSelection: wire.AuthenticatorSelection{
			ResidentKey: wire.ResidentKeyRequirementRequired, RequireResidentKey: new(true), UserVerification: wire.VerificationRequired,
		},
	})
}

// PasskeysWork reports whether a browser would allow passkeys at the relay's URL.
func (s *Service) PasskeysWork() bool {
	_, err := s.relyingParty()
	return err == nil
}

func (s *Service) beginCeremony(ctx context.Context, purpose string, options any, session *webauthn.SessionData) (api.PasskeyChallenge, error) {
	encoded, err := json.Marshal(options)
	if err != nil {
		return api.PasskeyChallenge{}, err
	}
	challenge := api.PasskeyChallenge{Ceremony: rand.Text(), Options: encoded}
	return challenge, s.store.PutCeremony(ctx, ceremonyKey(purpose, challenge.Ceremony), session, time.Now().Add(ceremonyLifetime))
}

func ceremonyKey(purpose, secret string) string {
	return purpose + base64.RawURLEncoding.EncodeToString(hash(secret))
}

func (s *Service) resumeCeremony(ctx context.Context, purpose string, answer api.PasskeyAnswer) (*webauthn.WebAuthn, webauthn.SessionData, error) {
	var session webauthn.SessionData
	party, err := s.relyingParty()
	if err == nil {
		err = s.store.TakeCeremony(ctx, ceremonyKey(purpose, answer.Ceremony), &session)
	}
	if errors.Is(err, store.ErrNotFound) {
		err = forbidden("the passkey's challenge has expired or been used").WithHint("try again")
	}
	return party, session, err
}

func errPasskey(cause error) error {
	return forbidden("the passkey was not accepted: %.200s", text.Line(cause.Error()))
}

// BeginPasskey starts the registration of a passkey. A user who has a second
// factor must show it, or a stolen token could add its own.
func (s *Service) BeginPasskey(ctx context.Context, id *Identity, factor api.Factor) (none api.PasskeyChallenge, err error) {
	party, err := s.relyingParty()
	if err != nil {
		return none, err
	}
	if err := s.mayAddFactor(ctx, id); err != nil {
		return none, err
	}
	user, err := s.passkeyUser(ctx, id.User)
	if err != nil {
		return none, err
	}
	if len(user.credentials) >= maxPasskeys {
		return none, protocol.Errorf(protocol.CodeLimit, "you have %d passkeys, which is the limit", maxPasskeys).WithHint("remove one first")
	}
	purpose, err := s.registrationPurpose(ctx, id)
	if err != nil {
		return none, err
	}
	if err := s.checkFactorIfAny(ctx, id, factor); err != nil {
		return none, err
	}
	options, session, err := party.BeginRegistration(user, webauthn.WithExclusions(webauthn.Credentials(user.credentials).CredentialDescriptors()))
	if err != nil {
		return none, err
	}
	return s.beginCeremony(ctx, purpose, options, session)
}

// mayAddFactor returns a refusal unless id stands for its user's whole account.
// Every sign-in through the identity provider ends in time, and still does.
func (s *Service) mayAddFactor(ctx context.Context, id *Identity) error {
	user, err := s.user(ctx, id.User)
	if err != nil || user.Subject != "" && id.Role == user.Role && len(id.Machines) == 0 {
		return err
	}
	return id.requireWholeAccount("add a second factor")
}

// registrationPurpose voids a registration that began without a second factor
// as soon as the user has one.
func (s *Service) registrationPurpose(ctx context.Context, id *Identity) (string, error) {
	has, err := s.hasFactor(ctx, id.User)
	if has {
		return forRegistration + id.Credential + "/further/", err
	}
	return forRegistration + id.Credential + "/first/", err
}

// AddPasskey finishes what BeginPasskey started.
func (s *Service) AddPasskey(ctx context.Context, id *Identity, answer api.PasskeyAnswer, from Browser) (none api.Passkey, err error) {
	if len(answer.Name) > maxLabel {
		return none, protocol.Errorf(protocol.CodeLimit, "a passkey's name may have %d bytes", maxLabel)
	}
	purpose, err := s.registrationPurpose(ctx, id)
	if err != nil {
		return none, err
	}
	party, session, err := s.resumeCeremony(ctx, purpose, answer)
	if err != nil {
		return none, err
	}
	parsed, err := wire.ParseCredentialCreationResponseBytes(answer.Credential)
	if err != nil {
		return none, errPasskey(err)
	}
	credential, err := party.CreateCredential(passkeyUser{name: id.User}, session, parsed)
	if err != nil {
		return none, errPasskey(err)
	}
	passkey := store.Passkey{User: id.User, Passkey: api.Passkey{
		ID: passkeyID(credential.ID), Name: cmp.Or(text.Line(answer.Name), deviceName(from.UserAgent)), CreatedAt: time.Now().UTC(),
	}}
	if passkey.Credential, err = json.Marshal(credential); err != nil {
		return none, err
	}
	if err := s.store.AddPasskey(ctx, passkey); store.IsDuplicate(err) {
		return none, protocol.Errorf(protocol.CodeConflict, "that passkey is already registered")
	} else if err != nil {
		return none, err
	}
	s.audit.Record(id.Event("passkey.add", "", "", passkey.Name))
	return passkey.Passkey, nil
}

// Passkeys lists the passkeys of id's user.
func (s *Service) Passkeys(ctx context.Context, id *Identity) ([]api.Passkey, error) {
	stored, err := s.store.Passkeys(ctx, id.User)
	passkeys := make([]api.Passkey, len(stored))
	for i, passkey := range stored {
		passkeys[i] = passkey.Passkey
	}
	return passkeys, err
}

// RemovePasskey deletes one of the user's passkeys, given a second factor.
func (s *Service) RemovePasskey(ctx context.Context, id *Identity, passkey string, factor api.Factor) error {
	if err := s.checkFactorIfAny(ctx, id, factor); err != nil {
		return err
	}
	err := s.store.RemovePasskey(ctx, id.User, passkey)
	if errors.Is(err, store.ErrNotFound) {
		return protocol.Errorf(protocol.CodeNotFound, "you have no passkey %.70q", passkey)
	}
	if err == nil {
		s.audit.Record(id.Event("passkey.remove", "", "", passkey))
	}
	return err
}

// ChallengePasskey starts the use of a passkey as id's second factor.
func (s *Service) ChallengePasskey(ctx context.Context, id *Identity) (none api.PasskeyChallenge, err error) {
	party, err := s.relyingParty()
	if err != nil {
		return none, err
	}
	user, err := s.passkeyUser(ctx, id.User)
	if err != nil {
		return none, err
	}
	if len(user.credentials) == 0 {
		return none, protocol.Errorf(protocol.CodeNotFound, "you have no passkey").WithHint("add one in the console's settings")
	}
	options, session, err := party.BeginLogin(user)
	if err != nil {
		return none, err
	}
	return s.beginCeremony(ctx, forFactor+id.Credential+"/", options, session)
}

func (s *Service) checkPasskey(ctx context.Context, id *Identity, answer api.PasskeyAnswer) error {
	// The ceremony names the user, and the library holds the answer to that.
	_, err := s.verifyPasskey(ctx, forFactor+id.Credential+"/", answer)
	return err
}

// verifyPasskey checks an assertion, and returns whose passkey made it.
func (s *Service) verifyPasskey(ctx context.Context, purpose string, answer api.PasskeyAnswer) (user string, err error) {
	party, session, err := s.resumeCeremony(ctx, purpose, answer)
	if err != nil {
		return "", err
	}
	parsed, err := wire.ParseCredentialRequestResponseBytes(answer.Credential)
	if err != nil {
		return "", errPasskey(err)
	}
	passkey, err := s.store.Passkey(ctx, passkeyID(parsed.RawID))
	if errors.Is(err, store.ErrNotFound) {
		return "", forbidden("the relay does not know this passkey").WithHint("sign in with a link from: farhand web")
	}
	if err != nil {
		return "", err
	}
	holder, err := s.passkeyUser(ctx, passkey.User)
	if err != nil {
		return "", err
	}
	var credential *webauthn.Credential
	if purpose == forSignIn {
		credential, err = party.ValidateDiscoverableLogin(func(_, _ []byte) (webauthn.User, error) { return holder, nil }, session, parsed)
	} else {
		credential, err = party.ValidateLogin(holder, session, parsed)
	}
	if err == nil && credential.Authenticator.CloneWarning {
		err = errors.New("its counter went backwards, so it may have been copied")
	}
	if err != nil {
		return "", errPasskey(err)
	}
	return passkey.User, s.store.UsePasskey(ctx, passkey.ID, credential)
}

// BeginPasskeySignIn starts a sign-in in which the passkey says who the user is.
func (s *Service) BeginPasskeySignIn(ctx context.Context) (none api.PasskeyChallenge, err error) {
	party, err := s.relyingParty()
	if err != nil {
		return none, err
	}
	options, session, err := party.BeginDiscoverableLogin()
	if err != nil {
		return none, err
	}
	return s.beginCeremony(ctx, forSignIn, options, session)
}

// SignInWithPasskey finishes what BeginPasskeySignIn started.
func (s *Service) SignInWithPasskey(ctx context.Context, answer api.PasskeyAnswer, from Browser) (SignIn, error) {
	name, err := s.verifyPasskey(ctx, forSignIn, answer)
	if err != nil {
		return SignIn{}, err
	}
	user, err := s.user(ctx, name)
	if err != nil {
		return SignIn{}, err
	}
	if user.Subject != "" {
		// Otherwise a passkey would outlive the user's account at the provider.
		return SignIn{}, forbidden("%s signs in with single sign-on, and has passkeys as a second factor only", name)
	}
	return s.signIn(ctx, store.Credential{User: name}, "a passkey", from)
}
