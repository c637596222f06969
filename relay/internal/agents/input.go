package agents

import (
	"cmp"
	"context"
	"errors"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/agent"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/relay/internal/auth"
	"github.com/farhand/farhand/relay/internal/compose"
	"github.com/farhand/farhand/relay/internal/hub"
	"github.com/farhand/farhand/relay/internal/store"
)

// maxWaitingInput bounds what the relay keeps for one session. The largest prompt fits, however it is escaped.
const maxWaitingInput = agent.MaxInputLine

// PromptInput is a prompt as the agent takes it.
func PromptInput(p api.Prompt) agent.Input {
	in := agent.Input{Type: agent.TypePrompt, ID: p.ID, Text: p.Text}
	for _, image := range p.Images {
		in.Images = append(in.Images, agent.Image(image))
	}
	return in
}

// stamp makes an input the caller's, and checks it.
func stamp(id *auth.Identity, in agent.Input) (agent.Input, error) {
	in.ID, in.By = cmp.Or(in.ID, protocol.NewID()), id.User
	if !protocol.ValidName(in.ID) {
		return in, protocol.Errorf(protocol.CodeInvalid, "%.70q is not an id", in.ID).WithHint(protocol.NameRule)
	}
	if err := in.Validate(); err != nil {
		return in, protocol.Errorf(protocol.CodeInvalid, "%v", err)
	}
	return in, nil
}

func stored(in agent.Input) store.AgentInput {
	return store.AgentInput{ID: in.ID, Line: in.Line(), Prompt: in.Type == agent.TypePrompt}
}

// findAgent is hub.Find for an agent's session.
func (s *Service) findAgent(ctx context.Context, id *auth.Identity, ref string, need auth.Access) (hub.Found, error) {
	session, err := s.hub.Find(ctx, id, ref, need)
	if err == nil && session.Agent == "" {
		err = protocol.Errorf(protocol.CodeConflict, "session %s runs no agent", session.ID).
			WithHint("type in it with farhand attach, or start one with farhand agent")
	}
	return session, err
}

// findWritable is findAgent for a session that takes people's input.
func (s *Service) findWritable(ctx context.Context, id *auth.Identity, ref string, need auth.Access) (hub.Found, error) {
	session, err := s.findAgent(ctx, id, ref, need)
	if err == nil && session.ReadOnly && session.Labels[compose.LabelProposal] != "" {
		// Its conversation holds a proposer's text, which must never reach an agent that can act.
		err = protocol.Errorf(protocol.CodeForbidden, "session %s plans a proposal, and does nothing else", session.ID).
			WithHint("use farhand proposal revise")
	}
	return session, err
}

// Send delivers a prompt, an interrupt or a change of mode to an agent, once
// for each id, and if its machine is offline then on its return.
func (s *Service) Send(ctx context.Context, id *auth.Identity, ref string, in agent.Input) (api.Receipt, error) {
	session, err := s.findWritable(ctx, id, ref, auth.Write)
	if err == nil {
		in, err = stamp(id, in)
	}
	if err != nil {
		return api.Receipt{}, err
	}
	if session.State.Ended() {
		if repeat, err := s.store.HasAgentInput(ctx, session.ID, in.ID); err != nil || repeat {
			return api.Receipt{ID: in.ID}, err
		}
		return api.Receipt{}, errEnded(session.ID)
	}
	added, err := s.send(ctx, session.Session, in)
	if err != nil {
		return api.Receipt{}, err
	}
	if added {
		s.audit.Record(id.Event(string(in.Type), session.Machine, session.ID, string(in.Mode)))
	}
	return api.Receipt{ID: in.ID, Pending: !s.hub.Online(ctx, session.Machine)}, nil
}

func errEnded(session string) error {
	return protocol.Errorf(protocol.CodeConflict, "session %s has ended, or takes no more input", session).
		WithHint("go on with its conversation: farhand restart %s", session)
}

func (s *Service) send(ctx context.Context, session store.Session, in agent.Input) (added bool, err error) {
	err = s.changeInput(ctx, session, func(tx *store.Tx) error {
		added, err = tx.AddAgentInput(ctx, session.ID, stored(in), maxWaitingInput)
		return err
	})
	return added, err
}

// changeInput changes a session's stored input, and wakes its follower, wherever that is.
func (s *Service) changeInput(ctx context.Context, session store.Session, change func(*store.Tx) error) error {
	err := s.store.TxAndPublish(ctx, inputTopic, session.ID, func(tx *store.Tx) error {
		if _, err := tx.AddAgentSession(ctx, newState(session.ID, session.Machine, session.User)); err != nil {
			return err
		}
		return change(tx)
	})
	switch {
	case errors.Is(err, store.ErrInputClosed), errors.Is(err, store.ErrNotFound):
		return errEnded(session.ID)
	case errors.Is(err, store.ErrInputFull):
		return protocol.Errorf(protocol.CodeLimit, "32 MiB of input wait for session %s, which is the limit", session.ID).
			WithHint("wait until %s is online and has taken it", session.Machine)
	}
	return err
}

// Finish takes no more prompts for an agent, which exits once it has answered those it has.
func (s *Service) Finish(ctx context.Context, id *auth.Identity, ref string) error {
	session, err := s.findWritable(ctx, id, ref, auth.Write)
	if err != nil {
		return err
	}
	s.audit.Record(id.Event("finish", session.Machine, session.ID, ""))
	return s.changeInput(ctx, session.Session, func(tx *store.Tx) error { return tx.CloseAgentInput(ctx, session.ID) })
}
