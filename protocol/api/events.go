package api

// Types of Event.
const (
	// EventSync comes first, and again whenever events may have been missed:
	// fetch the lists afresh.
	EventSync           = "sync"
	EventMachine        = "machine"
	EventSession        = "session"
	EventSessionRemoved = "session_removed"
	EventApproval       = "approval"
	// EventProposal has only an ID: fetch that proposal again.
	EventProposal = "proposal"
)

// Event is the data of one server-sent event of GET /v1/events, which tells the
// caller of changes to what they may see. It carries the thing's whole new state.
type Event struct {
	Type string `json:"type"`
	// ID is the name of the machine, or the id of the session, approval or proposal.
	ID       string    `json:"id,omitempty"`
	Machine  *Machine  `json:"machine,omitempty"`
	Session  *Session  `json:"session,omitempty"`
	Approval *Approval `json:"approval,omitempty"`
}
