package agents

import (
	"bytes"
	"context"
	"errors"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/agent"
	"github.com/farhand/farhand/protocol/link"
)

const (
	outputWindow  = 256 << 10
	maxLine       = 2 * agent.MaxRequest // a longer line is skipped
	maxComplaints = 2048
)

var errTooMuch = errors.New("too much output")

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
