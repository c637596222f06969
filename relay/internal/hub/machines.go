package hub

import (
	"context"
	"errors"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/text"
	"github.com/farhand/farhand/relay/internal/auth"
	"github.com/farhand/farhand/relay/internal/store"
)

const maxSuggestions = 1000 // names that a mistyped one is compared with

func errOffline(machine string) error {
	return protocol.Errorf(protocol.CodeOffline, "%s is offline", machine).
		WithHint("on that machine, run farhand-runner start; farhand-runner doctor says what is wrong")
}

func errNoMachine(name string) *protocol.Error {
	return protocol.Errorf(protocol.CodeNotFound, "there is no machine %.70q", name).WithHint("farhand machines lists them")
}

// Machines gives each the machines that the caller sees whose names come after
// one, by name, until it returns false.
func (h *Hub) Machines(ctx context.Context, id *auth.Identity, after string, each func(api.Machine) bool) error {
	if err := h.index.flush(ctx); err != nil {
		return err
	}
	for m, err := range h.store.MachineStates(ctx, after) {
		if err != nil || id.Sees(m) && !each(machineView(m)) {
			return err
		}
	}
	return nil
}

// Machine is one entry of Machines.
func (h *Hub) Machine(ctx context.Context, id *auth.Identity, name string) (api.Machine, error) {
	m, err := h.machineState(ctx, name)
	if protocol.HasCode(err, protocol.CodeNotFound) || err == nil && !id.Sees(m) {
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
	var names []string
	if id.Has(auth.Operate) {
		_ = h.Machines(ctx, id, "", func(m api.Machine) bool {
			names = append(names, m.Name)
			return len(names) < maxSuggestions
		})
	}
	if len(names) == 0 {
		return errNoMachine(typed).WithHint("enroll one with farhand token create --machine NAME")
	}
	if protocol.ValidName(typed) {
		if nearest := text.Nearest(typed, names); nearest != "" {
			return errNoMachine(typed).WithHint("did you mean %s?", nearest)
		}
	}
	return errNoMachine(typed)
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
