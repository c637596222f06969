package session

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/farhand/farhand/protocol/link"
	"github.com/farhand/farhand/runner/internal/outlog"
)

const (
	// busyPipe is a read that suggests that the pipe is too small.
	busyPipe = 32 << 10
	// maxDrain is more than a pipe holds. Anything beyond it comes from a
	// descendant that outlived the command.
	maxDrain = 2 << 20
)

// pump carries one of the command's streams to the log and to the clients.
func (s *session) pump(p *port, stream outlog.Kind) {
	r := newReader(p, s.terminal())
	for {
		limit, draining := s.awaitRoom()
		if draining {
			break
		}
		err := r.await(limit)
		s.take(stream, r)
		if err != nil { // the stream's end, or the deadline that says that the command has exited
			break
		}
	}
	for drained := 0; drained < maxDrain; {
		r.poll(link.MaxData)
		n := s.take(stream, r)
		if n == 0 {
			return
		}
		drained += n
	}
}

// take delivers what r has read, and returns how much that was.
func (s *session) take(stream outlog.Kind, r *reader) int {
	b := r.buffer
	if b == nil {
		return 0
	}
	r.buffer = nil
	defer b.Free()
	if !r.terminal && len(b.Bytes) >= busyPipe {
		r.port.widen()
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	out := b.Bytes
	if r.terminal {
		var answer []byte
		out, answer = s.screen.Feed(out)
		s.answerLocked(answer)
	}
	s.deliverLocked(stream, out)
	return len(b.Bytes)
}

// awaitRoom holds the command back for its foreground clients, and returns how much they take now.
func (s *session) awaitRoom() (limit int, draining bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for !s.draining {
		if limit := s.roomLocked(); limit > 0 {
			return limit, false
		}
		s.room.Wait()
	}
	return 0, true
}

// roomLocked follows the typist alone on a pty, so that a terminal left
// attached on a sleeping laptop does not stop the one in use.
func (s *session) roomLocked() int {
	room := link.MaxData
	for _, w := range s.writers {
		switch {
		case !w.foreground, s.terminal() && (w != s.typist || w.attachment == nil):
		case w.attachment == nil:
			return 0
		default:
			room = min(room, w.attachment.room())
		}
	}
	return room
}

// deliverLocked sends output straight to the clients that are up to date, and logs it.
func (s *session) deliverLocked(stream outlog.Kind, out []byte) {
	if len(out) == 0 {
		return
	}
	for _, a := range s.attachments {
		a.offerLocked(stream, out)
	}
	if s.log.Append(stream, out) {
		s.publishLocked()
	}
	if trouble := s.log.Trouble(); trouble != nil && !s.warned {
		s.warned = true
		s.noticeLocked(troubleNotice(trouble))
	}
	s.noteTrafficLocked(len(out))
}

func troubleNotice(trouble error) string {
	if path, ok := errors.AsType[*os.PathError](trouble); ok {
		trouble = path.Err
	}
	return fmt.Sprintf("the machine's disk takes no more of this session's log (%v); the session goes on, but older output is dropped", trouble)
}

// protectLocked keeps in the log what a foreground client has yet to acknowledge.
func (s *session) protectLocked() {
	keep := uint64(outlog.KeepNothing)
	for _, w := range s.writers {
		if w.foreground && (!s.terminal() || w == s.typist && w.attachment != nil) {
			keep = min(keep, w.acknowledged)
		}
	}
	s.log.Keep(keep)
	s.room.Broadcast()
}

const (
	tidyAfter   = 3 * time.Second
	tidyTraffic = 256 << 10
)

// tidier gives memory back once after heavy traffic. An idle holder has no
// timer running, and would otherwise keep its buffers for minutes.
type tidier struct {
	traffic int
	armed   bool
}

func (s *session) noteTrafficLocked(n int) {
	if s.tidy.traffic += n; s.tidy.armed || s.tidy.traffic < tidyTraffic || s.launch == nil {
		return
	}
	s.tidy = tidier{armed: true}
	s.after(tidyAfter, func() {
		s.tidy.armed = false
		if s.noteTrafficLocked(0); !s.tidy.armed {
			runtime.GC() // pools are emptied by the second collection
			debug.FreeOSMemory()
		}
	})
}
