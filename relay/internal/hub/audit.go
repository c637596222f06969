package hub

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/text"
	"github.com/farhand/farhand/relay/internal/auth"
)

// describe says for the audit log what an Open asks for.
func describe(id *auth.Identity, machine string, open *protocol.Open) *api.AuditEvent {
	action, detail := string(open.Kind), ""
	switch {
	case open.Start != nil:
		action, detail = "run", DescribeStart(open.Start)
	case open.Kind == protocol.KindQuery:
		action, detail = string(open.Query.Op), open.Query.Signal
	case open.Kind == protocol.KindCopy && open.Copy != nil:
		direction := map[bool]string{true: "to", false: "from"}[open.Copy.Upload]
		detail = direction + " " + text.Command(path.Join(open.Copy.Project, open.Copy.Path, open.Copy.Name))
	case open.Kind == protocol.KindForward && open.Forward != nil:
		detail = fmt.Sprint("port ", open.Forward.Port)
	case open.Kind == protocol.KindAttach && open.Attach.Writer == "":
		detail = "view"
	case open.Kind == protocol.KindAttach:
		detail = "write"
	}
	event := id.Event(action, machine, open.Session, detail)
	return &event
}

// DescribeStart words a start for the audit log. It leaves out the values of
// variables, which may be secrets.
func DescribeStart(s *protocol.Start) string {
	var words []string
	flag := func(name string, values ...string) {
		for _, value := range values {
			if value != "" {
				words = append(words, name, value)
			}
		}
	}
	flag("--project", s.Project)
	flag("--cwd", s.Cwd)
	flag("--grant", s.Grants...)
	flag("-e", slices.Sorted(maps.Keys(s.Env))...)
	if s.ReadOnly {
		words = append(words, "--read-only")
	}
	switch {
	case len(s.Command) == 0:
		return strings.TrimSpace(text.Command(words...) + " (shell)")
	case len(words) > 0:
		words = append(words, "--")
	}
	return text.Command(append(words, s.Command...)...)
}

// recordLocked writes a channel's audit event, once.
func (m *machine) recordLocked(ch *channel, failure *protocol.Error) {
	if ch.event == nil {
		return
	}
	event := *ch.event
	ch.event = nil
	if failure != nil {
		if failure.Temporary() {
			return
		}
		event.Refused = true
		event.Detail = strings.TrimPrefix(text.Shorten(event.Detail, 2048)+": "+failure.Message, ": ")
	}
	m.hub.audit.Record(event)
}

func (c *client) auditSignal(ch *channel, f protocol.Frame) {
	var signal protocol.Signal
	if c.id != nil && f.Decode(&signal) == nil {
		c.machine.hub.audit.Record(c.id.Event("signal", c.machine.name, ch.session, signal.Name))
	}
}
