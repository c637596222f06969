package session

import (
	"fmt"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/link"
	"github.com/farhand/farhand/runner/internal/outlog"
)

// How far behind a terminal may be before it gets the screen afresh in place of
// the output. One that is typed on would rather have its scrollback exact.
const (
	viewerLag     = 2 * maxBurst
	foregroundLag = 1 << 20
)

// attachment is one client's channel to a session. It gets output straight from
// the pumps while it keeps up, and from the log while it does not. The session's
// lock guards it.
type attachment struct {
	session *session
	link    *link.Link
	request protocol.Attach
	writer  *writer // nil for a viewer

	pacer        *link.Pacer
	sent         uint64 // bytes on this channel
	asked, acked uint64 // of those
	next         uint64 // the offset of the next output to send
	stop         uint64 // where a client that does not follow is done
	size         protocol.Size

	cursor  *outlog.Cursor // nil while it is up to date
	rest    outlog.Record  // what is left to send of the cursor's last record
	drawing []byte         // what is left to send of a screen
	done    bool           // no more output is due

	received uint64 // bytes of input on this channel
}

func (a *attachment) send(m protocol.Message) { _ = a.link.Send(Channel, m) } // a dead link shows in Recv

// closeLocked ends the channel from this side. The runner then ends the link.
func (a *attachment) closeLocked(cause error) {
	a.done = true
	a.send(protocol.Close{Error: protocol.AsError(cause)})
}

// placeLocked sets where output starts.
func (a *attachment) placeLocked() error {
	s := a.session
	a.stop = s.log.End()
	switch a.request.From {
	case protocol.FromNowhere:
		a.next = a.stop
		return nil
	case protocol.FromNow:
		if s.terminal() {
			a.drawLocked(true)
			return nil
		}
		a.next = min(s.record.Delivered, a.stop)
	case protocol.FromOffset:
		// A lost session's log may end before what its client has already seen.
		if a.next = a.request.Offset; a.next > a.stop && s.state() != protocol.Lost {
			return protocol.Errorf(protocol.CodeInvalid, "cannot resume at byte %d: the session has written only %d", a.next, a.stop)
		}
	}
	if a.next < a.stop {
		a.cursor = s.log.Seek(a.next)
	}
	return nil
}

// room is how much new output the client takes at once.
func (a *attachment) room() int {
	if a.cursor != nil || a.drawing != nil {
		return 0
	}
	return a.pacer.Room()
}

// offerLocked passes on output that is about to be logged.
func (a *attachment) offerLocked(stream outlog.Kind, out []byte) {
	if a.done || a.cursor != nil || a.request.From == protocol.FromNowhere {
		return
	}
	if a.drawing == nil && !a.request.NoFollow {
		out = a.sendOutput(stream, out)
	}
	if len(out) > 0 {
		a.cursor = a.session.log.Tail(a.next)
	}
}

// sendOutput sends what there is credit for, and returns the rest.
func (a *attachment) sendOutput(stream outlog.Kind, out []byte) []byte {
	name := protocol.Stdout
	if stream == outlog.Stderr {
		name = protocol.Stderr
	}
	for len(out) > 0 {
		n := a.sendData(name, out)
		if n == 0 {
			break
		}
		a.next += uint64(n)
		out = out[n:]
	}
	return out
}

func (a *attachment) sendData(stream protocol.Stream, b []byte) int {
	n := min(a.pacer.Room(), len(b))
	if n <= 0 {
		return 0
	}
	// On pipes the next client goes on where this one stopped, so that must be known even for a trickle.
	ask := a.pacer.Sent(n, a.request.Foreground && a.asked == a.acked && !a.session.terminal())
	if a.sent += uint64(n); ask {
		a.asked = a.sent
	}
	_ = a.link.SendData(Channel, protocol.Data{Stream: stream, Offset: a.next, Ack: ask, Bytes: b[:n]})
	return n
}

// flushLocked sends what is due and there is credit for: a screen, the log, the exit.
func (a *attachment) flushLocked() {
	s := a.session
	for !a.done {
		switch {
		case a.drawing != nil:
			if !a.sendDrawing() {
				return
			}
		case a.request.NoFollow && a.next >= a.stop:
			a.closeLocked(nil)
		case a.cursor != nil:
			if a.pacer.Room() <= 0 {
				return
			}
			a.catchUpLocked()
		case s.state().Ended():
			a.done = true
			a.send(*s.record.Session.Exit)
		default:
			return
		}
	}
}

func (a *attachment) sendDrawing() (complete bool) {
	for len(a.drawing) > 0 {
		n := a.sendData(protocol.Screen, a.drawing)
		if n == 0 {
			return false
		}
		a.drawing = a.drawing[n:]
	}
	a.drawing = nil
	a.send(protocol.End{Stream: protocol.Screen, Offset: a.next})
	return true
}

// catchUpLocked takes one step through the log.
func (a *attachment) catchUpLocked() {
	s := a.session
	lag := uint64(viewerLag)
	if a.request.Foreground {
		lag = foregroundLag
	}
	if a.displays() && s.log.End()-a.next > lag {
		a.drawLocked(a.request.Foreground || s.state().Ended())
		return
	}
	if len(a.rest.Data) > 0 {
		a.rest.Data = a.sendOutput(a.rest.Kind, a.rest.Data)
		return
	}

	size := a.size
	rec, more := a.cursor.Next()
	for ; more && rec.Kind == outlog.Resize; rec, more = a.cursor.Next() {
		size = wireSize(rec.Size)
	}
	if !more {
		a.cursor, rec = nil, outlog.Record{Offset: s.log.End()}
	}
	if rec.Offset > a.next {
		if a.displays() {
			a.drawLocked(true)
			return
		}
		a.send(protocol.Gap{Offset: rec.Offset, Missed: rec.Offset - a.next})
		a.next = rec.Offset
	}
	a.tellSize(size)
	a.rest = rec
}

func (a *attachment) displays() bool { return a.request.Display && a.session.terminal() }

// drawLocked skips to the present, with a drawing of the screen.
func (a *attachment) drawLocked(scrollback bool) {
	s := a.session
	a.drawing, a.next = s.screenLocked().Snapshot(scrollback), s.log.End()
	a.cursor, a.rest = nil, outlog.Record{}
	if a.size.Valid() { // else Opened is yet to give it
		a.tellSize(*s.record.Session.Size)
	}
	s.noteTrafficLocked(len(a.drawing))
}

func (a *attachment) tellSize(size protocol.Size) {
	if size != a.size {
		a.size = size
		a.send(protocol.Resize(size))
	}
}

func (a *attachment) ackLocked(ack protocol.Ack) error {
	if ack.Offset > a.next {
		return fmt.Errorf("%w: output up to %d acknowledged, of %d sent", protocol.ErrMalformed, ack.Offset, a.next)
	}
	if err := a.pacer.Acked(ack.Bytes); err != nil {
		return err
	}
	a.acked = ack.Bytes
	s := a.session
	if w := a.writer; w != nil && w.foreground {
		w.acknowledged = max(w.acknowledged, ack.Offset)
		s.record.Delivered = max(s.record.Delivered, ack.Offset)
	}
	a.flushLocked()
	s.protectLocked()
	return nil
}
