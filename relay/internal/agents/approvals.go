package agents

import (
	"context"
	"errors"
	"time"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/relay/internal/auth"
	"github.com/farhand/farhand/relay/internal/store"
)

const (
	maxHistory    = 200
	approvalQuota = 256 << 20 // of one machine in the store
)

func newApproval(session store.Session, kind, id string) store.Approval {
	return store.Approval{Owner: session.Owner, Approval: api.Approval{
		ID: id, Kind: kind, State: api.ApprovalPending,
		Session: session.ID, SessionName: session.Name, Machine: session.Machine, User: session.User,
		RequestedAt: time.Now().UTC().Truncate(time.Millisecond),
	}}
}

// answerable gives each the approvals that f picks and the caller may answer, until it returns false.
func (s *Service) answerable(ctx context.Context, id *auth.Identity, f store.ApprovalFilter, each func(store.Approval) bool) (err error) {
	f.User = id.User
	if f.Shared, err = s.auth.SharedSessions(ctx, id); err != nil {
		return err
	}
	for a, err := range s.store.Approvals(ctx, f) {
		if err != nil {
			return err
		}
		if refusal, err := s.auth.MayAnswer(ctx, id, a); err != nil || refusal == nil && !each(a) {
			return err
		}
	}
	return nil
}

// Approvals gives each, oldest first, what the caller may answer: in one session
// if that is named, and with all, the latest settled ones too.
func (s *Service) Approvals(ctx context.Context, id *auth.Identity, session string, all bool, each func(api.Approval) bool) error {
	filter := store.ApprovalFilter{}
	if session != "" {
		found, err := s.hub.Find(ctx, id, session, auth.View)
		if err != nil {
			return err
		}
		filter.Session = found.ID
	}
	if all {
		filter.Settled = maxHistory
	}
	return s.answerable(ctx, id, filter, func(a store.Approval) bool {
		return !all && a.State != api.ApprovalPending || each(a.Approval)
	})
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
		return a, auth.NoApproval(ref)
	}
	if a, err = s.store.Approval(ctx, ref); errors.Is(err, store.ErrNotFound) {
		return s.findByPrefix(ctx, id, ref)
	} else if err != nil {
		return a, err
	}
	refusal, err := s.auth.MayAnswer(ctx, id, a)
	if refusal != nil {
		err = refusal
	}
	return a, err
}

func (s *Service) findByPrefix(ctx context.Context, id *auth.Identity, prefix string) (match store.Approval, err error) {
	matches := 0
	err = s.answerable(ctx, id, store.ApprovalFilter{Prefix: prefix, Settled: maxHistory}, func(a store.Approval) bool {
		match, matches = a, matches+1
		return true
	})
	switch {
	case err != nil:
	case matches == 0:
		err = auth.NoApproval(prefix)
	case matches > 1:
		err = protocol.Errorf(protocol.CodeConflict, "%q fits %d approvals", prefix, matches).WithHint("give more of the id")
	}
	return match, err
}
