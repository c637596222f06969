// Package agent is the JSON-lines contract of farhand-agent, the same for every coding agent.
//
// A writer sends one [Input] a line on stdin and reads one [Event] a line from stdout:
//
//	< conversation                 first, and again whenever the id changes
//	> prompt                       queued; turns run one at a time
//	< prompt                       the echo, as soon as it is queued
//	< text_delta… text             text repeats its deltas whole
//	< tool_call
//	< approval_requested
//	> approval_decision
//	< approval_resolved            exactly one for each request
//	< tool_result
//	< result                       exactly one for each prompt
//
// Both sides skip unknown types and fields.
package agent

import (
	"encoding/json"
	"time"
)

// Limits of the contract.
const (
	MaxPrompt     = 4 << 20  // text and images of one prompt together
	MaxInputLine  = 32 << 20 // a full prompt, even if JSON escapes every byte of it
	MaxEventLine  = 64 << 20
	MaxToolOutput = 1 << 20 // a longer tool result is shortened, and says so

	// A request past these is denied unasked, so a reader that takes this much misses none.
	MaxOpenRequests = 64
	MaxRequest      = 8 << 20 // all that is shown of one, as JSON
)

// Type says what an [Input] or an [Event] is.
type Type string

// Types of [Input].
const (
	TypePrompt    Type = "prompt"            // Text, Images, Preapproved; also an event
	TypeDecision  Type = "approval_decision" // RequestID, Decision, Reason, Answers
	TypeInterrupt Type = "interrupt"         // ends the running turn; queued prompts stay
	TypeSetMode   Type = "set_mode"          // Mode
	TypeSync      Type = "sync"              // answered by conversation, each open approval_requested, then state
)

// Types of [Event]. The echo of a prompt has ID, By, Text and ImageCount.
const (
	TypeConversation      Type = "conversation"       // Agent, ConversationID, Cwd, Model
	TypeHistory           Type = "history"            // Role, Text: the last messages of a resumed conversation
	TypeTextDelta         Type = "text_delta"         // Text
	TypeText              Type = "text"               // Text
	TypeToolCall          Type = "tool_call"          // CallID, Tool, Input, Summary, Diff
	TypeToolResult        Type = "tool_result"        // CallID, OK, Output, Truncated
	TypeApprovalRequested Type = "approval_requested" // RequestID, CallID, Tool, Input, Summary, ExpiresAt, Always, Diff, Questions, Plan
	TypeApprovalResolved  Type = "approval_resolved"  // RequestID, Decision, By, Reason, Cause; ID of the decision that won
	TypeResult            Type = "result"             // PromptID, OK, Interrupted, Summary, Usage, CostUSD
	TypeState             Type = "state"              // State, Mode, Pending, Queued: at each change, and to end a sync
	TypeAck               Type = "ack"                // ID: follows whatever an input with an id caused at once, also for a repeat
	TypeNotice            Type = "notice"             // Message; Grants when one of them might help
	TypeError             Type = "error"              // Message, Code; ID and RequestID when an input was refused
)

// Input is one line of farhand-agent's stdin.
type Input struct {
	Type Type   `json:"type"`
	ID   string `json:"id,omitempty"` // each id is acted on once, so an input may be sent again safely
	By   string `json:"by,omitempty"` // who sent it

	Text        string     `json:"text,omitempty"`
	Images      []Image    `json:"images,omitempty"`
	Preapproved []Deletion `json:"preapproved,omitempty"` // each may run once, unasked, in this prompt's turn

	RequestID string            `json:"request_id,omitempty"`
	Decision  Decision          `json:"decision,omitempty"`
	Reason    string            `json:"reason,omitempty"`
	Answers   map[string]string `json:"answers,omitempty"` // by Question.Question; several choices are joined with ", "

	Mode Mode `json:"mode,omitempty"`
}

// Event is one line of farhand-agent's stdout. The Type constants say which fields each has.
// An event comes from a machine, so all of it is untrusted text.
type Event struct {
	Type Type      `json:"type"`
	Time time.Time `json:"time,omitzero"`
	ID   string    `json:"id,omitempty"` // of the input that this answers
	By   string    `json:"by,omitempty"`

	Agent          string `json:"agent,omitempty"`
	ConversationID string `json:"conversation_id,omitempty"`
	Cwd            string `json:"cwd,omitempty"`
	Model          string `json:"model,omitempty"`

	Role       string `json:"role,omitempty"` // "user" or "assistant"
	Text       string `json:"text,omitempty"`
	ImageCount int    `json:"image_count,omitempty"`

	CallID    string          `json:"call_id,omitempty"`
	Tool      string          `json:"tool,omitempty"`
	Input     json.RawMessage `json:"input,omitempty"` // a shell tool's has "command"
	Output    string          `json:"output,omitempty"`
	Truncated bool            `json:"truncated,omitempty"`
	OK        *bool           `json:"ok,omitempty"` // see Succeeded

	RequestID string     `json:"request_id,omitempty"` // random, so unique among all sessions
	Summary   string     `json:"summary,omitempty"`    // a tool's whole command or its paths; a turn's last text or its failure
	ExpiresAt time.Time  `json:"expires_at,omitzero"`
	Always    string     `json:"always,omitempty"` // what allow_always would cover; empty if it is the same as allow
	Diff      string     `json:"diff,omitempty"`   // unified
	Questions []Question `json:"questions,omitempty"`
	Plan      string     `json:"plan,omitempty"` // Markdown; allowing it leaves plan mode
	Decision  Decision   `json:"decision,omitempty"`
	Reason    string     `json:"reason,omitempty"`
	Cause     Cause      `json:"cause,omitempty"`

	PromptID    string   `json:"prompt_id,omitempty"`
	Interrupted bool     `json:"interrupted,omitempty"`
	Usage       *Usage   `json:"usage,omitempty"`
	CostUSD     *float64 `json:"cost_usd,omitempty"` // this turn's; absent when the agent reports none

	State   State    `json:"state,omitempty"`
	Mode    Mode     `json:"mode,omitempty"`
	Pending []string `json:"pending,omitempty"` // every open request's id
	Queued  int      `json:"queued,omitempty"`  // prompts that wait for their turn

	Message string   `json:"message,omitempty"`
	Code    Code     `json:"code,omitempty"`
	Grants  []string `json:"grants,omitempty"`
}

// Succeeded reports whether a result or a tool result is a success.
func (e Event) Succeeded() bool { return e.OK != nil && *e.OK }

// Image is a picture in a prompt.
type Image struct {
	MediaType string `json:"media_type"` // image/png, image/jpeg, image/gif or image/webp
	Data      []byte `json:"data"`       // base64 in JSON
}

// Question is something that the agent asks a person. Allow the request with Answers.
type Question struct {
	Question    string   `json:"question"`
	Header      string   `json:"header,omitempty"`
	MultiSelect bool     `json:"multi_select,omitempty"`
	Options     []Option `json:"options,omitempty"` // an answer may also be free text
}

// Option is a suggested answer to a [Question].
type Option struct {
	Label       string `json:"label"`
	Description string `json:"description,omitempty"`
}

// Usage counts one turn's tokens. InputTokens includes CachedTokens.
type Usage struct {
	InputTokens  int64 `json:"input_tokens"`
	OutputTokens int64 `json:"output_tokens"`
	CachedTokens int64 `json:"cached_tokens,omitempty"`
}

// Decision answers an approval request.
type Decision string

// The decisions.
const (
	Allow       Decision = "allow"
	AllowAlways Decision = "allow_always" // for the rest of the session; see Event.Always
	Deny        Decision = "deny"
)

// Cause says what settled an approval request.
type Cause string

// The causes. After CauseRule and CausePreapproved nobody was asked: approval_resolved then comes
// with no approval_requested before it, and carries Tool, Input and Summary itself.
const (
	CausePerson      Cause = "person"
	CauseRule        Cause = "rule" // an earlier allow_always, or the mode
	CausePreapproved Cause = "preapproved"
	CauseTimeout     Cause = "timeout"
	CauseWithdrawn   Cause = "withdrawn" // the turn or the session ended first
)

// State is what a session is doing.
type State string

// The states.
const (
	StateIdle    State = "idle"
	StateWorking State = "working"
	StateWaiting State = "waiting" // for a decision
)

// Code classifies an error event.
type Code string

// The codes.
const (
	CodeBadInput       Code = "bad_input"
	CodeAlreadySettled Code = "already_settled" // a decision came late; By, Decision and Cause are the winner's
	CodeNotInstalled   Code = "not_installed"
	CodeLoggedOut      Code = "logged_out"
	CodeRateLimited    Code = "rate_limited"
	CodeModel          Code = "model" // any other failure of the model's API
	CodeCrashed        Code = "crashed"
	CodeNoConversation Code = "no_conversation"
	CodeBusy           Code = "busy" // another process writes to the conversation
)

// Conversation is a past conversation. "farhand-agent conversations --json" prints an array of
// those held in or beneath its working directory, newest first.
type Conversation struct {
	ID        string    `json:"id"`
	Agent     string    `json:"agent"`
	Title     string    `json:"title"`
	Cwd       string    `json:"cwd"`
	UpdatedAt time.Time `json:"updated_at"`
}
