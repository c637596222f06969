package link

import (
	"context"
	"fmt"
	"sync"

	"github.com/farhand/farhand/protocol"
)

// What a channel holds for its reader beyond its window: frames other than
// Data, and the headers of many small ones.
const (
	inboxSpare  = 2 * protocol.MaxFrame
	inboxFrames = 4 * framesPerMark * maxMarks
)

// Channel is one channel of a Mux. One goroutine at a time may call Recv and
// Consumed, and one Write.
type Channel struct {
	mux    *Mux
	number uint32
	window int

	held     *Buffer
	consumed uint64

	mu         sync.Mutex
	inbox      []parcel
	inboxBytes int
	pacer      *Pacer
	ackedAt    uint64 // the last Ack's offset
	cause      error
	arrival    chan struct{}
	credit     chan struct{}
	done       chan struct{}
}

type parcel struct {
	frame  protocol.Frame
	buffer *Buffer
}

func newChannel(m *Mux, number uint32, window int) *Channel {
	return &Channel{
		mux: m, number: number, window: window,
		arrival: make(chan struct{}, 1), credit: make(chan struct{}, 1), done: make(chan struct{}),
	}
}

func (c *Channel) startPacing(window int, terminal bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pacer = NewPacer(window, terminal)
}

func nudge(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (c *Channel) deliver(f protocol.Frame, keep func(protocol.Frame) (protocol.Frame, *Buffer)) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f.Type == protocol.TypeYield {
		if c.pacer != nil {
			c.pacer.Yield()
		}
		return nil
	}
	if f.Type == protocol.TypeAck {
		ack, err := f.Ack()
		if err != nil || c.pacer == nil {
			return err
		}
		c.ackedAt = ack.Offset
		nudge(c.credit)
		return c.pacer.Acked(ack.Bytes)
	}
	if c.inboxBytes += f.Size(); c.inboxBytes > c.window+inboxSpare || len(c.inbox) >= inboxFrames {
		return fmt.Errorf("%w: more was sent than the window of %d bytes allows", protocol.ErrMalformed, c.window)
	}
	f, buffer := keep(f)
	c.inbox = append(c.inbox, parcel{f, buffer})
	nudge(c.arrival)
	return nil
}

func (c *Channel) end(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cause == nil {
		c.cause = cause
		close(c.done)
	}
}

// Recv returns the next frame but Ack, which is valid until the next call.
// After the last it says why the channel ended: io.EOF for a deliberate Close.
func (c *Channel) Recv(ctx context.Context) (protocol.Frame, error) {
	c.held.Free()
	c.held = nil
	for {
		c.mu.Lock()
		if len(c.inbox) > 0 {
			next := c.inbox[0]
			c.inbox[0] = parcel{}
			if len(c.inbox) == 1 {
				c.inbox = c.inbox[:0] // a reader that keeps up reuses its place
			} else {
				c.inbox = c.inbox[1:]
			}
			c.inboxBytes -= next.frame.Size()
			c.mu.Unlock()
			c.held = next.buffer
			return next.frame, nil
		}
		cause := c.cause
		c.mu.Unlock()
		if cause != nil {
			return protocol.Frame{}, cause
		}
		select {
		case <-c.arrival:
		case <-c.done:
		case <-ctx.Done():
			return protocol.Frame{}, context.Cause(ctx)
		}
	}
}

// Consumed gives credit for d, whose reader would now resume at offset.
func (c *Channel) Consumed(d protocol.Data, offset uint64) {
	c.consumed += uint64(len(d.Bytes))
	if d.Ack {
		_ = c.Send(protocol.Ack{Bytes: c.consumed, Offset: offset}) // a dead link shows in Recv
	}
}

// Send sends any frame but Data.
func (c *Channel) Send(m protocol.Message) error { return c.mux.link.Send(c.number, m) }

// Write sends d in as many frames as credit asks for. With d.Ack, the last asks for an Ack.
func (c *Channel) Write(ctx context.Context, d protocol.Data) error {
	for len(d.Bytes) > 0 {
		piece := d
		if err := c.await(ctx, func() bool {
			n := min(c.pacer.Room(), len(d.Bytes))
			if n > 0 {
				piece.Bytes, piece.Ack = d.Bytes[:n], c.pacer.Sent(n, d.Ack && n == len(d.Bytes))
			}
			return n > 0
		}); err != nil {
			return err
		}
		if err := c.mux.link.WaitRoom(ctx); err != nil {
			return err
		}
		if err := c.mux.link.SendData(c.number, piece); err != nil {
			return err
		}
		d.Bytes, d.Offset = d.Bytes[len(piece.Bytes):], d.Offset+uint64(len(piece.Bytes))
	}
	return nil
}

// TryWrite is Write if d can leave at once, in one frame. It reports whether it did.
func (c *Channel) TryWrite(d protocol.Data) bool {
	c.mu.Lock()
	fits := c.cause == nil && len(d.Bytes) <= c.pacer.Room()
	if fits {
		d.Ack = c.pacer.Sent(len(d.Bytes), d.Ack)
	}
	c.mu.Unlock()
	return fits && c.mux.link.SendData(c.number, d) == nil
}

// await waits for Acks until satisfied, which runs under the lock.
func (c *Channel) await(ctx context.Context, satisfied func() bool) error {
	for {
		c.mu.Lock()
		cause := c.cause
		ok := cause == nil && satisfied()
		c.mu.Unlock()
		if ok || cause != nil {
			return cause
		}
		select {
		case <-c.credit:
		case <-c.done:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// Acked is the offset in the last Ack.
func (c *Channel) Acked() uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.ackedAt
}

// WaitAcked waits for an Ack with at least that offset. It counts as a Write.
func (c *Channel) WaitAcked(ctx context.Context, offset uint64) error {
	err := c.await(ctx, func() bool { return c.ackedAt >= offset })
	if c.Acked() >= offset {
		return nil
	}
	return err
}

// Done is closed when the channel has ended. Frames may still wait in it.
func (c *Channel) Done() <-chan struct{} { return c.done }

// Close ends the channel: deliberately, if cause is nil.
func (c *Channel) Close(cause error) {
	if c.mux.forget(c) {
		_ = c.Send(protocol.Close{Error: protocol.AsError(cause)})
	}
	if cause == nil {
		cause = ErrClosed
	}
	c.end(cause)
}
