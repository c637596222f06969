package proposals

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/agent"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/link"
	"github.com/farhand/farhand/relay/internal/agents"
	"github.com/farhand/farhand/relay/internal/auth"
	"github.com/farhand/farhand/relay/internal/store"
	"github.com/farhand/farhand/relay/internal/wake"
)

const (
	plannerTime   = 10 * time.Minute
	plannerOutput = 1 << 20
	// sweepEvery bounds how late an expiry is recorded, or a lost notice made good.
	sweepEvery = 30 * time.Second
)

// errMovedOn says that a proposal no longer wants the session in hand.
var errMovedOn = errors.New("the proposal has moved on")

// Run plans and carries out proposals until ctx ends, each in its own goroutine.
//
// Every node follows every proposal. That needs no election: a session's id is
// stored before it starts, a start with a known id starts nothing, and only the
// first node to record an outcome succeeds.
func (s *Service) Run(ctx context.Context) {
	changed := wake.New()
	defer s.Store.Subscribe(topic, func(string) { changed.Send() })()
	sweep := time.NewTicker(sweepEvery)
	defer sweep.Stop()
	var workers sync.WaitGroup
	defer workers.Wait()

	following := map[string]context.CancelCauseFunc{} // by session
	for {
		wanted, err := s.sweep(ctx)
		if err != nil && ctx.Err() == nil {
			s.Log.Warn("cannot look for proposals; will retry", "error", err)
		}
		for session, stop := range following {
			if _, still := wanted[session]; !still && err == nil {
				stop(errMovedOn)
				delete(following, session)
			}
		}
		for session, p := range wanted {
			if following[session] == nil {
				ctx, stop := context.WithCancelCause(ctx)
				following[session] = stop
				workers.Go(func() { s.follow(ctx, p) })
			}
		}
		select {
		case <-changed:
		case <-sweep.C:
		case <-ctx.Done():
			return
		}
	}
}

// sweep records expiries, and returns the proposals that need an agent, by session.
func (s *Service) sweep(ctx context.Context) (map[string]store.Proposal, error) {
	open, err := s.Store.ProposalsToTend(ctx, s.now())
	if err != nil {
		return nil, err
	}
	wanted := map[string]store.Proposal{}
	for _, p := range open {
		if s.state(p) != api.ProposalExpired {
			wanted[p.Session] = p
			continue
		}
		_, err := s.update(ctx, p.ID, func(p *store.Proposal) error {
			p.State = s.state(*p)
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return wanted, nil
}

// follow sees p's present session through, whatever fails on the way.
func (s *Service) follow(ctx context.Context, p store.Proposal) {
	var backoff link.Backoff
	err := s.attempt(ctx, p)
	for err != nil && !errors.Is(err, errMovedOn) && backoff.Wait(ctx) == nil {
		s.Log.Debug("retrying a proposal's agent", "proposal", p.ID, "error", err)
		err = s.attempt(ctx, p)
	}
	if errors.Is(err, errMovedOn) || err != nil && errors.Is(context.Cause(ctx), errMovedOn) {
		// It was rejected or has expired, and its agent may be running.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), sweepEvery)
		defer cancel()
		if err := s.Agents.Stop(ctx, p.Session); err != nil && !protocol.HasCode(err, protocol.CodeNotFound) {
			s.Log.Warn("cannot stop a proposal's agent", "proposal", p.ID, "session", p.Session, "error", err)
		}
	}
}

func (s *Service) attempt(ctx context.Context, was store.Proposal) error {
	// unchanged is true of the proposal for as long as it waits for this session.
	unchanged := func(p store.Proposal) bool { return p.Session == was.Session && s.state(p) == was.State }
	outcome, err := s.runAgent(ctx, was, unchanged)
	if refusal, ok := errors.AsType[*protocol.Error](err); ok && !refusal.Temporary() && ctx.Err() == nil {
		outcome, err = agents.Outcome{Error: refusal.Message}, nil
		if refusal.Hint != "" {
			outcome.Error += "\n" + refusal.Hint
		}
	}
	if err != nil {
		return err
	}
	// Storing the outcome is what ends ctx, which must not make a stored one look lost.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), sweepEvery)
	defer cancel()
	p, err := s.update(ctx, was.ID, func(p *store.Proposal) error {
		switch {
		case !unchanged(*p):
			return errMovedOn
		case outcome.OK && p.Approved:
			p.State = api.ProposalDone
		case outcome.OK:
			p.State = readAnswer(outcome.Text, newest(*p))
		case p.Approved:
			p.State, p.Failure = api.ProposalFailed, reasonText(outcome.Error)
		default:
			p.State, newest(*p).Reason = api.ProposalFailed, reasonText(outcome.Error)
		}
		return nil
	})
	if err == nil {
		s.Audit.Record(api.AuditEvent{User: actor(p), Action: "proposal." + string(p.State), Machine: p.Machine, Session: p.Session, Detail: p.ID})
	}
	return err
}

// runAgent starts the session if that has yet to be done, and waits for its end.
func (s *Service) runAgent(ctx context.Context, p store.Proposal, unchanged func(store.Proposal) bool) (outcome agents.Outcome, err error) {
	if err := s.AwaitOnline(ctx, p.Machine); err != nil {
		return outcome, err
	}
	// The wait may have been days.
	if p, err = s.Store.Proposal(ctx, p.ID); err != nil {
		return outcome, err
	}
	if !unchanged(p) {
		return outcome, errMovedOn
	}
	if !p.Started {
		session, err := s.start(ctx, p)
		if err != nil {
			return outcome, err
		}
		if _, err := s.update(ctx, p.ID, func(p *store.Proposal) error {
			if !unchanged(*p) {
				return errMovedOn
			}
			p.Started = true
			if p.Project == "" {
				p.Project = session.Project // the work must run where the plan was made
			}
			return nil
		}); err != nil {
			return outcome, err
		}
	}
	if p.Approved {
		return s.Agents.Outcome(ctx, p.Session, 0)
	}
	return s.Agents.Outcome(ctx, p.Session, plannerOutput)
}

// actor is the user in whose name p's present session runs.
func actor(p store.Proposal) string {
	if p.Approved {
		return p.DecidedBy
	}
	return p.Sponsor
}

func (s *Service) start(ctx context.Context, p store.Proposal) (api.Session, error) {
	id, err := s.Auth.ActAs(ctx, actor(p))
	if err != nil {
		return api.Session{}, err
	}
	r := agents.Request{Proposal: p.ID, StartAgent: api.StartAgent{ID: p.Session, Agent: p.Agent, Project: p.Project, OneTurn: true}}
	if p.Approved {
		if err := id.Require(auth.Admin); err != nil {
			return api.Session{}, err
		}
		plan := newest(p).Plan
		r.Prompt, r.Preapproved, r.Grants = &api.Prompt{Text: plan}, agent.Deletions(plan), p.Grants
	} else {
		r.Prompt, r.Plan, r.Timeout = &api.Prompt{Text: plannerPrompt(p)}, true, plannerTime
	}
	return s.Agents.Start(ctx, id, p.Machine, r)
}
