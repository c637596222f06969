package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/link"
)

const (
	// maxUnsent is how far a writer may run ahead of the link.
	maxUnsent = 2 * link.MaxData
	// keystroke is the most that a writer sends itself, to save waking the sender.
	keystroke = 512
)

// input is the sending half of an attachment. It keeps each byte until the
// holder has acknowledged it:
//
//	base ≤ acked ≤ sent ≤ written
type input struct {
	mu      sync.Mutex
	changed *sync.Cond
	chunks  []*link.Buffer // from base to written; only ever appended to

	base, acked, sent, written uint64
	awaited                    uint64 // somebody waits until this much is acknowledged

	idle    *link.Channel // set while its sender has nothing to do
	closed  bool
	failure error
}

func newInput() *input {
	in := new(input)
	in.changed = sync.NewCond(&in.mu)
	return in
}

func (in *input) write(p []byte) (int, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.idle != nil && in.sent == in.written && !in.closed && len(p) > 0 && len(p) <= keystroke &&
		in.idle.TryWrite(protocol.Data{Stream: protocol.Stdin, Offset: in.sent, Bytes: p}) {
		in.appendLocked(p)
		in.sent = in.written
		in.trimLocked(in.idle.Acked())
		return len(p), nil
	}
	return in.queueLocked(p, false)
}

func (in *input) queueLocked(p []byte, await bool) (n int, _ error) {
	for {
		for in.written-in.sent >= maxUnsent && in.failure == nil {
			in.changed.Wait()
		}
		switch {
		case in.failure != nil:
			return n, in.failure
		case in.closed:
			return n, io.ErrClosedPipe
		}
		piece := p[n:min(len(p), n+link.MaxData)]
		in.appendLocked(piece)
		in.changed.Broadcast()
		if n += len(piece); n == len(p) {
			if await && n > 0 {
				in.awaited = in.written
			}
			return n, nil
		}
	}
}

func (in *input) appendLocked(p []byte) {
	if len(p) == 0 {
		return
	}
	if n := len(in.chunks); n == 0 || len(in.chunks[n-1].Bytes)+len(p) > min(cap(in.chunks[n-1].Bytes), link.MaxData) {
		in.chunks = append(in.chunks, link.NewBuffer(len(p)))
	}
	last := in.chunks[len(in.chunks)-1]
	last.Bytes = append(last.Bytes, p...)
	in.written += uint64(len(p))
}

func (in *input) trimLocked(acked uint64) {
	in.acked = max(in.acked, min(acked, in.sent))
	for len(in.chunks) > 0 && in.base+uint64(len(in.chunks[0].Bytes)) <= in.acked {
		in.base += uint64(len(in.chunks[0].Bytes))
		in.chunks[0].Free()
		in.chunks = in.chunks[1:]
	}
}

// unsentLocked returns the next bytes to send.
func (in *input) unsentLocked() []byte {
	start := in.written
	for i := len(in.chunks) - 1; ; i-- {
		if start -= uint64(len(in.chunks[i].Bytes)); start <= in.sent {
			return in.chunks[i].Bytes[in.sent-start:]
		}
	}
}

// deliver writes p, and waits for its acknowledgement.
func (in *input) deliver(ctx context.Context, p []byte) error {
	defer context.AfterFunc(ctx, in.wake)()
	in.mu.Lock()
	defer in.mu.Unlock()
	if _, err := in.queueLocked(p, true); err != nil {
		return err
	}
	for end := in.awaited; in.acked < end; in.changed.Wait() {
		if err := errors.Join(in.failure, context.Cause(ctx)); err != nil {
			return err
		}
	}
	return nil
}

func (in *input) wake() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.changed.Broadcast()
}

func (in *input) close() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.closed = true
	in.changed.Broadcast()
}

var errEnded = protocol.Errorf(protocol.CodeConflict, "the session has ended")

// finish fails every write from now on.
func (in *input) finish(cause error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.failure = cause; cause == nil {
		in.failure = errEnded
	}
	in.changed.Broadcast()
}

// resume goes on from where the holder says that it got to.
func (in *input) resume(offset uint64) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	if offset < in.acked || offset > in.written {
		return fmt.Errorf("%w: the machine asks for input from offset %d, and %d to %d is at hand", protocol.ErrMalformed, offset, in.acked, in.written)
	}
	in.sent = offset
	in.trimLocked(offset)
	in.changed.Broadcast()
	return nil
}

// send sends on channel until that fails or ctx ends.
func (in *input) send(ctx context.Context, channel *link.Channel) {
	defer context.AfterFunc(ctx, in.wake)()
	in.mu.Lock()
	defer in.mu.Unlock()
	var err error
	for ended := false; err == nil && ctx.Err() == nil; {
		switch awaited := in.awaited; {
		case in.sent < in.written:
			d := protocol.Data{Stream: protocol.Stdin, Offset: in.sent, Bytes: in.unsentLocked()}
			d.Ack = awaited > d.Offset
			in.mu.Unlock()
			err = channel.Write(ctx, d)
			in.mu.Lock()
			in.sent += uint64(len(d.Bytes))
		case in.closed && !ended:
			ended = true
			err = channel.Send(protocol.End{Stream: protocol.Stdin, Offset: in.written})
		case in.acked < awaited:
			in.mu.Unlock()
			err = channel.WaitAcked(ctx, awaited)
			in.mu.Lock()
		default:
			in.idle = channel
			in.changed.Wait()
			in.idle = nil
			continue
		}
		in.trimLocked(channel.Acked())
		in.changed.Broadcast()
	}
	in.trimLocked(channel.Acked()) // the last Ack may have come just before the Exit
}
