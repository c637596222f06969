package api

import (
	"encoding/json"
	"time"
)

// Kinds of approval.
const (
	ApprovalTool  = "tool"  // an agent wants to use a tool
	ApprovalGrant = "grant" // a session waits for grants that need an approver
)

// States of an approval. It leaves ApprovalPending once.
const (
	ApprovalPending   = "pending"
	ApprovalAllowed   = "allowed"
	ApprovalDenied    = "denied"
	ApprovalExpired   = "expired"
	ApprovalWithdrawn = "withdrawn" // the turn or the session ended first
)

// Answers to an approval.
const (
	Allow       = "allow"
	AllowAlways = "allow_always"
	Deny        = "deny"
)

// Approval is a question that waits for a person. GET /v1/approvals lists the
// pending ones that the caller may answer, oldest first, and takes ?session=
// and ?all=1; GET /v1/approvals/{approval} takes an id or a unique prefix.
// All of its text comes from a machine and is untrusted.
type Approval struct {
	// ID is, for a grant, that of the session.
	ID          string `json:"id"`
	Kind        string `json:"kind"`
	State       string `json:"state"`
	Session     string `json:"session"`
	SessionName string `json:"session_name,omitempty"`
	Machine     string `json:"machine"`
	// User opened the session.
	User string `json:"user"`
	// RequestID is the request_id of the agent's approval_requested event.
	RequestID string `json:"request_id,omitempty"`
	Tool      string `json:"tool"`
	// Input is the tool's exact input; for a grant, a GrantInput.
	Input     json.RawMessage `json:"input"`
	Summary   string          `json:"summary"`
	Diff      string          `json:"diff,omitempty"`
	Plan      string          `json:"plan,omitempty"`
	Always    string          `json:"always,omitempty"` // what AllowAlways would cover
	Questions json.RawMessage `json:"questions,omitempty"`

	RequestedAt time.Time `json:"requested_at"`
	ExpiresAt   time.Time `json:"expires_at,omitzero"`

	Decision  string    `json:"decision,omitempty"`
	DecidedBy string    `json:"decided_by,omitempty"`
	Reason    string    `json:"reason,omitempty"`
	DecidedAt time.Time `json:"decided_at,omitzero"`
	// Undelivered says that the decision is stored, and the agent has yet to take it.
	Undelivered bool `json:"undelivered,omitempty"`
}

// GrantInput is the Input of an approval of kind ApprovalGrant.
type GrantInput struct {
	Grants  []string          `json:"grants"`
	Command []string          `json:"command"`
	Project string            `json:"project"`
	Cwd     string            `json:"cwd"`
	Env     map[string]string `json:"env,omitempty"`
}

// Decision is the body of POST /v1/approvals/{approval}/decision, and of
// POST /v1/sessions/{session}/approvals/{request_id} for a client that has the
// agent's event. Both answer with the Approval. Whoever comes second gets a
// conflict that says who won, or that the time ran out.
type Decision struct {
	// ID makes the request safe to repeat.
	ID string `json:"id,omitempty"`
	// Decision is Allow, AllowAlways or Deny.
	Decision string `json:"decision"`
	Reason   string `json:"reason,omitempty"`
	// Answers go with an approval that has Questions, as in the agent contract.
	Answers map[string]string `json:"answers,omitempty"`
}
