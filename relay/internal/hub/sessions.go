package hub

import (
	"context"
	"errors"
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

// Sessions gives each the sessions that the caller may see, of those that f's
// last three fields pick, oldest first, until it returns false.
func (h *Hub) Sessions(ctx context.Context, id *auth.Identity, f store.SessionFilter, each func(Found) bool) (err error) {
	if err := h.index.flush(ctx); err != nil {
		return err
	}
	f.User = id.User
	if f.Shared, err = h.auth.SharedSessions(ctx, id); err != nil {
		return err
	}
	for s, err := range h.store.Sessions(ctx, f) {
		if err != nil {
			return err
		}
		access, err := h.auth.SessionAccess(ctx, id, auth.SessionOf(s))
		if err != nil || access > auth.None && !each(Found{s, access}) {
			return err
		}
	}
	return nil
}

// Find resolves an id, a name or a unique prefix of an id to a session in which
// the caller has the access that is needed.
func (h *Hub) Find(ctx context.Context, id *auth.Identity, ref string, need auth.Access) (Found, error) {
	if !protocol.ValidName(ref) {
		return Found{}, errNoSession(ref)
	}
	var best Found
	var ids []string
	bestFit := -1
	err := h.Sessions(ctx, id, store.SessionFilter{Ref: ref, Ended: true}, func(s Found) bool {
		switch fit := s.fit(ref, id.User); {
		case fit > bestFit, fit == bestFit && s.Name == ref && s.State.Ended(): // of those, the latest
			best, bestFit, ids = s, fit, []string{s.ID}
		case fit == bestFit:
			ids = append(ids, s.ID)
		}
		return true
	})
	switch {
	case err != nil:
		return Found{}, err
	case len(ids) == 0:
		return Found{}, errNoSession(ref)
	case len(ids) == 1:
		return best, require(best.Access, need, best.ID)
	}
	choices := ids[:min(len(ids), 8)]
	ambiguous := protocol.Errorf(protocol.CodeConflict, "%q fits %d sessions", ref, len(ids)).
		WithHint("name one by its id: %s", strings.Join(choices, ", "))
	ambiguous.Choices = choices
	return Found{}, ambiguous
}

// fit ranks an id above a name above a prefix. Of sessions with one name the
// user's own come first, then those that run.
func (s Found) fit(ref, user string) int {
	switch own, runs := s.User == user, !s.State.Ended(); {
	case s.ID == ref:
		return 5
	case s.Name != ref:
		return 0
	case own && runs:
		return 4
	case own:
		return 3
	case runs:
		return 2
	}
	return 1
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
