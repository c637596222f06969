package api

import "time"

// StartAgent is the body of POST /v1/machines/{machine}/agents, which answers
// with the Session. The agent's events are that session's standard output:
// attach as a viewer and read one JSON object a line.
type StartAgent struct {
	// ID is the session's id. The client picks it, so that a request that is
	// repeated starts nothing twice.
	ID string `json:"id,omitempty"`
	// Agent is "claude" or "codex".
	Agent   string   `json:"agent"`
	Name    string   `json:"name,omitempty"`
	Project string   `json:"project,omitempty"`
	Cwd     string   `json:"cwd,omitempty"`
	Grants  []string `json:"grants,omitempty"`
	// ProjectHint is the name of the caller's local folder. It picks the project
	// when the machine has several and Project is empty.
	ProjectHint string `json:"project_hint,omitempty"`
	// Resume names a past conversation; Continue takes the project's latest.
	Resume   string `json:"resume,omitempty"`
	Continue bool   `json:"continue,omitempty"`
	Mode     string `json:"mode,omitempty"`
	// ApprovalTimeout is a duration such as "10m". The default is a day.
	ApprovalTimeout string `json:"approval_timeout,omitempty"`
	// Args go to the agent's own program.
	Args []string `json:"args,omitempty"`
	// Prompt is the first prompt, if any.
	Prompt *Prompt `json:"prompt,omitempty"`
	// OneTurn ends the session once Prompt has been answered.
	OneTurn bool `json:"one_turn,omitempty"`
}

// Prompt is the body of POST /v1/sessions/{session}/prompt, which answers with
// a Receipt. The relay keeps it until the machine has it.
type Prompt struct {
	// ID makes the request safe to repeat: one id is delivered once. The agent's
	// prompt event carries it.
	ID     string  `json:"id,omitempty"`
	Text   string  `json:"text"`
	Images []Image `json:"images,omitempty"`
}

// Image is a picture sent with a prompt.
type Image struct {
	MediaType string `json:"media_type"`
	Data      []byte `json:"data"`
}

// Receipt says that the relay has stored an input for an agent.
type Receipt struct {
	ID string `json:"id"`
	// Pending is true when the machine is offline and gets the input on its return.
	Pending bool `json:"pending"`
}

// Interrupt is the body of POST /v1/sessions/{session}/interrupt, which answers
// with a Receipt.
type Interrupt struct {
	ID string `json:"id,omitempty"`
}

// SetMode is the body of POST /v1/sessions/{session}/mode, which answers with a
// Receipt.
type SetMode struct {
	ID   string `json:"id,omitempty"`
	Mode string `json:"mode"`
}

// Restart is the body of POST /v1/sessions/{session}/restart, which ends the
// session and answers with a new Session on the same conversation.
type Restart struct {
	// ID is the new session's id, as in StartAgent.
	ID string `json:"id,omitempty"`
	// Grants are added to those that the session asked for.
	Grants []string `json:"grants,omitempty"`
}

// Handoff answers POST /v1/sessions/{session}/handoff, which ends the session.
// Command, run in Cwd on Machine, continues the conversation.
type Handoff struct {
	Machine string   `json:"machine"`
	Cwd     string   `json:"cwd"`
	Command []string `json:"command"`
}

// Conversation is an element of GET /v1/machines/{machine}/conversations, which
// takes ?project= and ?agent= and lists the latest first.
type Conversation struct {
	ID        string    `json:"id"`
	Agent     string    `json:"agent"`
	Title     string    `json:"title"`
	Cwd       string    `json:"cwd"`
	UpdatedAt time.Time `json:"updated_at"`
	Project   string    `json:"project"`
	// Session is the caller's running session that has the conversation open, if any.
	Session string `json:"session,omitempty"`
}
