// Package journal is the machine's own record of what it ran and refused.
// Nothing on the wire reads or changes it.
package journal

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"
)

const (
	maxSize = 16 << 20
	// generations is how many full files are kept beside the present one.
	generations = 8
)

// Event is what happened.
type Event string

// The events.
const (
	Started  Event = "started"
	Waiting  Event = "waiting"
	Refused  Event = "refused"
	Approved Event = "approved"
	Denied   Event = "denied"
	Ended    Event = "ended"
	Lost     Event = "lost"
	Removed  Event = "removed"
	Opened   Event = "opened"  // a channel to a session or to files
	Exposed  Event = "exposed" // a path that a running box did not hide for a moment
	Skipped  Event = "skipped" // entries of which there were too many
)

// Entry is one line of the journal.
type Entry struct {
	Time    time.Time `json:"time"`
	Event   Event     `json:"event"`
	Relay   string    `json:"relay,omitempty"`
	User    string    `json:"user,omitempty"`
	Session string    `json:"session,omitempty"`
	Command []string  `json:"command,omitempty"`
	Project string    `json:"project,omitempty"`
	Cwd     string    `json:"cwd,omitempty"`
	Grants  []string  `json:"grants,omitempty"`
	Status  *int      `json:"status,omitempty"`
	Detail  string    `json:"detail,omitempty"`
}

// File is the path of a journal: JSON lines, to which the runner and its holders append.
type File string

// Append adds e in one write, so that lines from several processes do not mix.
func (f File) Append(e Entry) error {
	e.Time = time.Now().UTC()
	line, err := json.Marshal(e)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(string(f), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(append(line, '\n'))
	return errors.Join(err, file.Close())
}

// Rotate sets a full file aside as NAME.1, and so on. Only the runner calls it.
func (f File) Rotate() error {
	if info, err := os.Stat(string(f)); err != nil || info.Size() < maxSize {
		return nil
	}
	older := func(n int) string { return fmt.Sprintf("%s.%d", f, n) }
	for n := generations; n > 1; n-- {
		_ = os.Rename(older(n-1), older(n)) // absent until that many have filled
	}
	return os.Rename(string(f), older(1))
}
