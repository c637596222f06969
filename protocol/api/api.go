// Package api holds the JSON that the relay's HTTP routes take and give. A
// listing is an array. A failure is a protocol.Error with its HTTP status.
package api

import (
	"time"

	"github.com/farhand/farhand/protocol"
)

// RunnerPath is where a runner dials its link.
const RunnerPath = "/v1/runner"

// LinkPath is where a client dials its link to a machine.
func LinkPath(machine string) string { return "/v1/machines/" + machine + "/link" }

// Machine is an entry of GET /v1/machines.
type Machine struct {
	Name     string    `json:"name"`
	Owner    string    `json:"owner"`
	Online   bool      `json:"online"`
	OS       string    `json:"os"`
	Arch     string    `json:"arch"`
	Version  string    `json:"version"`
	Sandbox  string    `json:"sandbox"`
	Projects []string  `json:"projects"`
	Grants   []string  `json:"grants"`
	Standing []string  `json:"standing_grants,omitempty"` // those that nobody has to ask for
	Problem  string    `json:"problem,omitempty"`
	LastSeen time.Time `json:"last_seen,omitzero"`
}

// Session is an entry of GET /v1/sessions (with ?all=1, ended ones too), and
// the answer to GET /v1/sessions/{id, unique prefix or name}.
type Session struct {
	ID        string                `json:"id"`
	Name      string                `json:"name"`
	Machine   string                `json:"machine"`
	Command   []string              `json:"command"`
	Project   string                `json:"project"`
	Cwd       string                `json:"cwd"`
	Mode      protocol.Mode         `json:"mode"`
	Grants    []string              `json:"grants"`
	State     protocol.SessionState `json:"state"`
	ExitCode  *int                  `json:"exit_code"` // protocol.Exit.Status; null until it has ended
	Signal    string                `json:"signal"`
	Error     *protocol.Error       `json:"error,omitempty"` // why it never started, or was lost
	User      string                `json:"user"`
	Agent     string                `json:"agent,omitempty"`    // in an agent session, which one
	Activity  string                `json:"activity,omitempty"` // of a running agent: idle, working or waiting
	Title     string                `json:"title,omitempty"`    // the start of an agent's first prompt
	Access    string                `json:"access"`             // the caller's: view, approve, write or own
	StartedAt time.Time             `json:"started_at"`
	EndedAt   time.Time             `json:"ended_at,omitzero"`
}
