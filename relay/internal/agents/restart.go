package agents

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/agent"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/relay/internal/auth"
	"github.com/farhand/farhand/relay/internal/compose"
	"github.com/farhand/farhand/relay/internal/store"
)

// Stop ends a session, if it has not ended.
func (s *Service) Stop(ctx context.Context, sessionID string) error {
	session, err := s.hub.Session(ctx, sessionID)
	if err != nil || session.State.Ended() {
		return err
	}
	_, err = s.query(ctx, session.Machine, protocol.Open{Session: session.ID, Caller: callerFor(session), Query: &protocol.Query{Op: protocol.OpKill}})
	if protocol.HasCode(err, protocol.CodeConflict) {
		return nil // it ended by itself
	}
	return err
}

// settle stops a session, and returns what its last event left.
func (s *Service) settle(ctx context.Context, session store.Session) (store.AgentSession, error) {
	if err := s.Stop(ctx, session.ID); err != nil {
		return store.AgentSession{}, err
	}
	if s.hub.Online(ctx, session.Machine) {
		wait, cancel := context.WithTimeoutCause(ctx, machineWait, linkError(session.Machine, errors.New("its session has not ended")))
		defer cancel()
		if err := s.hub.Await(wait, []string{session.ID}, func() (bool, error) {
			unread, err := s.store.SessionUnread(wait, session.ID)
			return !unread, err
		}); err != nil {
			return store.AgentSession{}, err
		}
	}
	state, err := s.store.AgentSession(ctx, session.ID)
	if errors.Is(err, store.ErrNotFound) || err == nil && state.Machine != session.Machine {
		return store.AgentSession{}, nil
	}
	return state, err
}

// resumable is the conversation to go on with. An agent saves none before its first prompt.
func resumable(state store.AgentSession, options agent.Options) string {
	if state.Title == "" {
		return options.Resume
	}
	return cmp.Or(state.Conversation, options.Resume)
}

// Restart ends a session, and goes on with its conversation in a new box that has more grants.
func (s *Service) Restart(ctx context.Context, id *auth.Identity, ref string, r api.Restart) (api.Session, error) {
	r.ID = cmp.Or(r.ID, protocol.NewID())
	old, err := s.findWritable(ctx, id, ref, auth.Own)
	if err != nil {
		return api.Session{}, err
	}
	if started, err := s.started(ctx, id, old.Machine, r.ID); !protocol.HasCode(err, protocol.CodeNotFound) {
		return started, err
	}
	options, err := compose.Recover(old.Command)
	if err == nil {
		err = s.requireGrants(ctx, id, old.Machine, r.Grants) // before anything is ended
	}
	if err != nil {
		return api.Session{}, err
	}
	state, err := s.settle(ctx, old.Session)
	if err != nil {
		return api.Session{}, err
	}
	options.Resume, options.Mode = resumable(state, options), cmp.Or(agent.Mode(state.Mode), options.Mode)
	grants := slices.Concat(old.Grants, r.Grants)
	slices.Sort(grants)
	restarted, err := s.start(ctx, id, old.Machine, Request{StartAgent: api.StartAgent{
		ID: r.ID, Name: old.Name, Project: old.Project, Cwd: old.Cwd, Grants: slices.Compact(grants),
	}}, options)
	if protocol.HasCode(err, protocol.CodeForbidden) && len(r.Grants) > 0 {
		err = protocol.AsError(err).WithHint("the session has ended; go on without that grant: farhand restart %s", old.ID)
	}
	return restarted, err
}

func (s *Service) requireGrants(ctx context.Context, id *auth.Identity, machine string, grants []string) error {
	m, err := s.hub.Machine(ctx, id, machine)
	if err != nil {
		return err
	}
	for _, grant := range grants {
		if !slices.Contains(m.Grants, grant) {
			offered := slices.DeleteFunc(m.Grants, func(name string) bool { return slices.Contains(m.Standing, name) })
			return protocol.Errorf(protocol.CodeForbidden, "the policy of %s has no grant %.70q", machine, grant).
				WithHint("you can ask for: %s", cmp.Or(strings.Join(offered, ", "), "none"))
		}
	}
	return nil
}

// Handoff ends a session, and says how to continue its conversation at the machine.
func (s *Service) Handoff(ctx context.Context, id *auth.Identity, ref string) (api.Handoff, error) {
	session, err := s.findWritable(ctx, id, ref, auth.Own)
	if err != nil {
		return api.Handoff{}, err
	}
	options, _ := compose.Recover(session.Command)
	state, err := s.settle(ctx, session.Session)
	if err != nil {
		return api.Handoff{}, err
	}
	s.audit.Record(id.Event("handoff", session.Machine, session.ID, ""))
	conversation := resumable(state, options)
	if !agent.ValidConversationID(conversation) {
		return api.Handoff{}, protocol.Errorf(protocol.CodeConflict, "session %s ended before it had a conversation", session.ID).
			WithHint("there is nothing to continue; start the agent afresh")
	}
	return api.Handoff{Machine: session.Machine, Cwd: state.Cwd, Command: agent.DeskArgv(session.Agent, conversation)}, nil
}
