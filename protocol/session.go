package protocol

import (
	"fmt"

	"github.com/vmihailenco/msgpack/v5"
)

// SessionState is where a session is in its life:
//
//	waiting ─► running ─► exited
//	   └──────────┴─────► lost
//
// A start that fails or is denied goes straight to exited.
type SessionState string

// The states of a session.
const (
	Waiting SessionState = "waiting"
	Running SessionState = "running"
	Exited  SessionState = "exited"
	Lost    SessionState = "lost"
)

// Ended reports whether s is final.
func (s SessionState) Ended() bool { return s == Exited || s == Lost }

// Mode says what a command's standard streams are.
type Mode string

// The modes of a session.
const (
	ModePTY   Mode = "pty"
	ModePipes Mode = "pipes"
)

// Session is what a machine knows about one session. Times are Unix milliseconds.
type Session struct {
	ID        string            `msgpack:"id"`
	Name      string            `msgpack:"name,omitempty"`
	User      string            `msgpack:"user"`
	Command   []string          `msgpack:"command"`
	Project   string            `msgpack:"project"`
	Cwd       string            `msgpack:"cwd"` // relative to the project; "." is its root
	Mode      Mode              `msgpack:"mode"`
	Size      *Size             `msgpack:"size,omitempty"`
	Grants    []string          `msgpack:"grants,omitempty"` // those that were asked for
	ReadOnly  bool              `msgpack:"read_only,omitempty"`
	Labels    map[string]string `msgpack:"labels,omitempty"`
	State     SessionState      `msgpack:"state"`
	Approval  *Approval         `msgpack:"approval,omitempty"` // while it waits
	Exit      *Exit             `msgpack:"exit,omitempty"`     // once it has ended
	StartedAt int64             `msgpack:"started_at"`
	EndedAt   int64             `msgpack:"ended_at,omitempty"`
}

// Approval is what a waiting session waits for.
type Approval struct {
	Grants    []string          `msgpack:"grants"`
	Approvers []string          `msgpack:"approvers"`
	Env       map[string]string `msgpack:"env,omitempty"` // what the caller set, which the approver must see too
	ExpiresAt int64             `msgpack:"expires_at"`
}

// Sessions is a list of at most MaxReported sessions.
type Sessions []Session

// DecodeMsgpack bounds the list, since one byte on the wire becomes a whole Session.
func (s *Sessions) DecodeMsgpack(d *msgpack.Decoder) error {
	n, err := d.DecodeArrayLen()
	if err != nil {
		return err
	}
	if n > MaxReported {
		return fmt.Errorf("%d sessions in one report, the limit is %d", n, MaxReported)
	}
	*s = make(Sessions, max(n, 0))
	for i := range *s {
		if err := d.Decode(&(*s)[i]); err != nil {
			return err
		}
	}
	return nil
}

// Status is the exit status with which a client reports this end.
func (e *Exit) Status() int {
	switch {
	case e.Error != nil:
		return e.Error.Status()
	case e.TimedOut:
		return StatusTimedOut
	case e.Code < 0 || e.Code > 255:
		return StatusFailed
	}
	return e.Code
}
