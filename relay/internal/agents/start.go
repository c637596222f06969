package agents

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/agent"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/text"
	"github.com/farhand/farhand/relay/internal/auth"
	"github.com/farhand/farhand/relay/internal/compose"
	"github.com/farhand/farhand/relay/internal/hub"
	"github.com/farhand/farhand/relay/internal/store"
)

// Request is a start of an agent, with what only the relay itself may ask for.
type Request struct {
	api.StartAgent
	// Plan starts the locked-down planner, in a read-only box.
	Plan    bool
	Timeout time.Duration
	// Preapproved goes with the first prompt.
	Preapproved []agent.Deletion
	Proposal    string
}

// Start starts an agent as the caller. Called again with the same id, it starts
// nothing and returns that session.
func (s *Service) Start(ctx context.Context, id *auth.Identity, machine string, r Request) (api.Session, error) {
	options, err := compose.AgentOptions(r.StartAgent)
	if err != nil {
		return api.Session{}, err
	}
	options.Plan = r.Plan
	return s.start(ctx, id, machine, r, options)
}

func (s *Service) start(ctx context.Context, id *auth.Identity, machine string, r Request, options agent.Options) (api.Session, error) {
	r.ID = cmp.Or(r.ID, protocol.NewID())
	caller, err := s.caller(ctx, id, machine)
	if err != nil {
		return api.Session{}, err
	}
	if started, err := s.started(ctx, id, machine, r.ID); !protocol.HasCode(err, protocol.CodeNotFound) {
		return started, err
	}
	if r.Continue {
		if options.Resume, r.Project, err = s.latest(ctx, caller, machine, r.StartAgent); err != nil {
			return api.Session{}, err
		}
	}
	start, err := compose.Agent(r.StartAgent, options)
	if err != nil {
		return api.Session{}, err
	}
	start.Timeout = r.Timeout.Milliseconds()
	if r.Proposal != "" {
		start.Labels[compose.LabelProposal] = r.Proposal
	}
	open := protocol.Open{Kind: protocol.KindQuery, Session: r.ID, Caller: caller, Start: start, Query: &protocol.Query{Op: protocol.OpStart}}
	if err := open.Check(); err != nil {
		return api.Session{}, err
	}
	added, err := s.prepare(ctx, id, machine, r, options.Resume)
	if err != nil {
		return api.Session{}, err
	}

	session, err := s.query(ctx, machine, open)
	if err == nil && session != nil && session.Exit != nil && session.Exit.Error != nil {
		err = session.Exit.Error
	}
	event := id.Event("run", machine, r.ID, hub.DescribeStart(start))
	if err != nil && !temporary(err) {
		event.Refused, event.Detail = true, text.Shorten(event.Detail, 2048)+": "+err.Error()
	}
	if !protocol.HasCode(err, protocol.CodeOffline) {
		s.audit.Record(event)
	}
	if err == nil {
		return s.started(ctx, id, machine, r.ID)
	}
	if added && session == nil && !protocol.HasCode(err, protocol.CodeUnavailable) {
		_ = s.store.RemoveAgentSession(ctx, r.ID) // or else it is pruned
	}
	return api.Session{}, hintSetup(machine, err)
}

// caller is id as a machine is told of it, if id may start something there.
func (s *Service) caller(ctx context.Context, id *auth.Identity, machine string) (protocol.Caller, error) {
	if err := id.UseMachine(machine); err != nil {
		return protocol.Caller{}, err
	}
	m, err := s.store.Machine(ctx, machine)
	if errors.Is(err, store.ErrNotFound) {
		_, err = s.hub.Machine(ctx, id, machine) // for its suggestion
	}
	return protocol.Caller{User: id.User, Owner: id.User == m.Owner, Write: true}, err
}

// started returns the agent's session that the caller has started with this id.
func (s *Service) started(ctx context.Context, id *auth.Identity, machine, sessionID string) (api.Session, error) {
	if !protocol.ValidID(sessionID) {
		return api.Session{}, protocol.Errorf(protocol.CodeInvalid, "session id %.70q is not 8 to 64 lower-case letters and digits", sessionID)
	}
	session, err := s.hub.Session(ctx, sessionID)
	switch {
	case err != nil:
		return api.Session{}, err
	case session.User != id.User || session.Machine != machine || session.Agent == "":
		return api.Session{}, errTaken(sessionID)
	}
	return hub.Found{Session: session, Access: auth.Own}.View(), nil
}

func errTaken(session string) error {
	return protocol.Errorf(protocol.CodeConflict, "another session has the id %s", session)
}

// prepare stores a session's first input before it starts, so that no crash
// can leave an agent running without its prompt.
func (s *Service) prepare(ctx context.Context, id *auth.Identity, machine string, r Request, resume string) (added bool, err error) {
	var first agent.Input
	if r.Prompt != nil {
		first = PromptInput(*r.Prompt)
		first.ID, first.Preapproved = cmp.Or(first.ID, r.ID), r.Preapproved
		if first, err = stamp(id, first); err != nil {
			return false, err
		}
	} else if r.OneTurn {
		return false, protocol.Errorf(protocol.CodeInvalid, "a single turn needs a prompt")
	}
	if err := s.requireUnopened(ctx, id, machine, resume); err != nil {
		return false, err
	}
	state := newState(r.ID, machine, id.User)
	state.Conversation = resume
	err = s.store.Tx(ctx, func(tx *store.Tx) error {
		if added, err = tx.AddAgentSession(ctx, state); err != nil || !added || r.Prompt == nil {
			return err
		}
		if _, err := tx.AddAgentInput(ctx, r.ID, stored(first), maxWaitingInput); err != nil || !r.OneTurn {
			return err
		}
		return tx.CloseAgentInput(ctx, r.ID)
	})
	if errors.Is(err, store.ErrNotFound) {
		err = errTaken(r.ID)
	}
	return added, err
}

// requireUnopened points to the session that has a conversation open. Two
// starts at the same moment both pass, and farhand-agent's lock stops one.
func (s *Service) requireUnopened(ctx context.Context, id *auth.Identity, machine, conversation string) error {
	if conversation == "" {
		return nil
	}
	open, err := s.store.OpenConversations(ctx, machine)
	session := open[conversation]
	if err != nil || session == "" {
		return err
	}
	if _, err := s.hub.Find(ctx, id, session, auth.View); err != nil {
		return protocol.Errorf(protocol.CodeConflict, "conversation %s is open in somebody else's session", conversation).
			WithHint("wait until that has ended")
	}
	busy := protocol.Errorf(protocol.CodeConflict, "conversation %s is open in session %s", conversation, session).
		WithHint("join it with: farhand attach %s", session)
	busy.Choices = []string{session}
	return busy
}

// hintSetup names the fix for a machine on which no agent has been set up.
func hintSetup(machine string, err error) error {
	refusal := protocol.AsError(err)
	if (refusal.Code == protocol.CodeForbidden || refusal.Code == protocol.CodeNoCommand) && strings.Contains(refusal.Message, agent.Program) {
		return refusal.WithHint("on %s, install the agent and run: farhand-agent setup", machine)
	}
	return err
}
