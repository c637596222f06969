package agents

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"sync"
	"time"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/link"
	"github.com/farhand/farhand/protocol/text"
	"github.com/farhand/farhand/relay/internal/store"
	"github.com/farhand/farhand/relay/internal/wake"
)

// follow reads a session's events and writes its input for as long as this node
// holds the machine, and reports whether there is no more to do.
func (s *Service) follow(ctx context.Context, machine, session string, input wake.Signal) (finished bool) {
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
	input   wake.Signal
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
