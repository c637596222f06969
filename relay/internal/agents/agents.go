// Package agents is the relay's side of agent sessions. It starts them, follows
// each as its only writer, and keeps the inbox of approvals, those of grants too.
//
// All that it knows is in the store, so any node takes a prompt or a decision,
// and whichever holds the machine's link delivers it.
//
// A tool's approval goes follower.hear, follower.ask, Service.Decide,
// Service.decideTool, follower.write, and ends in follower.settle. A grant's
// goes Service.reviewGrants, Service.Decide, Service.decideGrant.
package agents

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/client"
	"github.com/farhand/farhand/relay/internal/audit"
	"github.com/farhand/farhand/relay/internal/auth"
	"github.com/farhand/farhand/relay/internal/hub"
	"github.com/farhand/farhand/relay/internal/store"
	"github.com/farhand/farhand/relay/internal/wake"
)

const (
	inputTopic    = "agent-input"
	retryDelay    = time.Second
	machineWait   = 30 * time.Second // for a machine that is online to answer
	keepApprovals = 365 * 24 * time.Hour
	keepUnstarted = 24 * time.Hour
)

// Config is what a Service is made of.
type Config struct {
	Store *store.Store
	Auth  *auth.Service
	Audit *audit.Log
	Hub   *hub.Hub
	Log   *slog.Logger
}

// Service is one node's part in agent sessions. It is safe for concurrent use.
type Service struct {
	// The hooks are set before Run. Each is called once in the whole cluster,
	// inside the transaction that records the event.

	// OnApproval is called for a new approval, with the users to tell.
	OnApproval func(ctx context.Context, tx *store.Tx, a api.Approval, users []string) error
	// OnFinished is called when an agent, other than a planner, has finished a turn.
	OnFinished func(ctx context.Context, tx *store.Tx, s api.Session, ok bool, summary string) error

	store    *store.Store
	auth     *auth.Service
	audit    *audit.Log
	hub      *hub.Hub
	log      *slog.Logger
	machines *client.Client // with the relay's own rights
	wake     wake.Signal

	mu        sync.Mutex
	stale     map[string]bool        // machines whose sessions need a look
	followers map[string]wake.Signal // by session; woken when there is input
}

// New makes a service, which hears of sessions from the hub. Run it.
func New(c Config) *Service {
	s := &Service{
		OnApproval: func(context.Context, *store.Tx, api.Approval, []string) error { return nil },
		OnFinished: func(context.Context, *store.Tx, api.Session, bool, string) error { return nil },
		store:      c.Store, auth: c.Auth, audit: c.Audit, hub: c.Hub, log: c.Log,
		machines: client.Local(c.Hub.Dial), wake: wake.New(),
		stale: map[string]bool{}, followers: map[string]wake.Signal{},
	}
	c.Hub.OnReport = s.review
	return s
}

// Run follows the sessions of this node's machines until ctx ends.
func (s *Service) Run(ctx context.Context) {
	defer s.store.Subscribe(inputTopic, s.hearInput)()
	var followers sync.WaitGroup
	defer followers.Wait()
	prune := time.NewTicker(time.Hour)
	defer prune.Stop()
	var retry <-chan time.Time
	for woken := s.wake; ; {
		select {
		case <-ctx.Done():
			return
		case <-prune.C:
			s.prune(ctx)
		case <-retry:
			woken = s.wake
		case <-woken:
			if err := s.reviewStale(ctx, &followers); err != nil && ctx.Err() == nil {
				s.log.Warn("cannot look for agent sessions; will retry", "error", err)
				woken, retry = nil, time.After(retryDelay)
			}
		}
	}
}

// review asks for a look at a machine's sessions.
func (s *Service) review(machine string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stale[machine] = true
	s.wake.Send()
}

func (s *Service) reviewStale(ctx context.Context, followers *sync.WaitGroup) (failure error) {
	s.mu.Lock()
	machines := slices.Collect(maps.Keys(s.stale))
	clear(s.stale)
	s.mu.Unlock()
	for _, machine := range machines {
		unread, err := s.store.UnreadSessions(ctx, machine)
		if err == nil {
			err = s.reviewGrants(ctx, machine)
		}
		if err != nil {
			failure = err
			s.review(machine)
		}
		for _, session := range unread {
			s.startFollower(ctx, followers, machine, session)
		}
	}
	return failure
}

func (s *Service) startFollower(ctx context.Context, followers *sync.WaitGroup, machine, session string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.followers[session] != nil || !s.hub.Holds(machine) {
		return
	}
	input := wake.New()
	s.followers[session] = input
	followers.Go(func() {
		finished := s.follow(ctx, machine, session, input)
		s.mu.Lock()
		delete(s.followers, session)
		s.mu.Unlock()
		if !finished && s.hub.Holds(machine) {
			s.review(machine) // it came back as the follower gave up
		}
	})
}

// hearInput wakes a session's follower or, after a gap in the notices, all.
func (s *Service) hearInput(session string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if session != "" {
		s.followers[session].Send()
		return
	}
	for _, input := range s.followers {
		input.Send()
	}
}

func (s *Service) prune(ctx context.Context) {
	err := s.store.PruneAgentSessions(ctx, time.Now().Add(-keepUnstarted))
	if err == nil {
		err = s.store.PruneApprovals(ctx, time.Now().Add(-keepApprovals))
	}
	if err != nil && ctx.Err() == nil {
		s.log.Warn("cannot prune agent sessions", "error", err)
	}
}

// Following is how many sessions this node follows.
func (s *Service) Following() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.followers)
}
