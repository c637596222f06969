package session

import (
	"time"

	"github.com/farhand/farhand/protocol"
)

const (
	// maxWriters bounds how many writers are remembered, beyond those attached.
	maxWriters = 512
	// disconnectGrace lets a client that asked for the session to end with it ride out a short break.
	disconnectGrace = 5 * time.Second
)

// progress is how far a writer has got. It is what makes input and signals exactly-once.
type progress struct {
	Input   uint64 `msgpack:"input,omitempty"` // written to the command
	Signals uint64 `msgpack:"signals,omitempty"`
}

// writer is one client's identity across its attachments.
type writer struct {
	progress
	accepted   uint64 // input that is written or queued
	inputEnded bool

	attempt    uint64
	attachment *attachment // nil while it is away
	lastSeen   time.Time
	size       protocol.Size

	// foreground says that the command waits for this writer, which has consumed output up to acknowledged.
	foreground   bool
	acknowledged uint64
	absence      *time.Timer
}

// writerLocked keeps each user's writers apart, so that nobody can fence another's.
func (s *session) writerLocked(user, id string) *writer {
	key := id + " " + user
	if w := s.writers[key]; w != nil {
		return w
	}
	if len(s.writers) >= maxWriters {
		s.forgetOldestWriterLocked()
	}
	w := &writer{lastSeen: time.Now()}
	s.writers[key] = w
	return w
}

func (s *session) forgetOldestWriterLocked() {
	oldest := ""
	for key, w := range s.writers {
		if w.attachment == nil && !w.foreground && (oldest == "" || w.lastSeen.Before(s.writers[oldest].lastSeen)) {
			oldest = key
		}
	}
	delete(s.writers, oldest)
}

// progressLocked is what to store at the end, when queued input counts as taken.
func (s *session) progressLocked() map[string]progress {
	all := map[string]progress{}
	for key, w := range s.writers {
		if p := (progress{Input: w.accepted, Signals: w.Signals}); p != (progress{}) {
			all[key] = p
		}
	}
	return all
}

// fenceLocked makes way for a writer's new attachment. An Open that was overtaken on its way is refused.
func (s *session) fenceLocked(w *writer, attempt uint64) error {
	replaced := protocol.Errorf(protocol.CodeConflict, "a newer connection of this client has taken over")
	if attempt < w.attempt {
		return replaced
	}
	w.attempt = attempt
	if old := w.attachment; old != nil {
		old.writer = nil
		old.closeLocked(replaced)
		s.leaveLocked(w, false)
	}
	return nil
}

func (s *session) joinLocked(w *writer, a *attachment) {
	w.attachment, a.writer = a, w
	w.stopWaiting()
	if !a.request.Foreground {
		return
	}
	for _, other := range s.writers {
		if other.attachment == nil {
			other.stopWaiting() // the person has moved to another device
		}
	}
	w.foreground, w.acknowledged = true, a.next
	if a.request.From == protocol.FromOffset {
		s.record.Delivered = max(s.record.Delivered, a.next)
	}
	s.seatLocked(w)
}

func (s *session) leaveLocked(w *writer, deliberate bool) {
	w.attachment, w.lastSeen = nil, time.Now()
	var successor *writer
	for _, a := range s.attachments {
		if other := a.writer; other != nil && other != w && other.foreground {
			successor = other
		}
	}
	if s.typist == w {
		s.typist = nil
		if successor != nil {
			s.seatLocked(successor)
		}
	}
	switch {
	case !w.foreground:
	case s.state().Ended() && !deliberate: // the log keeps the rest for its return
	case successor != nil, s.state().Ended():
		w.stopWaiting()
	case deliberate:
		s.giveUpOnLocked(w)
	case s.launch.KillOnDisconnect:
		s.awaitReturnLocked(w, min(s.launch.Reconnect, disconnectGrace))
	default:
		s.awaitReturnLocked(w, s.launch.Reconnect)
	}
}

// awaitReturnLocked gives a foreground writer some time to come back.
func (s *session) awaitReturnLocked(w *writer, patience time.Duration) {
	var timer *time.Timer
	timer = s.after(patience, func() {
		if w.absence == timer {
			s.giveUpOnLocked(w)
		}
	})
	w.absence = timer
	s.protectLocked()
}

func (s *session) giveUpOnLocked(w *writer) {
	w.stopWaiting()
	s.protectLocked()
	if s.launch.KillOnDisconnect {
		s.killLocked()
	}
}

func (w *writer) stopWaiting() {
	if w.absence != nil {
		w.absence.Stop()
	}
	w.foreground, w.absence = false, nil
}

// seatLocked makes w the typist, and gives the pty its size.
func (s *session) seatLocked(w *writer) {
	if !s.terminal() || s.state().Ended() {
		return
	}
	if s.typist != w {
		s.typist = w
		s.protectLocked()
	}
	size := w.size
	if !size.Valid() || size == *s.record.Session.Size {
		return
	}
	s.record.Session.Size = &size
	s.screen.Resize(size.Cols, size.Rows)
	s.stdio.out.resize(size)
	for _, a := range s.attachments {
		switch {
		case a.done, a.cursor != nil, a.request.From == protocol.FromNowhere:
		case a.drawing != nil:
			a.cursor = s.log.Tail(a.next)
		default:
			a.tellSize(size)
		}
	}
	s.log.Resize(logSize(size))
}
