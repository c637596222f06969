package agents

import (
	"context"
	"errors"
	"io"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/relay/internal/store"
)

// callerFor acts in a session with the rights of the user who opened it.
func callerFor(session store.Session) protocol.Caller {
	return protocol.Caller{User: session.User, Owner: session.User == session.Owner, Write: true}
}

// query asks one thing of a machine, and waits until that is done.
func (s *Service) query(ctx context.Context, machine string, open protocol.Open) (*protocol.Session, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*machineWait)
	defer cancel()
	mux, err := s.machines.Dial(ctx, machine)
	if err != nil {
		return nil, err
	}
	defer mux.Abort()
	open.Kind, open.Window = protocol.KindQuery, outputWindow
	channel, opened, err := mux.Open(ctx, open)
	for err == nil {
		_, err = channel.Recv(ctx)
	}
	if opened == nil || !errors.Is(err, io.EOF) {
		return nil, linkError(machine, err)
	}
	return opened.Session, nil
}

// readAll attaches to a session, or starts it, and reads it from its first byte.
func (s *Service) readAll(ctx context.Context, machine string, open protocol.Open, o *output) (*protocol.Exit, error) {
	mux, err := s.machines.Dial(ctx, machine)
	if err != nil {
		return nil, err
	}
	defer mux.Abort()
	open.Kind, open.Window, open.Attach = protocol.KindAttach, outputWindow, &protocol.Attach{From: protocol.FromOffset}
	channel, opened, err := mux.Open(ctx, open)
	if err != nil {
		return nil, linkError(machine, err)
	}
	defer channel.Close(nil)
	if opened.Session != nil {
		o.project = opened.Session.Project
	}
	exit, err := o.read(ctx, channel)
	if err != nil && !errors.Is(err, errTooMuch) {
		err = linkError(machine, err)
	}
	return exit, err
}

// linkError keeps a machine's own error, and calls any other a break.
func linkError(machine string, err error) error {
	if _, ok := errors.AsType[*protocol.Error](err); ok || err == nil {
		return err
	}
	return protocol.Errorf(protocol.CodeUnavailable, "%s did not answer: %v", machine, err).WithHint("try again in a moment")
}

func temporary(err error) bool { return protocol.AsError(err).Temporary() }
