package agents

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/agent"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/relay/internal/auth"
	"github.com/farhand/farhand/relay/internal/store"
)

const maxReason = 4000

// Decide answers an approval. The first answer wins, and any other is told whose that was.
func (s *Service) Decide(ctx context.Context, id *auth.Identity, ref string, d api.Decision) (api.Approval, error) {
	a, err := s.find(ctx, id, ref)
	if err != nil {
		return api.Approval{}, err
	}
	if len(d.Reason) > maxReason || strings.ContainsRune(d.Reason, 0) {
		return api.Approval{}, protocol.Errorf(protocol.CodeInvalid, "a reason is text of at most %d bytes", maxReason)
	}
	in, err := stamp(id, agent.Input{
		Type: agent.TypeDecision, ID: d.ID, RequestID: cmp.Or(a.RequestID, a.ID),
		Decision: agent.Decision(d.Decision), Reason: d.Reason, Answers: d.Answers,
	})
	if err != nil {
		return api.Approval{}, err
	}
	verdict := store.Verdict{ID: in.ID, Decision: d.Decision, By: id.User, Reason: d.Reason}
	won := false
	switch {
	case a.State != api.ApprovalPending:
	case a.Kind == api.ApprovalGrant:
		won, err = s.decideGrant(ctx, a, verdict)
	default:
		won, err = s.decideTool(ctx, a, verdict, in)
	}
	if won {
		s.hub.Announce(api.Event{Type: api.EventApproval, ID: a.ID})
		action := map[bool]string{false: "approve", true: "deny"}[d.Decision == api.Deny]
		s.audit.Record(id.Event(action, a.Machine, a.Session, fmt.Sprintf("%s approval %s: %s %s", d.Decision, a.ID, a.Tool, a.Input)))
	}
	if err != nil {
		return api.Approval{}, err
	}

	ours := func(a store.Approval) bool { return a.DecisionID == verdict.ID && a.DecidedBy == verdict.By }
	a, err = s.await(ctx, a.Machine, a.ID, func(a store.Approval) bool {
		if ours(a) {
			return a.Confirmed
		}
		// A grant that another has just allowed gets their name a moment later.
		return a.State != api.ApprovalPending && (a.Kind == api.ApprovalTool || a.State != api.ApprovalAllowed || a.DecidedBy != "")
	})
	if err == nil && !ours(a) {
		return api.Approval{}, errSettled(a)
	}
	return a.Approval, err
}

// DecideRequest is Decide for a client that has read the agent's event, perhaps before the relay has.
func (s *Service) DecideRequest(ctx context.Context, id *auth.Identity, ref, request string, d api.Decision) (api.Approval, error) {
	session, err := s.findAgent(ctx, id, ref, auth.Approve)
	if err != nil {
		return api.Approval{}, err
	}
	approval := approvalID(session.Session, request)
	if unread, _ := s.store.SessionUnread(ctx, session.ID); unread {
		if _, err := s.await(ctx, session.Machine, approval, func(store.Approval) bool { return true }); err != nil {
			return api.Approval{}, err
		}
	}
	return s.Decide(ctx, id, approval, d)
}

// await gives a machine that is online some time to bring an approval to a
// state, and returns it as it then is: empty if there is none.
func (s *Service) await(ctx context.Context, machine, id string, reached func(store.Approval) bool) (a store.Approval, err error) {
	wait, cancel := context.WithTimeout(ctx, machineWait)
	defer cancel()
	err = s.hub.Await(wait, []string{id, machine}, func() (bool, error) {
		latest, err := s.store.Approval(ctx, id)
		if err == nil {
			a = latest
		} else if !errors.Is(err, store.ErrNotFound) {
			return false, err
		}
		return err == nil && reached(a) || !s.hub.Online(ctx, machine), nil
	})
	if wait.Err() != nil && ctx.Err() == nil {
		err = nil
	}
	return a, err
}

func errSettled(a store.Approval) error {
	conflict := func(format string, args ...any) *protocol.Error {
		return protocol.Errorf(protocol.CodeConflict, "approval %s %s", a.ID, fmt.Sprintf(format, args...))
	}
	switch {
	case a.DecidedBy != "":
		return conflict("was already %s by %s", a.State, a.DecidedBy)
	case a.State == api.ApprovalExpired:
		return conflict("has expired")
	case a.State == api.ApprovalWithdrawn:
		return conflict("was withdrawn: its turn or session has ended")
	}
	return conflict("has already been settled")
}
