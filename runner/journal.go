package runner

import (
	"fmt"
	"strings"
	"time"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/text"
	"github.com/farhand/farhand/runner/internal/journal"
)

// Requests that start nothing are cheap to send, and a flood of them must not
// push what was run out of the journal. So they are cut short, and counted
// rather than written once there are too many.
const (
	notesPerMinute = 600
	noteWords      = 16
	noteText       = 300
)

type noteBudget struct {
	since         time.Time
	used, skipped int
}

// stamp says who asked.
func (req *request) stamp(e journal.Entry) journal.Entry {
	e.Relay, e.User, e.Session = req.relay.URL, text.Shorten(req.Caller.User, noteText), text.Shorten(req.Session, noteText)
	return e
}

func (r *runner) noteRefusal(req *request, cause error) {
	e := journal.Entry{Event: journal.Refused, Detail: text.Shorten(cause.Error(), noteText)}
	if start := req.Start; start != nil {
		e.Command, e.Grants = abridged(start.Command), abridged(start.Grants)
		e.Project, e.Cwd = text.Shorten(start.Project, noteText), text.Shorten(start.Cwd, noteText)
	}
	r.record(req, e)
}

func (r *runner) noteOpened(req *request) {
	detail := string(req.Kind)
	switch {
	case req.Kind == protocol.KindQuery:
		detail = strings.TrimSpace(fmt.Sprintf("%.20s %.20s", req.Query.Op, req.Query.Signal))
	case req.Kind == protocol.KindAttach && (req.Attach.Writer == "" || !req.Caller.Write):
		detail = "view"
	}
	r.record(req, journal.Entry{Event: journal.Opened, Detail: detail})
}

func abridged(words []string) (short []string) {
	for i, word := range words {
		if i == noteWords {
			return append(short, "…")
		}
		short = append(short, text.Shorten(word, noteText))
	}
	return short
}

// record notes a request that starts nothing, within the budget.
func (r *runner) record(req *request, e journal.Entry) {
	r.mu.Lock()
	b, skipped := &r.notes, 0
	if time.Since(b.since) > time.Minute {
		skipped, *b = b.skipped, noteBudget{since: time.Now()}
	}
	b.used++
	within := b.used <= notesPerMinute
	if !within {
		b.skipped++
	}
	r.mu.Unlock()
	if skipped > 0 {
		r.note(journal.Entry{Event: journal.Skipped, Detail: fmt.Sprintf("%d requests that started nothing", skipped)})
	}
	if within {
		r.note(req.stamp(e))
	}
}

func (r *runner) note(e journal.Entry) {
	if err := r.journal.Append(e); err != nil {
		r.log.Warn("cannot write the journal", "error", err)
	}
}
