package hub

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/relay/internal/auth"
	"github.com/farhand/farhand/relay/internal/store"
)

func errNoSession(ref string) error {
	return protocol.Errorf(protocol.CodeNotFound, "there is no session %.70q", ref).WithHint("farhand ls --all lists them")
}

// require refuses too little access. With none at all, a session does not exist.
func require(access, need auth.Access, session string) error {
	switch {
	case access >= need:
		return nil
	case access == auth.None:
		return errNoSession(session)
	}
	return protocol.Errorf(protocol.CodeForbidden, "you have %s access to session %s, and this needs %s", accessNames[access], session, accessNames[need]).
		WithHint("ask whoever opened it")
}

var accessNames = map[auth.Access]string{auth.View: "view", auth.Approve: "approve", auth.Write: "write", auth.Own: "own"}

// Session returns a session by its id, whoever asks.
func (h *Hub) Session(ctx context.Context, id string) (s store.Session, err error) {
	if err := h.index.flush(ctx); err != nil {
		return s, err
	}
	if s, err = h.store.Session(ctx, id); errors.Is(err, store.ErrNotFound) {
		err = errNoSession(id)
	}
	return s, err
}

// Found is a session, with what the caller may do in it.
type Found struct {
	store.Session
	Access auth.Access
}

// Sessions lists the sessions that the caller may see, of those that f's last three fields pick.
func (h *Hub) Sessions(ctx context.Context, id *auth.Identity, f store.SessionFilter) (found []Found, err error) {
	if err := h.index.flush(ctx); err != nil {
		return nil, err
	}
	f.User = id.User
	if f.Shared, err = h.auth.SharedSessions(ctx, id); err != nil {
		return nil, err
	}
	sessions, err := h.store.Sessions(ctx, f)
	if err != nil {
		return nil, err
	}
	for _, s := range sessions {
		access, err := h.auth.SessionAccess(ctx, id, auth.Session{ID: s.ID, User: s.User, Machine: s.Machine, Owner: s.Owner})
		if err != nil {
			return nil, err
		}
		if access > auth.None {
			found = append(found, Found{s, access})
		}
	}
	return found, nil
}

// Find resolves an id, a name or a unique prefix of an id to a session in which
// the caller has the access that is needed.
func (h *Hub) Find(ctx context.Context, id *auth.Identity, ref string, need auth.Access) (Found, error) {
	if !protocol.ValidName(ref) {
		return Found{}, errNoSession(ref)
	}
	matches, err := h.Sessions(ctx, id, store.SessionFilter{Ref: ref, Ended: true})
	if err != nil {
		return Found{}, err
	}
	s, err := choose(matches, ref, id.User)
	if err != nil {
		return Found{}, err
	}
	return s, require(s.Access, need, s.ID)
}

// choose takes an id before a name before a prefix. Of sessions with one name
// the caller's own come first, then those that run, then the latest.
func choose(matches []Found, ref, user string) (Found, error) {
	prefer := func(wanted func(Found) bool) bool {
		some := slices.ContainsFunc(matches, wanted)
		if some {
			matches = slices.DeleteFunc(matches, func(s Found) bool { return !wanted(s) })
		}
		return some
	}
	if !prefer(func(s Found) bool { return s.ID == ref }) && prefer(func(s Found) bool { return s.Name == ref }) {
		prefer(func(s Found) bool { return s.User == user })
		if !prefer(func(s Found) bool { return !s.State.Ended() }) {
			matches = matches[len(matches)-1:]
		}
	}
	switch len(matches) {
	case 0:
		return Found{}, errNoSession(ref)
	case 1:
		return matches[0], nil
	}
	var ids []string
	for _, s := range matches[:min(len(matches), 8)] {
		ids = append(ids, s.ID)
	}
	ambiguous := protocol.Errorf(protocol.CodeConflict, "%q fits %d sessions", ref, len(matches)).
		WithHint("name one by its id: %s", strings.Join(ids, ", "))
	ambiguous.Choices = ids
	return Found{}, ambiguous
}

// View is the session as the API shows it.
func (s Found) View() api.Session {
	view := api.Session{
		ID: s.ID, Name: s.Name, Machine: s.Machine, Command: list(s.Command), Project: s.Project, Cwd: s.Cwd,
		Mode: s.Mode, Grants: list(s.Grants), State: s.State, User: s.User, Access: accessNames[s.Access],
		Agent: s.Agent, Title: s.Title, StartedAt: Time(s.StartedAt), EndedAt: Time(s.EndedAt),
	}
	if s.State == protocol.Running {
		view.Activity = s.Activity
	}
	if s.Exit != nil {
		view.ExitCode, view.Signal, view.Error = new(s.Exit.Status()), s.Exit.Signal, s.Exit.Error
	}
	return view
}

// Time reads a machine's Unix milliseconds. A year that JSON cannot hold gives
// the zero time, or one such session would break every listing that has it.
func Time(ms int64) time.Time {
	if t := time.UnixMilli(ms).UTC(); ms > 0 && ms < 1<<47 {
		return t
	}
	return time.Time{}
}

// ended is s as its Exit leaves it.
func ended(s protocol.Session, exit protocol.Exit) *protocol.Session {
	s.State, s.Exit, s.Approval = protocol.Exited, &exit, nil
	if exit.Error != nil && exit.Error.Code == protocol.CodeLost {
		s.State = protocol.Lost
	}
	if s.EndedAt == 0 {
		s.EndedAt = time.Now().UnixMilli()
	}
	return &s
}

// presumeLost is the end of a session that its machine no longer lists.
func presumeLost(s store.Session) store.Session {
	s.Session = *ended(s.Session, protocol.Exit{
		Code: protocol.StatusFailed, Error: protocol.Errorf(protocol.CodeLost, "%s no longer knows this session", s.Machine),
	})
	s.Presumed = true
	return s
}
