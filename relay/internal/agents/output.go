package agents

import (
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/agent"
	"github.com/farhand/farhand/protocol/link"
	"github.com/farhand/farhand/relay/internal/store"
)

const (
	outputWindow  = 256 << 10
	maxLine       = 2 * agent.MaxRequest // a longer line is skipped
	maxComplaints = 2048
)

var errTooMuch = errors.New("too much output")

// callerFor acts in a session with the rights of the user who opened it.
func callerFor(session store.Session) protocol.Caller {
	return protocol.Caller{User: session.User, Owner: session.User == session.Owner, Write: true}
}

// output cuts a session's standard output into lines.
type output struct {
	// line gets each line, with the offset at which to resume after it.
	line func(line []byte, end uint64) error
	// gap, if set, is told of output that is gone from the log.
	gap func(resume uint64) error
	// limit, if set, is the offset past which reading fails with errTooMuch.
	limit uint64

	project    string // in which the session runs
	partial    []byte
	overlong   bool
	complaints []byte // the end of stderr
}

// read reads a channel to the session's end.
func (o *output) read(ctx context.Context, channel *link.Channel) (*protocol.Exit, error) {
	for {
		f, err := channel.Recv(ctx)
		if err != nil {
			return nil, err
		}
		switch f.Type {
		case protocol.TypeExit:
			exit := new(protocol.Exit)
			return exit, f.Decode(exit)
		case protocol.TypeGap:
			var gap protocol.Gap
			o.partial, o.overlong = nil, false
			if err = f.Decode(&gap); err == nil && o.gap != nil {
				err = o.gap(gap.Offset)
			}
		case protocol.TypeData:
			var d protocol.Data
			if d, err = f.Data(); err == nil {
				err = o.take(d)
				channel.Consumed(d, d.Offset+uint64(len(d.Bytes)))
			}
		}
		if err != nil {
			return nil, err
		}
	}
}

func (o *output) take(d protocol.Data) error {
	if o.limit > 0 && d.Offset+uint64(len(d.Bytes)) > o.limit {
		return errTooMuch
	}
	if d.Stream != protocol.Stdout {
		o.complaints = append(o.complaints, d.Bytes...)
		o.complaints = bytes.Clone(o.complaints[max(0, len(o.complaints)-maxComplaints):])
		return nil
	}
	end := d.Offset
	for piece := range bytes.Lines(d.Bytes) {
		end += uint64(len(piece))
		if o.overlong = o.overlong || len(o.partial)+len(piece) > maxLine; o.overlong {
			o.partial = nil
		} else {
			o.partial = append(o.partial, piece...)
		}
		if piece[len(piece)-1] != '\n' {
			break
		}
		line, skip := o.partial, o.overlong
		o.partial, o.overlong = nil, false
		if !skip {
			if err := o.line(line, end); err != nil {
				return err
			}
		}
	}
	return nil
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
