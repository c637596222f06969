package agents

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/agent"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/link"
	"github.com/farhand/farhand/protocol/text"
	"github.com/farhand/farhand/relay/internal/hub"
	"github.com/farhand/farhand/relay/internal/store"
)

const (
	maxTitle = 100
	maxPath  = 4096
)

// follow reads a session's events and writes its input for as long as this node
// holds the machine, and reports whether there is no more to do.
func (s *Service) follow(ctx context.Context, machine, session string, input chan struct{}) (finished bool) {
	var backoff link.Backoff
	for {
		f := &follower{Service: s, input: input}
		began := time.Now()
		err := f.run(ctx, machine, session)
		if err == nil {
			return true
		}
		if ctx.Err() != nil || !s.hub.Holds(machine) {
			return false
		}
		if time.Since(began) > time.Minute {
			backoff = link.Backoff{}
		}
		level := slog.LevelWarn
		if temporary(err) {
			level = slog.LevelDebug
		}
		s.log.Log(ctx, level, "lost an agent's session; will retry", "machine", machine, "session", session, "error", text.Shorten(err.Error(), 500))
		if backoff.Wait(ctx) != nil || !s.hub.Holds(machine) {
			return false
		}
	}
}

// follower is one attachment to an agent's session.
type follower struct {
	*Service
	input   chan struct{}
	session store.Session
	state   store.AgentSession
	missed  bool   // events were lost, and no state has been seen since
	refused string // an input that the agent refused, so that no result will name it
}

func (f *follower) run(ctx context.Context, machine, id string) (err error) {
	f.session, err = f.hub.Session(ctx, id)
	if protocol.HasCode(err, protocol.CodeNotFound) || err == nil && f.session.Machine != machine {
		return nil
	}
	if err != nil {
		return err
	}
	err = f.store.Tx(ctx, func(tx *store.Tx) (err error) {
		if _, err = tx.AddAgentSession(ctx, newState(id, machine, f.session.User)); err == nil {
			f.state, err = tx.NextAgentAttempt(ctx, id)
		}
		return err
	})
	if errors.Is(err, store.ErrNotFound) {
		return nil // the id is that of an agent elsewhere, whose input this machine must not get
	}
	if err != nil {
		return err
	}

	err = f.attach(ctx)
	if refusal, ok := errors.AsType[*protocol.Error](err); err != nil && (!ok || refusal.Temporary() || !f.session.State.Ended()) {
		return err
	}
	return f.finish(ctx)
}

func newState(session, machine, user string) store.AgentSession {
	return store.AgentSession{Session: session, Machine: machine, User: user, Writer: protocol.NewID()}
}

// attach returns nil once the session has ended.
func (f *follower) attach(ctx context.Context) error {
	mux, err := f.machines.Dial(ctx, f.session.Machine)
	if err != nil {
		return err
	}
	defer mux.Abort()
	attach := &protocol.Attach{From: protocol.FromOffset, Offset: uint64(f.state.ReadOffset)}
	if !f.session.State.Ended() {
		attach.Writer, attach.Attempt = f.state.Writer, uint64(f.state.Attempt)
	}
	channel, opened, err := mux.Open(ctx, protocol.Open{
		Kind: protocol.KindAttach, Session: f.session.ID, Window: outputWindow, Caller: callerFor(f.session), Attach: attach,
	})
	if err != nil {
		return err
	}

	ctx, stop := context.WithCancelCause(ctx)
	var writer sync.WaitGroup
	defer writer.Wait()
	defer stop(nil)
	if opened.Write && attach.Writer != "" && opened.Input < math.MaxInt64/2 {
		writer.Go(func() {
			err := f.write(ctx, channel, int64(opened.Input))
			select {
			case <-channel.Done(): // the reader still has frames to go through
			default:
				stop(err)
			}
		})
	}
	o := output{
		line: func(line []byte, end uint64) error { return f.hear(ctx, line, end) },
		gap:  func(resume uint64) error { return f.resync(ctx, resume) },
	}
	if _, err = o.read(ctx, channel); err == nil {
		channel.Close(nil)
	}
	return err
}

// write sends the stored input from offset on. The holder counts what the
// command has got, so no break loses, doubles or tears a line.
func (f *follower) write(ctx context.Context, channel *link.Channel, offset int64) error {
	id := f.session.ID
	for arrived := int64(0); ; {
		if offset > arrived {
			if err := f.store.AgentInputArrived(ctx, id, offset); err != nil {
				return err
			}
			arrived = offset
		}
		state, err := f.store.AgentSession(ctx, id)
		if err != nil {
			return err
		}
		if state.InputEnd > offset {
			rest, err := f.store.AgentInputAt(ctx, id, offset)
			if err == nil {
				err = channel.Write(ctx, protocol.Data{Stream: protocol.Stdin, Offset: uint64(offset), Ack: true, Bytes: rest})
			}
			if offset += int64(len(rest)); err == nil {
				err = channel.WaitAcked(ctx, uint64(offset))
			}
			if err != nil {
				return err
			}
			continue
		}
		if state.InputEnded {
			_ = channel.Send(protocol.End{Stream: protocol.Stdin, Offset: uint64(offset)}) // a dead link shows in the reader
		}
		select {
		case <-f.input:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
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
	nudge(f.input) // the event may have ended the input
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

func (f *follower) ask(ctx context.Context, tx *store.Tx, e agent.Event, after *effects) error {
	open, err := tx.OpenToolApprovals(ctx, f.session.ID)
	if err != nil || len(open) >= agent.MaxOpenRequests || e.RequestID == "" {
		return err
	}
	a := newApproval(f.session, api.ApprovalTool, approvalID(f.session, e.RequestID))
	a.RequestID = e.RequestID
	a.Tool, a.Input, a.Summary, a.Diff, a.Plan, a.Always = e.Tool, e.Input, e.Summary, e.Diff, e.Plan, e.Always
	a.ExpiresAt = hub.Time(e.ExpiresAt.UnixMilli())
	if len(e.Questions) > 0 {
		a.Questions, _ = json.Marshal(e.Questions)
	}
	if added, err := tx.AddApproval(ctx, a); err != nil || !added {
		return err
	}
	after.approvals = append(after.approvals, a.ID)
	return f.OnApproval(ctx, tx, a.Approval, []string{f.session.User})
}

// settle records how a request ended. The agent has the last word, since its
// timeout may beat a decision that is under way.
func (f *follower) settle(ctx context.Context, tx *store.Tx, e agent.Event, after *effects) error {
	id := approvalID(f.session, e.RequestID)
	after.approvals = append(after.approvals, id)
	if e.Cause == agent.CausePerson {
		if confirmed, err := tx.ConfirmApproval(ctx, id); err != nil || confirmed {
			return err
		}
	}
	state, decision := api.ApprovalAllowed, api.Allow
	if e.Decision == agent.Deny {
		state, decision = api.ApprovalDenied, api.Deny
	}
	switch e.Cause {
	case agent.CauseTimeout:
		state = api.ApprovalExpired
	case agent.CauseWithdrawn:
		state, decision = api.ApprovalWithdrawn, ""
	}
	asked, err := tx.EndApproval(ctx, id, state, decision)
	detail := fmt.Sprintf("%s by %s: approval %s", decision, e.Cause, id)
	if !asked {
		after.approvals = nil
		detail = fmt.Sprintf("%s by %s: %s %s", decision, e.Cause, e.Tool, e.Input)
	}
	if decision != "" {
		after.audit = append(after.audit, api.AuditEvent{
			User: f.session.User, Action: "approval.unasked", Machine: f.session.Machine, Session: f.session.ID, Detail: detail,
		})
	}
	return err
}

// withdraw ends the session's open approvals, but for those of the given requests.
func (f *follower) withdraw(ctx context.Context, tx *store.Tx, spared []string, after *effects) error {
	open, err := tx.OpenToolApprovals(ctx, f.session.ID)
	if err != nil {
		return err
	}
	for _, request := range spared {
		id := approvalID(f.session, request)
		open = slices.DeleteFunc(open, func(other string) bool { return other == id })
	}
	for _, id := range open {
		if _, err := tx.EndApproval(ctx, id, api.ApprovalWithdrawn, ""); err != nil {
			return err
		}
	}
	after.approvals = append(after.approvals, open...)
	return nil
}

func (f *follower) finish(ctx context.Context) error {
	err := f.commit(ctx, func(tx *store.Tx, after *effects) error {
		if err := tx.FinishAgent(ctx, f.session.ID); err != nil {
			return err
		}
		return f.withdraw(ctx, tx, nil, after)
	})
	if err == nil {
		f.hub.AnnounceSession(f.session)
	}
	return err
}
