package hub

import (
	"context"
	"errors"
	"slices"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/relay/internal/auth"
	"github.com/farhand/farhand/relay/internal/store"
)

// ApprovalFinder returns an approval, or a not-found error if it is not the caller's to see.
type ApprovalFinder func(ctx context.Context, id *auth.Identity, approval string) (api.Approval, error)

// Stream sends the caller events about what they may see, until ctx ends, they
// are revoked or the hub drains.
func (h *Hub) Stream(ctx context.Context, id *auth.Identity, approvals ApprovalFinder, send func(api.Event) error) error {
	release, err := h.admit(id.User)
	if err != nil {
		return err
	}
	defer release()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer h.auth.Watch(id, cancel)()
	defer context.AfterFunc(h.life, func() { cancel(errDraining) })()

	s := h.subscribe(func(change) bool { return true })
	defer s.close()
	for {
		select {
		case <-s.ready:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		changes := s.take()
		shared, err := h.auth.SharedSessions(ctx, id)
		if err != nil {
			return err
		}
		for _, c := range changes {
			if c.user != "" && c.user != id.User && c.owner != id.User && !slices.Contains(shared, c.id) {
				continue
			}
			e, visible, err := h.event(ctx, id, c, approvals)
			if errors.Is(err, store.ErrNotFound) || protocol.HasCode(err, protocol.CodeNotFound) || protocol.HasCode(err, protocol.CodeForbidden) {
				continue
			}
			if err == nil && visible {
				err = send(e)
			}
			if err != nil {
				return err
			}
		}
	}
}

func (h *Hub) event(ctx context.Context, id *auth.Identity, c change, approvals ApprovalFinder) (e api.Event, visible bool, err error) {
	e = api.Event{Type: c.kind, ID: c.id}
	switch c.kind {
	case api.EventSync:
		return e, true, nil
	case api.EventProposal:
		return e, id.Has(auth.Admin), nil
	case api.EventMachine:
		m, err := h.store.MachineState(ctx, c.id)
		e.Machine = new(machineView(m))
		return e, id.Sees(m), err
	case api.EventApproval:
		a, err := approvals(ctx, id, c.id)
		e.Approval = &a
		return e, true, err
	case api.EventSession, api.EventSessionRemoved:
		access, err := h.auth.SessionAccess(ctx, id, auth.Session{ID: c.id, User: c.user, Machine: c.machine, Owner: c.owner})
		if err != nil || access == auth.None || c.kind == api.EventSessionRemoved {
			return e, access > auth.None, err
		}
		s, err := h.store.Session(ctx, c.id)
		e.Session = new(Found{s, access}.View())
		return e, s.Machine == c.machine && s.User == c.user, err
	}
	return e, false, nil
}
