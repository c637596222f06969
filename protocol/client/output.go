package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"syscall"

	"github.com/farhand/farhand/protocol"
)

// output is the receiving half of an attachment. Only its goroutine uses it.
type output struct {
	options *Options
	from    protocol.From // with offset, where the next connection starts
	offset  uint64
	closed  [protocol.Stderr + 1]bool // the streams whose reader has gone
}

// writeError is a failure of Stdout or Stderr, which no reconnect mends.
type writeError struct{ error }

func (e writeError) Unwrap() error { return e.error }

// receive passes on what conn brings, until the session's end or a break.
func (o *output) receive(ctx context.Context, conn *connection) (*protocol.Exit, error) {
	// A terminal keeps asking for the screen until it has had a whole one.
	if o.from == protocol.FromNow {
		o.offset = conn.opened.Offset
		if conn.opened.Session.Mode == protocol.ModePipes {
			o.from = protocol.FromOffset
		}
	}
	for stream, closed := range o.closed {
		if closed {
			_ = conn.channel.Send(protocol.End{Stream: protocol.Stream(stream)})
		}
	}
	o.tell(conn.opened)
	for {
		f, err := conn.channel.Recv(ctx)
		switch {
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case errors.Is(err, io.EOF) && o.options.Attach.NoFollow:
			return nil, nil
		case errors.Is(err, io.EOF):
			return nil, protocol.Errorf(protocol.CodeUnavailable, "the machine closed the channel")
		case err != nil:
			return nil, err
		case f.Type == protocol.TypeExit:
			exit := new(protocol.Exit)
			if err := f.Decode(exit); err != nil {
				return nil, err
			}
			return exit, nil
		case f.Type == protocol.TypeData:
			err = o.data(conn, f)
		default:
			err = o.other(f)
		}
		if err != nil {
			return nil, err
		}
	}
}

func (o *output) data(conn *connection, f protocol.Frame) error {
	d, err := f.Data()
	if err != nil {
		return err
	}
	switch d.Stream {
	case protocol.Screen:
		o.from, o.offset = protocol.FromNow, d.Offset
		err = o.write(conn, protocol.Stdout, d.Bytes)
	case protocol.Stdout, protocol.Stderr:
		if d.Offset != o.offset {
			return fmt.Errorf("%w: output from offset %d follows that up to %d", protocol.ErrMalformed, d.Offset, o.offset)
		}
		o.from = protocol.FromOffset
		o.offset += uint64(len(d.Bytes))
		err = o.write(conn, d.Stream, d.Bytes)
	}
	if err == nil {
		conn.channel.Consumed(d, o.offset)
	}
	return err
}

func (o *output) write(conn *connection, stream protocol.Stream, p []byte) error {
	w := o.options.Stdout
	if stream == protocol.Stderr {
		w = o.options.Stderr
	}
	if w == nil || o.closed[stream] {
		return nil
	}
	_, err := w.Write(p)
	switch {
	case err == nil:
	case errors.Is(err, syscall.EPIPE) && conn.opened.Write && conn.opened.Session.Mode == protocol.ModePipes:
		o.closed[stream] = true
		_ = conn.channel.Send(protocol.End{Stream: stream}) // the next connection repeats it
	default:
		return writeError{err}
	}
	return nil
}

func (o *output) other(f protocol.Frame) error {
	var m protocol.Message
	switch f.Type {
	case protocol.TypeEnd:
		m = new(protocol.End)
	case protocol.TypeGap:
		m = new(protocol.Gap)
	case protocol.TypeNotice:
		m = new(protocol.Notice)
	case protocol.TypeResize:
		m = new(protocol.Resize)
	case protocol.TypeState:
		m = new(protocol.State)
	default:
		return nil
	}
	if err := f.Decode(m); err != nil {
		return err
	}
	switch m := m.(type) {
	case *protocol.End:
		if m.Stream == protocol.Screen {
			o.from, o.offset = protocol.FromOffset, m.Offset
		}
		return nil
	case *protocol.Gap:
		o.offset = m.Offset
	}
	o.tell(m)
	return nil
}

func (o *output) tell(m protocol.Message) {
	if o.options.OnFrame != nil {
		o.options.OnFrame(m)
	}
}
