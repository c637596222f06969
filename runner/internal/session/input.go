package session

import (
	"bytes"
	"fmt"
	"syscall"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/link"
)

const (
	// terminalWindow is small because a Ctrl-C waits behind whatever was pasted before it.
	terminalWindow = 64 << 10
	// maxQueuedInput bounds what all writers together may leave waiting for the command.
	maxQueuedInput = 4 * protocol.MaxWindow
	// maxQueuedAnswers is where a program that asks and never reads stops getting answers.
	maxQueuedAnswers = 2 * terminalWindow
	// pieceCost is the least that a piece of input takes up while it waits.
	pieceCost = 1 << 10

	keyInterrupt = 'C' - '@'
	keyEOF       = 'D' - '@'
)

// inputQueue holds the input that the command has not taken yet. While it is
// empty, input is written straight from the link's read loop.
type inputQueue struct {
	pieces  []piece
	cost    int
	midLine bool // the last byte for a pty ended no line
}

// piece is one step of input: bytes, then perhaps an Ack, or the end.
type piece struct {
	bytes  []byte
	buffer *link.Buffer
	end    bool

	writer   *writer
	upTo     uint64      // the writer's offset after this piece
	ackTo    *attachment // if it asked
	ackBytes uint64
}

func (p piece) cost() int { return max(len(p.bytes), pieceCost) }

func (s *session) inputWindow() int {
	if s.terminal() {
		return terminalWindow
	}
	return protocol.MaxWindow
}

// inputLocked takes a Data frame. After a break a writer starts again from what
// the command has got, so the frame may repeat bytes that are still queued.
func (a *attachment) inputLocked(d protocol.Data) error {
	s, w := a.session, a.writer
	end := d.Offset + uint64(len(d.Bytes))
	switch {
	case d.Stream != protocol.Stdin:
		return nil
	case d.Offset > w.accepted:
		return fmt.Errorf("%w: input from offset %d follows that up to %d", protocol.ErrMalformed, d.Offset, w.accepted)
	case end > w.Input+uint64(s.inputWindow()):
		return fmt.Errorf("%w: more input than the window of %d bytes allows", protocol.ErrMalformed, s.inputWindow())
	case s.input.cost > maxQueuedInput:
		return protocol.Errorf(protocol.CodeLimit, "%d MiB of input already wait for the command to read them", maxQueuedInput>>20)
	}
	a.received += uint64(len(d.Bytes))
	fresh := d.Bytes[min(w.accepted, end)-d.Offset:]
	w.accepted = max(w.accepted, end)
	if s.terminal() && len(fresh) > 0 {
		s.typedLocked(w, fresh)
	}
	p := piece{bytes: fresh, writer: w, upTo: w.accepted}
	if d.Ack {
		p.ackTo, p.ackBytes = a, a.received
	}
	s.enqueueLocked(p)
	s.noteTrafficLocked(len(fresh))
	return nil
}

func (s *session) typedLocked(w *writer, keys []byte) {
	if w.foreground || w.size.Valid() { // farhand send is nobody's terminal
		s.seatLocked(w)
	}
	last := keys[len(keys)-1]
	s.input.midLine = last != '\n' && last != '\r'
	if s.state() == protocol.Waiting && bytes.IndexByte(keys, keyInterrupt) >= 0 {
		s.cancelLocked(signalled(syscall.SIGINT)) // there is no process yet for the pty to signal
	}
}

// endInputLocked closes a pipe. A pty cannot be half closed, and gets what a person would type.
func (s *session) endInputLocked(w *writer, offset uint64) error {
	switch {
	case offset != w.accepted:
		return fmt.Errorf("%w: input ends at offset %d, and %d bytes have come", protocol.ErrMalformed, offset, w.accepted)
	case w.inputEnded:
	case !s.terminal():
		s.enqueueLocked(piece{end: true})
	case s.input.midLine:
		s.enqueueLocked(piece{bytes: []byte{keyEOF, keyEOF}})
	default:
		s.enqueueLocked(piece{bytes: []byte{keyEOF}})
	}
	w.inputEnded = true
	return nil
}

// answerLocked gives the program the terminal's answer to its queries.
func (s *session) answerLocked(answer []byte) {
	if len(answer) > 0 && s.input.cost < maxQueuedAnswers {
		s.enqueueLocked(piece{bytes: answer})
	}
}

// enqueueLocked has done with p.bytes when it returns.
func (s *session) enqueueLocked(p piece) {
	if s.state().Ended() {
		p.bytes, p.end = nil, false
	}
	q := &s.input
	if len(q.pieces) == 0 {
		if len(p.bytes) > 0 {
			p.bytes = p.bytes[s.stdio.in.tryWrite(p.bytes):]
		}
		if len(p.bytes) == 0 {
			s.completeLocked(p)
			return
		}
		go s.feed()
	}
	p.buffer = link.NewBuffer(len(p.bytes))
	p.bytes = append(p.buffer.Bytes, p.bytes...)
	q.pieces, q.cost = append(q.pieces, p), q.cost+p.cost()
}

// feed writes the queue to the command as it reads, and returns when the queue is empty.
func (s *session) feed() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.terminal() {
		s.stdio.in.widen()
	}
	q := &s.input
	for len(q.pieces) > 0 {
		p := q.pieces[0]
		s.mu.Unlock()
		_, _ = s.stdio.in.writer.Write(p.bytes) // a command that has closed its input wants no more
		s.mu.Lock()
		q.pieces[0] = piece{}
		q.pieces, q.cost = q.pieces[1:], q.cost-p.cost()
		p.buffer.Free()
		s.completeLocked(p)
	}
	q.pieces = nil
}

func (s *session) completeLocked(p piece) {
	if p.end {
		s.stdio.in.Close()
	}
	if p.writer != nil {
		p.writer.Input = p.upTo
	}
	if p.ackTo != nil {
		p.ackTo.send(protocol.Ack{Bytes: p.ackBytes, Offset: p.upTo})
	}
}
