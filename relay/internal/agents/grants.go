package agents

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/text"
	"github.com/farhand/farhand/relay/internal/hub"
	"github.com/farhand/farhand/relay/internal/store"
)

const (
	maxApprovers = 256
	maxWaiting   = 256 // of one machine in the inbox; later ones get there as these leave
)

// reviewGrants makes the inbox agree with which of a machine's sessions wait for a grant.
func (s *Service) reviewGrants(ctx context.Context, machine string) error {
	open, err := s.store.OpenGrantApprovals(ctx, machine)
	if err != nil {
		return err
	}
	waiting, err := s.store.WaitingSessions(ctx, machine, maxWaiting)
	if err != nil {
		return err
	}
	for _, session := range waiting {
		if session.Approval == nil {
			continue
		}
		at := slices.IndexFunc(open, func(a store.Approval) bool { return describes(a, session) })
		if at >= 0 {
			open = slices.Delete(open, at, at+1)
		} else if err := s.askGrant(ctx, session); err != nil {
			return err
		}
	}
	for _, a := range open {
		if err := s.endGrant(ctx, a); err != nil {
			return err
		}
	}
	return nil
}

func grantInput(s store.Session) json.RawMessage {
	input, _ := store.PlainJSON(api.GrantInput{Grants: s.Approval.Grants, Command: s.Command, Project: s.Project, Cwd: s.Cwd, Env: s.Approval.Env})
	return input
}

// describes reports whether a is what a session waits for. Clients pick ids, so
// one that was removed may come back with another command.
func describes(a store.Approval, s store.Session) bool {
	return a.Session == s.ID && a.Machine == s.Machine && a.User == s.User && s.Approval != nil && bytes.Equal(a.Input, grantInput(s))
}

func (s *Service) askGrant(ctx context.Context, session store.Session) error {
	asked := session.Approval
	a := newApproval(session, api.ApprovalGrant, session.ID)
	a.Approvers = slices.DeleteFunc(asked.Approvers[:min(len(asked.Approvers), maxApprovers)], func(user string) bool { return !protocol.ValidName(user) })
	a.Tool, a.ExpiresAt = "grant "+strings.Join(asked.Grants, ", "), hub.Time(asked.ExpiresAt)
	a.Input = grantInput(session)
	for _, name := range slices.Sorted(maps.Keys(asked.Env)) {
		a.Summary += fmt.Sprintf("%s=%s ", text.Command(name), text.Command(asked.Env[name]))
	}
	a.Summary += text.Command(session.Command...)

	err := s.store.Tx(ctx, func(tx *store.Tx) error {
		if added, err := tx.AddApproval(ctx, a, approvalQuota); err != nil || !added {
			return err
		}
		return s.OnApproval(ctx, tx, a.Approval, a.Approvers)
	})
	if err == nil {
		s.hub.Announce(api.Event{Type: api.EventApproval, ID: a.ID})
	}
	return err
}

// endGrant records that a session no longer waits. If a person's answer is the
// cause, decideGrant then adds whose.
func (s *Service) endGrant(ctx context.Context, a store.Approval) error {
	session, err := s.hub.Session(ctx, a.Session)
	state := api.ApprovalWithdrawn
	switch {
	case err != nil && !protocol.HasCode(err, protocol.CodeNotFound):
		return err
	case session.State == protocol.Running:
		state = api.ApprovalAllowed
	case !a.ExpiresAt.IsZero() && time.Now().After(a.ExpiresAt):
		state = api.ApprovalExpired
	}
	err = s.store.Tx(ctx, func(tx *store.Tx) error {
		_, err := tx.EndApproval(ctx, a.ID, state, "")
		return err
	})
	if err == nil {
		s.hub.Announce(api.Event{Type: api.EventApproval, ID: a.ID})
	}
	return err
}

// decideGrant leaves it to the machine to pick the first answer, so it needs the machine online.
func (s *Service) decideGrant(ctx context.Context, a store.Approval, v store.Verdict) (won bool, err error) {
	if v.Decision == api.AllowAlways {
		return false, protocol.Errorf(protocol.CodeInvalid, "a grant is approved for one run at a time").
			WithHint(`leave out --always; the machine's owner can set the grant's when to "request"`)
	}
	// What the machine has been told must be recorded, even if the caller hangs up.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*machineWait)
	defer cancel()
	if session, err := s.hub.Session(ctx, a.Session); err != nil || !describes(a, session) {
		return false, err
	}
	_, err = s.query(ctx, a.Machine, protocol.Open{
		Session: a.Session, Caller: protocol.Caller{User: v.By, Owner: v.By == a.Owner, Write: true},
		Query: &protocol.Query{Op: protocol.OpDecide, Approve: v.Decision == api.Allow, Reason: v.Reason},
	})
	if protocol.HasCode(err, protocol.CodeConflict) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	return true, s.store.RecordVerdict(ctx, a.ID, v)
}
