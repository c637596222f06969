package hub

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/text"
	"github.com/farhand/farhand/relay/auth"
	"github.com/farhand/farhand/relay/store"
)

func errOffline(machine string) error {
	return protocol.Errorf(protocol.CodeOffline, "%s is offline", machine).
		WithHint("on that machine, run farhand-runner start; farhand-runner doctor says what is wrong")
}

func errNoMachine(name string) *protocol.Error {
	return protocol.Errorf(protocol.CodeNotFound, "there is no machine %.70q", name).WithHint("farhand machines lists them")
}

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

// Machines lists the machines that the caller owns or may use; for an admin, all.
func (h *Hub) Machines(ctx context.Context, id *auth.Identity) ([]api.Machine, error) {
	if err := h.index.flush(ctx); err != nil {
		return nil, err
	}
	states, err := h.store.MachineStates(ctx)
	machines := []api.Machine{}
	for _, m := range states {
		if sees(id, m) {
			machines = append(machines, machineView(m))
		}
	}
	return machines, err
}

// Machine is one entry of Machines.
func (h *Hub) Machine(ctx context.Context, id *auth.Identity, name string) (api.Machine, error) {
	m, err := h.machineState(ctx, name)
	if protocol.HasCode(err, protocol.CodeNotFound) || err == nil && !sees(id, m) {
		err = h.suggestMachine(ctx, id, name)
	}
	if err != nil {
		return api.Machine{}, err
	}
	return machineView(m), nil
}

func (h *Hub) machineState(ctx context.Context, name string) (m store.MachineState, err error) {
	if !protocol.ValidName(name) {
		return m, errNoMachine(name)
	}
	if err := h.index.flush(ctx); err != nil {
		return m, err
	}
	if m, err = h.store.MachineState(ctx, name); errors.Is(err, store.ErrNotFound) {
		err = errNoMachine(name)
	}
	return m, err
}

func (h *Hub) suggestMachine(ctx context.Context, id *auth.Identity, typed string) error {
	machines, _ := h.Machines(ctx, id)
	if len(machines) == 0 {
		return errNoMachine(typed).WithHint("enroll one with farhand token create --machine NAME")
	}
	names := make([]string, len(machines))
	for i, m := range machines {
		names[i] = m.Name
	}
	if protocol.ValidName(typed) {
		if nearest := text.Nearest(typed, names); nearest != "" {
			return errNoMachine(typed).WithHint("did you mean %s?", nearest)
		}
	}
	return errNoMachine(typed)
}

func sees(id *auth.Identity, m store.MachineState) bool {
	users := m.Profile.Users
	return id.UseMachine(m.Name) == nil &&
		(m.Owner == id.User || id.Has(auth.Admin) || slices.Contains(users, id.User) || slices.Contains(users, "*"))
}

func machineView(m store.MachineState) api.Machine {
	p := m.Profile
	return api.Machine{
		Name: m.Name, Owner: m.Owner, Online: m.Node != "", LastSeen: m.LastSeen,
		OS: p.OS, Arch: p.Arch, Version: p.Version, Sandbox: p.Sandbox, Problem: p.Problem,
		Projects: list(p.Projects), Grants: list(p.Grants), Standing: p.Standing,
	}
}

// list makes JSON print [] in place of null.
func list(items []string) []string {
	if items == nil {
		return []string{}
	}
	return items
}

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
