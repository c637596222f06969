package chat

import (
	"bytes"

	"github.com/farhand/farhand/protocol/agent"
)

// Feed is a writer that turns a session's output into events.
type Feed struct {
	Handle  func(agent.Event)
	partial []byte
	skip    bool // the line is past the limit
}

func (f *Feed) Write(p []byte) (int, error) {
	for line := range bytes.Lines(p) {
		if f.skip = f.skip || len(f.partial)+len(line) > agent.MaxEventLine; !f.skip {
			f.partial = append(f.partial, line...)
		}
		if line[len(line)-1] != '\n' {
			break
		}
		if event, ok := agent.ParseEvent(f.partial); ok && !f.skip {
			f.Handle(event)
		}
		f.partial, f.skip = nil, false
	}
	return len(p), nil
}

// Tail keeps the end of a session's stderr, which matters only if no error event explains its end.
type Tail struct{ kept []byte }

const tailBytes = 4000

func (t *Tail) Write(p []byte) (int, error) {
	t.kept = append(t.kept, p...)
	t.kept = t.kept[max(0, len(t.kept)-tailBytes):]
	return len(p), nil
}

func (t *Tail) String() string { return string(t.kept) }
