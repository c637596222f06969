// Package approval settles each request of an agent exactly once: by a person, a standing rule, a
// preapproved deletion, the timeout, or the end of the turn.
package approval

import (
	"cmp"
	"encoding/json"

	"github.com/farhand/farhand/protocol/agent"
)

// LeavePlanMode is the Summary of a request with a Plan.
const LeavePlanMode = "leave plan mode and start the work"

// Request is something that an agent wants to do.
type Request struct {
	CallID    string
	Tool      string
	Input     json.RawMessage
	Summary   string
	Diff      string
	Plan      string
	Questions []agent.Question

	// What rules look at. An adapter sets Command or Changes only when that is all the tool does.
	Command     string
	Dir         string // where Command runs
	Changes     []Change
	Unusual     bool // no standing rule can cover it
	Interactive bool // a question or a plan: only a person can allow it
}

// Change is a file that a request writes or deletes.
type Change struct {
	Path   string // absolute
	Delete bool
}

// Verdict is what the agent is told.
type Verdict struct {
	Allow   bool
	Cause   agent.Cause
	Reason  string // a person's own words, or why nobody answered
	Answers map[string]string
}

// Message explains a denial to the model.
func (v Verdict) Message() string {
	switch {
	case v.Cause != agent.CausePerson:
		return "This was not allowed: " + v.Reason + "."
	case v.Reason != "":
		return "The user denied this: " + v.Reason
	}
	return "The user denied this."
}

// Answer is the reply to one question. A reason may stand for it, for clients that can send no other.
func (v Verdict) Answer(question string) string {
	if !v.Allow {
		return v.Message()
	}
	return cmp.Or(v.Answers[question], v.Reason, "No preference.")
}
