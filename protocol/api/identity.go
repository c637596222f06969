package api

import "time"

// Role says what a user, or one of their tokens, may ask of the relay.
type Role string

// The roles. Each of the first three includes those after it.
const (
	RoleAdmin    Role = "admin"    // also manages users, reads the audit log and decides plans
	RoleOperator Role = "operator" // enrolls machines and runs things
	RoleViewer   Role = "viewer"   // reaches only what is shared with them
	RoleProposer Role = "proposer" // only submits proposals
)

// Me describes the caller: GET /v1/me.
type Me struct {
	User       string    `json:"user"`
	Role       Role      `json:"role"`               // empty for the holder of a share link
	Machines   []string  `json:"machines,omitempty"` // the credential is good for these alone
	Credential string    `json:"credential"`         // id of the token, device or link in use
	ExpiresAt  time.Time `json:"expires_at,omitzero"`
	Share      *Share    `json:"share,omitempty"` // set for the holder of a share link
	TOTP       bool      `json:"totp"`            // the second factors that the user has
	Passkey    bool      `json:"passkey"`
	RelayURL   string    `json:"relay_url"`
	Version    string    `json:"version"`
}

// User is a row of GET /v1/users.
type User struct {
	Name      string    `json:"name"`
	Role      Role      `json:"role"`
	SSO       bool      `json:"sso"`
	CreatedAt time.Time `json:"created_at"`
}

// RoleChange is the body of PATCH /v1/users/{name}.
type RoleChange struct {
	Role   Role `json:"role"`
	Factor      // needed to make an admin, once the caller has a second factor
}

// TokenRequest is the body of POST /v1/tokens. With Machine it asks for a
// one-time enrollment token, and otherwise for a login token.
type TokenRequest struct {
	Machine    string   `json:"machine,omitempty"`
	User       string   `json:"user,omitempty"` // default: the caller
	Role       Role     `json:"role,omitempty"` // default: the caller's, for the caller's own token
	Machines   []string `json:"machines,omitempty"`
	Label      string   `json:"label,omitempty"`
	TTLSeconds int64    `json:"ttl_seconds,omitempty"` // default: an hour to enroll, no end to log in
	Factor              // needed to make an admin, once the caller has a second factor
}

// Token is a row of GET /v1/tokens, and the answer to POST /v1/tokens.
type Token struct {
	ID         string    `json:"id"`
	Kind       string    `json:"kind"` // "login" or "enroll"
	User       string    `json:"user"`
	Role       Role      `json:"role,omitempty"`
	Machine    string    `json:"machine,omitempty"`
	Machines   []string  `json:"machines,omitempty"`
	Label      string    `json:"label,omitempty"`
	Issuer     string    `json:"issuer"`
	CreatedAt  time.Time `json:"created_at"`
	ExpiresAt  time.Time `json:"expires_at,omitzero"`
	LastUsedAt time.Time `json:"last_used_at,omitzero"`
	Token      string    `json:"token,omitempty"` // the word to paste; given only at creation
}

// EnrollRequest is the body of POST /v1/enroll, which takes the secret of an
// enrollment token as its bearer credential.
type EnrollRequest struct {
	PublicKey []byte `json:"public_key"` // 32 bytes
}

// Enrollment is the answer to an EnrollRequest.
type Enrollment struct {
	Machine    string `json:"machine"`
	Owner      string `json:"owner"`
	Credential string `json:"credential"` // the runner's bearer secret from now on
}

// ShareMode says how far a share reaches into its session.
type ShareMode string

// The share modes. Each includes those before it.
const (
	ShareView    ShareMode = "view"
	ShareApprove ShareMode = "approve"
	ShareWrite   ShareMode = "write"
)

// ShareRequest is the body of POST /v1/shares.
type ShareRequest struct {
	Session    string    `json:"session"`               // its id, the start of that, or its name
	Mode       ShareMode `json:"mode,omitempty"`        // default: view
	User       string    `json:"user,omitempty"`        // share with this user, and make no link
	TTLSeconds int64     `json:"ttl_seconds,omitempty"` // default: a day
}

// Share is a row of GET /v1/shares, and the answer to POST /v1/shares.
type Share struct {
	ID        string    `json:"id"`
	Session   string    `json:"session"`
	Machine   string    `json:"machine"`
	Mode      ShareMode `json:"mode"`
	By        string    `json:"by"`
	User      string    `json:"user,omitempty"`
	CreatedAt time.Time `json:"created_at"`
	ExpiresAt time.Time `json:"expires_at"`
	URL       string    `json:"url,omitempty"`   // for a browser; given only at creation
	Token     string    `json:"token,omitempty"` // the same secret, for FARHAND_TOKEN
}

// AuditEvent is a row of GET /v1/audit, which lists the newest first and takes
// user, machine, session, action, refused=true, since and until (RFC 3339),
// before (an event's id, for the next page) and limit.
type AuditEvent struct {
	ID         string    `json:"id"`
	Time       time.Time `json:"time"`
	User       string    `json:"user"`
	Action     string    `json:"action"`
	Machine    string    `json:"machine,omitempty"`
	Session    string    `json:"session,omitempty"`
	Detail     string    `json:"detail,omitempty"`
	Refused    bool      `json:"refused"`
	Credential string    `json:"credential,omitempty"`
	Address    string    `json:"address,omitempty"`
}
