package agents

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/agent"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/text"
	"github.com/farhand/farhand/relay/internal/hub"
	"github.com/farhand/farhand/relay/internal/store"
)

const (
	maxTitle = 100
	maxPath  = 4096
)

// effects are what is left to do once an event's transaction has committed.
type effects struct {
	approvals []string
	audit     []api.AuditEvent
}

func (f *follower) commit(ctx context.Context, apply func(*store.Tx, *effects) error) error {
	var after effects
	if err := f.store.Tx(ctx, func(tx *store.Tx) error { return apply(tx, &after) }); err != nil {
		return err
	}
	for _, id := range after.approvals {
		f.hub.Announce(api.Event{Type: api.EventApproval, ID: id})
	}
	for _, event := range after.audit {
		f.audit.Record(event)
	}
	return nil
}

// hear acts on one line of output, which ends at that offset.
func (f *follower) hear(ctx context.Context, line []byte, end uint64) error {
	e, ok := agent.ParseEvent(line)
	if !ok {
		return nil
	}
	next := learn(f.state, e)
	changed := next != f.state
	switch e.Type {
	case agent.TypeApprovalRequested, agent.TypeApprovalResolved, agent.TypeResult:
	case agent.TypeError:
		if protocol.ValidName(e.ID) {
			f.refused = e.ID
		}
		return nil
	default:
		if !changed && (e.Type != agent.TypeState || !f.missed && f.refused == "") {
			return nil
		}
	}
	next.ReadOffset = int64(end)
	if err := f.commit(ctx, func(tx *store.Tx, after *effects) error {
		if fresh, err := tx.AdvanceAgent(ctx, next); err != nil || !fresh {
			return err
		}
		return f.apply(ctx, tx, e, after)
	}); err != nil {
		return err
	}
	f.input.Send() // the event may have ended the input
	if f.state = next; changed {
		f.hub.AnnounceSession(f.session)
	}
	return nil
}

// learn keeps from an event what listings, restart and handoff need.
func learn(state store.AgentSession, e agent.Event) store.AgentSession {
	switch e.Type {
	case agent.TypeConversation:
		if agent.ValidConversationID(e.ConversationID) && len(e.Cwd) <= maxPath && !strings.ContainsRune(e.Cwd, 0) {
			state.Conversation, state.Cwd = e.ConversationID, e.Cwd
		}
	case agent.TypePrompt:
		if state.Title == "" {
			first, _, _ := strings.Cut(strings.TrimSpace(e.Text), "\n")
			state.Title = cmp.Or(text.Shorten(text.Line(text.Shorten(first, 2*maxTitle)), maxTitle), "(image)")
		}
	case agent.TypeState:
		if mode, err := agent.ParseMode(string(e.Mode)); err == nil {
			state.Mode = string(mode)
		}
		if slices.Contains([]agent.State{agent.StateIdle, agent.StateWorking, agent.StateWaiting}, e.State) {
			state.Activity = string(e.State)
		}
	}
	return state
}

func (f *follower) apply(ctx context.Context, tx *store.Tx, e agent.Event, after *effects) error {
	switch {
	case e.Type == agent.TypeApprovalRequested:
		return f.ask(ctx, tx, e, after)
	case e.Type == agent.TypeApprovalResolved:
		return f.settle(ctx, tx, e, after)
	case e.Type == agent.TypeState && f.missed:
		f.missed = false
		if e.State == agent.StateIdle && e.Queued == 0 {
			if err := tx.AgentAnswered(ctx, f.session.ID, ""); err != nil {
				return err
			}
		}
		return f.withdraw(ctx, tx, e.Pending, after)
	case e.Type == agent.TypeState && f.refused != "" && e.State == agent.StateIdle && e.Queued == 0:
		// Until now, the turns ahead of it may have needed decisions.
		refused := f.refused
		f.refused = ""
		return tx.AgentAnswered(ctx, f.session.ID, refused)
	case e.Type == agent.TypeResult:
		if protocol.ValidName(e.PromptID) {
			if err := tx.AgentAnswered(ctx, f.session.ID, e.PromptID); err != nil {
				return err
			}
		}
		if e.Interrupted || f.session.ReadOnly {
			return nil
		}
		view := hub.Found{Session: f.session}.View()
		view.Title = f.state.Title
		return f.OnFinished(ctx, tx, view, e.Succeeded(), e.Summary)
	}
	return nil
}

// resync asks the agent to repeat what is open, since some events are lost.
func (f *follower) resync(ctx context.Context, resume uint64) error {
	f.missed = true
	_, err := f.send(ctx, f.session, agent.Input{Type: agent.TypeSync, ID: fmt.Sprint("sync:", resume)})
	if protocol.HasCode(err, protocol.CodeConflict) {
		return nil // its input has ended
	}
	return err
}
