package api

import (
	"encoding/json"
	"time"
)

// SignInMethods is the answer to GET /v1/signin, which needs no credential.
type SignInMethods struct {
	SSO      bool `json:"sso"`      // a browser starts at GET /v1/signin/sso
	Passkeys bool `json:"passkeys"` // false where the relay's URL rules them out
}

// LoginLink is the answer to POST /v1/signin/links. It signs one browser in.
type LoginLink struct {
	URL       string    `json:"url"`
	ExpiresAt time.Time `json:"expires_at"`
	// Caveat says why a phone could not use the link, and what would help.
	Caveat string `json:"caveat,omitempty"`
}

// Secret is the body of POST /v1/signin/link, which answers with Me, and of
// POST /v1/signin/share, which answers with the Share. Both set the cookie,
// except that a user who is signed in keeps theirs and gains the share.
type Secret struct {
	Secret string `json:"secret"`
}

// SSOExchange is the body of POST /v1/signin/sso/token, with which a terminal
// finishes single sign-on. The answer is a Token.
type SSOExchange struct {
	Code     string `json:"code"`
	Verifier string `json:"verifier"`
}

// Device is a signed-in browser: a row of GET /v1/devices.
// DELETE /v1/devices/{id} signs it out, and POST /v1/signout the caller.
type Device struct {
	ID         string    `json:"id"`
	Name       string    `json:"name"`
	Current    bool      `json:"current"`
	CreatedAt  time.Time `json:"created_at"`
	ExpiresAt  time.Time `json:"expires_at"`
	LastUsedAt time.Time `json:"last_used_at,omitzero"`
}

// Passkey is a row of GET /v1/passkeys. DELETE /v1/passkeys/{id} takes a Factor.
type Passkey struct {
	ID         string    `json:"id"`
	Name       string    `json:"name"`
	CreatedAt  time.Time `json:"created_at"`
	LastUsedAt time.Time `json:"last_used_at,omitzero"`
}

// PasskeyChallenge starts a WebAuthn ceremony, which a PasskeyAnswer finishes:
//
//	register       POST /v1/passkeys/begin (takes a Factor), then POST /v1/passkeys
//	sign in        POST /v1/signin/passkey/begin, then POST /v1/signin/passkey
//	second factor  POST /v1/passkeys/challenge, then Factor.Passkey
type PasskeyChallenge struct {
	Ceremony string `json:"ceremony"`
	// Options is {"publicKey": …} for navigator.credentials, with bytes in base64url.
	Options json.RawMessage `json:"options"`
}

// PasskeyAnswer carries what the authenticator made of a PasskeyChallenge.
type PasskeyAnswer struct {
	Ceremony   string          `json:"ceremony"`
	Credential json.RawMessage `json:"credential"`     // PublicKeyCredential.toJSON()
	Name       string          `json:"name,omitempty"` // when registering
}

// Factor proves that the user is present, by either of its fields.
type Factor struct {
	Code    string         `json:"code,omitempty"` // TOTP
	Passkey *PasskeyAnswer `json:"passkey,omitempty"`
}
