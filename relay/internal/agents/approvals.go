package agents

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/agent"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/relay/internal/auth"
	"github.com/farhand/farhand/relay/internal/store"
)

const (
	maxHistory = 200
	maxReason  = 4000
)

// approvalID is the same on every node and each time that a request is read.
func approvalID(session store.Session, request string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", session.Machine, session.ID, request))
	return strings.ToLower(base32.StdEncoding.EncodeToString(sum[:10]))
}

func newApproval(session store.Session, kind, id string) store.Approval {
	return store.Approval{Owner: session.Owner, Approval: api.Approval{
		ID: id, Kind: kind, State: api.ApprovalPending,
		Session: session.ID, SessionName: session.Name, Machine: session.Machine, User: session.User,
		RequestedAt: time.Now().UTC().Truncate(time.Millisecond),
	}}
}

func errNoApproval(ref string) error {
	return protocol.Errorf(protocol.CodeNotFound, "there is no approval %.70q for you to answer", ref).WithHint("farhand approvals lists them")
}

func (s *Service) access(ctx context.Context, id *auth.Identity, a store.Approval) (auth.Access, error) {
	return s.auth.SessionAccess(ctx, id, auth.Session{ID: a.Session, User: a.User, Machine: a.Machine, Owner: a.Owner})
}

// mayAnswer follows the session's rights for a tool, and the machine's policy for a grant.
func (s *Service) mayAnswer(ctx context.Context, id *auth.Identity, a store.Approval) (bool, error) {
	if a.Kind == api.ApprovalGrant {
		return id.UseMachine(a.Machine) == nil && slices.Contains(a.Approvers, id.User), nil
	}
	access, err := s.access(ctx, id, a)
	return access >= auth.Approve, err
}

func (s *Service) candidates(ctx context.Context, id *auth.Identity, f store.ApprovalFilter) (_ []store.Approval, err error) {
	f.User = id.User
	if f.Shared, err = s.auth.SharedSessions(ctx, id); err != nil {
		return nil, err
	}
	return s.store.Approvals(ctx, f)
}

// Approvals lists, oldest first, what the caller may answer: in one session if
// that is named, and with all, the latest settled ones too.
func (s *Service) Approvals(ctx context.Context, id *auth.Identity, session string, all bool) ([]api.Approval, error) {
	filter := store.ApprovalFilter{}
	if session != "" {
		found, err := s.hub.Find(ctx, id, session, auth.View)
		if err != nil {
			return nil, err
		}
		filter.Session = found.ID
	}
	if all {
		filter.Settled = maxHistory
	}
	candidates, err := s.candidates(ctx, id, filter)
	if err != nil {
		return nil, err
	}
	approvals := []api.Approval{}
	for _, a := range slices.Backward(candidates) {
		may, err := s.mayAnswer(ctx, id, a)
		if err != nil {
			return nil, err
		}
		if may && (all || a.State == api.ApprovalPending) {
			approvals = append(approvals, a.Approval)
		}
	}
	return approvals, nil
}

// Approval finds one that the caller may answer, or could have, by its id or a unique prefix.
func (s *Service) Approval(ctx context.Context, id *auth.Identity, ref string) (api.Approval, error) {
	a, err := s.find(ctx, id, ref)
	if err != nil {
		return api.Approval{}, err
	}
	return a.Approval, nil
}

func (s *Service) find(ctx context.Context, id *auth.Identity, ref string) (a store.Approval, err error) {
	if !protocol.ValidName(ref) {
		return a, errNoApproval(ref)
	}
	var candidates []store.Approval
	if a, err = s.store.Approval(ctx, ref); err == nil {
		candidates = append(candidates, a)
	} else if errors.Is(err, store.ErrNotFound) {
		candidates, err = s.candidates(ctx, id, store.ApprovalFilter{Prefix: ref, Settled: maxHistory})
	}
	if err != nil {
		return a, err
	}
	var matches []store.Approval
	for _, candidate := range candidates {
		if may, err := s.mayAnswer(ctx, id, candidate); err != nil {
			return a, err
		} else if may {
			matches = append(matches, candidate)
		}
	}
	switch {
	case len(matches) == 1:
		return matches[0], nil
	case len(matches) > 1:
		return a, protocol.Errorf(protocol.CodeConflict, "%q fits %d approvals", ref, len(matches)).WithHint("give more of the id")
	case a.ID == "":
		return a, errNoApproval(ref)
	}
	return a, s.refuseAnswer(ctx, id, a)
}

// refuseAnswer says why the caller may not answer, if they may know that the approval exists.
func (s *Service) refuseAnswer(ctx context.Context, id *auth.Identity, a store.Approval) error {
	switch access, err := s.access(ctx, id, a); {
	case err != nil:
		return err
	case access == auth.None:
		return errNoApproval(a.ID)
	case a.Kind == api.ApprovalGrant:
		return protocol.Errorf(protocol.CodeForbidden, "the policy of %s lets only %s approve this", a.Machine, strings.Join(a.Approvers, " or "))
	}
	return protocol.Errorf(protocol.CodeForbidden, "you may view session %s, but not answer for it", a.Session).WithHint("ask whoever opened it")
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

// decideTool stores the decision and its line for the agent together, or neither.
func (s *Service) decideTool(ctx context.Context, a store.Approval, v store.Verdict, in agent.Input) (won bool, err error) {
	in.ID = "decision:" + a.ID // whatever ids the clients chose, none is taken for a repeat of a prompt
	session := store.Session{Session: protocol.Session{ID: a.Session, User: a.User}, Machine: a.Machine}
	err = s.changeInput(ctx, session, func(tx *store.Tx) error {
		if won, err = tx.DecideApproval(ctx, a.ID, v); err != nil || !won {
			return err
		}
		_, err := tx.AddAgentInput(ctx, a.Session, stored(in), maxWaitingInput)
		return err
	})
	return won && err == nil, err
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
