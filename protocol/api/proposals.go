package api

import "time"

// Limits of a proposal.
const (
	MaxProposal     = 64 << 10 // bytes of its text, and of a note
	MaxPlan         = 4000     // characters
	MaxPlanVersions = 10
)

// ProposalState says how far a proposal has come.
//
//	planning ⇄ planned → running → done, failed
//	planning ⇄ refused, failed
//	planning, planned, refused → rejected, expired
type ProposalState string

// The states of a proposal.
const (
	ProposalPlanning ProposalState = "planning"
	ProposalPlanned  ProposalState = "planned" // waits for an admin
	ProposalRefused  ProposalState = "refused" // the planner gave a reason in place of a plan
	ProposalRunning  ProposalState = "running"
	ProposalDone     ProposalState = "done"
	ProposalFailed   ProposalState = "failed" // the planner or the working agent did
	ProposalRejected ProposalState = "rejected"
	ProposalExpired  ProposalState = "expired"
)

// SubmitProposal is the body of POST /v1/proposals, which answers with the Proposal.
type SubmitProposal struct {
	// ID makes the request safe to repeat. It is not the proposal's id.
	ID      string `json:"id,omitempty"`
	Machine string `json:"machine"`
	Project string `json:"project,omitempty"`
	Agent   string `json:"agent,omitempty"` // "claude", the default, or "codex"
	// Grants are asked for the working agent. The planner never has them.
	Grants []string `json:"grants,omitempty"`
	Text   string   `json:"text"`
}

// Proposal is a row of GET /v1/proposals, which lists open ones first, and the
// answer to GET /v1/proposals/{id or unique prefix}. Admins see all proposals.
// Anybody else sees their own, with only the fields up to ExpiresAt.
type Proposal struct {
	ID        string        `json:"id"`
	State     ProposalState `json:"state"`
	Machine   string        `json:"machine"`
	Agent     string        `json:"agent"`
	Grants    []string      `json:"grants"`
	Proposer  string        `json:"proposer"`
	CreatedAt time.Time     `json:"created_at"`
	ExpiresAt time.Time     `json:"expires_at"`

	Project string `json:"project,omitempty"`
	// Version and Plan are the newest. Plan is exactly what the working agent gets.
	Version int    `json:"version,omitempty"`
	Plan    string `json:"plan,omitempty"`
	// Deletions are those that approving Plan allows, such as "file old.log".
	Deletions []string `json:"deletions,omitempty"`
	// Standing are the machine's grants that may apply without being asked for. A listing has none.
	Standing []string `json:"standing_grants,omitempty"`
	// Reason says why the state is refused or failed.
	Reason    string `json:"reason,omitempty"`
	Session   string `json:"session,omitempty"` // of the working agent
	DecidedBy string `json:"decided_by,omitempty"`

	// Text is untrusted. It and Versions, oldest first, are left out of a listing.
	Text     string        `json:"text,omitempty"`
	Versions []PlanVersion `json:"versions,omitempty"`
}

// PlanVersion is one answer of the planner. While it is being written, it has
// neither Plan nor Reason.
type PlanVersion struct {
	Version int    `json:"version"`
	Note    string `json:"note,omitempty"` // the change that was asked for
	NoteBy  string `json:"note_by,omitempty"`
	Plan    string `json:"plan,omitempty"`
	Cut     bool   `json:"cut,omitempty"`    // the plan was too long and lost its last lines
	Reason  string `json:"reason,omitempty"` // why there is no plan
}

// ApproveProposal is the body of POST /v1/proposals/{proposal}/approve. That
// route, /revise and /reject (which has no body) answer with the Proposal.
type ApproveProposal struct {
	Version int `json:"version"`
	Factor
}

// ReviseProposal is the body of POST /v1/proposals/{proposal}/revise.
type ReviseProposal struct {
	Note string `json:"note"`
}

// TOTPEnrollment answers POST /v1/totp. Its body is a Factor, which is needed if
// the caller has one already. The new secret counts once POST /v1/totp/confirm
// has been sent a Factor with one of its codes.
type TOTPEnrollment struct {
	URI    string `json:"uri"`    // otpauth://…, for a QR code
	Secret string `json:"secret"` // the same secret, for typing
}
