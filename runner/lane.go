package runner

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/link"
	"github.com/farhand/farhand/runner/internal/session"
)

const (
	maxChannels = 8192 // on one lane
	// maxUnread is more than a client that keeps to its window can leave a holder to read.
	maxUnread = protocol.MaxWindow + 2*protocol.MaxFrame
	// maxEarly bounds the frames that follow an Open before its answer.
	maxEarly = protocol.MaxFrame
)

// lane is one link to a relay. It passes each channel's frames to and from that
// channel's own link to a holder, and changes only their numbers.
type lane struct {
	relay   *relay
	number  int
	link    *link.Link
	began   time.Time
	greeted bool // the relay's Hello has come

	mu       sync.Mutex
	channels map[uint32]*channel
}

// channel is one channel of a lane. The lane's lock guards it.
type channel struct {
	number  uint32
	cancel  context.CancelFunc
	inner   *link.Link // to whatever serves it; nil until the Open is admitted
	early   []protocol.Frame
	size    int // of early
	traffic traffic
}

// run returns why the link has ended.
func (ln *lane) run(ctx context.Context) error {
	var channels sync.WaitGroup
	defer channels.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(ctx, func() { ln.link.Abort(link.ErrClosed) })()

	ln.began = time.Now()
	ln.link.GiveWayTo(ln.relay.runner.typing)
	_ = ln.link.Send(0, protocol.Hello{Version: protocol.Version(), Features: protocol.Features(), Lane: ln.number})
	if ln.number == 0 {
		channels.Go(func() { ln.relay.introduce(ctx, ln.link) })
	}
	for {
		f, err := ln.link.Recv()
		switch {
		case err != nil:
			return err
		case f.Channel == 0:
			if f.Type == protocol.TypeHello && !ln.greeted {
				if ln.greeted = true; ln.number == 0 {
					ln.relay.noteConnected()
				}
			}
		case f.Type == protocol.TypeOpen:
			ln.open(ctx, f, &channels)
		default:
			ln.pass(f)
		}
	}
}

func (ln *lane) open(ctx context.Context, f protocol.Frame, channels *sync.WaitGroup) {
	ln.mu.Lock()
	defer ln.mu.Unlock()
	open := new(protocol.Open)
	err := f.Decode(open)
	switch {
	case ln.channels[f.Channel] != nil:
		ln.dropLocked(ln.channels[f.Channel], protocol.Errorf(protocol.CodeInvalid, "channel %d was opened twice", f.Channel))
	case err != nil:
		ln.sendClose(f.Channel, protocol.Errorf(protocol.CodeInvalid, "bad frame: %v", err))
	case len(ln.channels) >= maxChannels:
		ln.sendClose(f.Channel, protocol.Errorf(protocol.CodeLimit, "the machine has reached its limit of %d open channels", maxChannels))
	default:
		c := &channel{number: f.Channel}
		ctx, c.cancel = context.WithCancel(ctx)
		ln.channels[c.number] = c
		channels.Go(func() { ln.serve(ctx, c, open) })
	}
}

// pass hands a frame from the relay on. It never waits: a holder that does not read loses its channel.
func (ln *lane) pass(f protocol.Frame) {
	ln.mu.Lock()
	defer ln.mu.Unlock()
	c := ln.channels[f.Channel]
	switch {
	case c == nil:
		return
	case c.inner == nil && c.size+f.Size() > maxEarly, c.inner != nil && c.inner.Queued() > maxUnread:
		ln.dropLocked(c, protocol.Errorf(protocol.CodeUnavailable, "the session does not take what is sent to it"))
		return
	case c.inner == nil:
		c.early, c.size = append(c.early, f.Clone()), c.size+f.Size()+128
	default:
		_ = c.inner.Forward(session.Channel, f) // a dead holder shows in serve
		if c.traffic.inbound(f) {
			_ = ln.link.Send(c.number, protocol.Yield{})
		}
	}
	if f.Type == protocol.TypeClose {
		// Whatever serves the channel reads up to the Close, and then ends the inner link.
		delete(ln.channels, c.number)
	}
}

func (ln *lane) dropLocked(c *channel, cause error) {
	c.cancel()
	if ln.channels[c.number] == c {
		delete(ln.channels, c.number)
		ln.sendClose(c.number, cause)
	}
}

func (ln *lane) sendClose(number uint32, cause error) {
	_ = ln.link.Send(number, protocol.Close{Error: protocol.AsError(cause)})
}

// serve is the life of one channel.
func (ln *lane) serve(ctx context.Context, c *channel, open *protocol.Open) {
	rl := ln.relay
	r := rl.runner
	r.mu.Lock()
	rl.countChannelLocked(+1)
	r.mu.Unlock()

	req := &request{relay: rl, Open: open}
	inner, err := r.connect(ctx, req)
	if err == nil {
		err = ln.carry(ctx, c, req, inner)
	} else if ctx.Err() == nil {
		r.noteRefusal(req, err)
	}
	ln.mu.Lock()
	ln.dropLocked(c, err)
	ln.mu.Unlock()

	r.mu.Lock()
	defer r.mu.Unlock()
	rl.countChannelLocked(-1)
	if req.entry != nil {
		req.entry.leaveLocked()
	}
}

// carry passes frames from inner to the relay, and returns why the channel ends: nil if deliberately.
func (ln *lane) carry(ctx context.Context, c *channel, req *request, inner *link.Link) error {
	defer inner.Abort(link.ErrClosed)
	defer context.AfterFunc(ctx, func() { inner.Abort(link.ErrClosed) })()
	broken := protocol.Errorf(protocol.CodeUnavailable, "the runner's connection to the session broke")

	_ = inner.Send(session.Channel, req.Open)
	inner.GiveWayTo(ln.relay.runner.typing)
	c.traffic = traffic{typing: ln.relay.runner.typing, terminal: req.Kind == protocol.KindAttach && req.entry.terminal}
	ln.mu.Lock()
	for _, f := range c.early {
		_ = inner.Forward(session.Channel, f)
	}
	c.inner, c.early = inner, nil
	ln.mu.Unlock()

	for {
		f, err := inner.Recv()
		if refusal, ok := errors.AsType[*protocol.Error](err); ok {
			return refusal
		}
		if err != nil {
			return broken
		}
		switch f.Type {
		case protocol.TypeExit:
			req.awaitEnd(ctx)
		case protocol.TypeClose:
			var closing protocol.Close
			if err := f.Decode(&closing); err != nil {
				return err
			}
			if closing.Error != nil {
				return closing.Error
			}
			if req.is(protocol.OpKill) && ln.holds(c) {
				req.awaitEnd(ctx)
			}
			return nil
		}
		if ln.link.WaitRoom(ctx) != nil || ln.link.Forward(c.number, f) != nil {
			return broken
		}
		if c.traffic.outbound(f) {
			_ = inner.Send(session.Channel, protocol.Yield{})
		}
	}
}

func (ln *lane) holds(c *channel) bool {
	ln.mu.Lock()
	defer ln.mu.Unlock()
	return ln.channels[c.number] == c
}
