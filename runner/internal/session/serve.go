package session

import (
	"errors"
	"io"
	"slices"
	"syscall"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/link"
	"github.com/farhand/farhand/runner/internal/outlog"
)

// maxAttachments bounds the work that each piece of output causes.
const maxAttachments = 256

// Serve answers one channel for a session that has ended and been saved, as its holder would.
func (f Folder) Serve(l *link.Link) {
	s := newSession(f, nil)
	var err error
	if s.record, err = f.Settle(); err == nil {
		s.log, err = outlog.Open(string(f))
	}
	if err != nil {
		refuse(l, err)
		return
	}
	for key, p := range s.record.Writers {
		s.writers[key] = &writer{progress: p, accepted: p.Input}
	}
	close(s.ended)
	s.serve(l)
}

// refuse closes the channel, and reads on until the runner has ended the link.
func refuse(l *link.Link, cause error) {
	_ = l.Send(Channel, protocol.Close{Error: protocol.AsError(cause)})
	for {
		if _, err := l.Recv(); err != nil {
			return
		}
	}
}

// serve answers the one channel on l. The runner has checked that the caller may reach this session.
func (s *session) serve(l *link.Link) {
	defer l.Close()
	f, err := l.Recv()
	for err == nil && f.Channel == 0 {
		f, err = l.Recv()
	}
	if err != nil {
		return
	}
	open := new(protocol.Open)
	if err = f.Decode(open); err == nil {
		err = open.Check()
	}
	if err != nil {
		refuse(l, err)
		return
	}
	switch open.Kind {
	case protocol.KindAttach:
		err = s.serveAttachment(l, open)
	case protocol.KindQuery:
		err = s.serveQuery(l, open)
	case protocol.KindForward:
		err = s.serveForward(l, open)
	default:
		err = protocol.Errorf(protocol.CodeUnsupported, "the session has no channels of kind %s", open.Kind)
	}
	if err != nil {
		refuse(l, err)
	}
}

func (s *session) serveAttachment(l *link.Link, open *protocol.Open) error {
	s.mu.Lock()
	a, err := s.attachLocked(l, open)
	s.mu.Unlock()
	if err != nil {
		return err
	}
	for {
		f, err := l.Recv()
		s.mu.Lock()
		if err != nil {
			err = link.ErrCut
		} else {
			err = a.handleLocked(f)
		}
		if err != nil {
			s.detachLocked(a, errors.Is(err, io.EOF))
		}
		s.mu.Unlock()
		switch {
		case errors.Is(err, io.EOF), errors.Is(err, link.ErrCut):
			return nil
		case errors.Is(err, protocol.ErrMalformed):
			return protocol.Errorf(protocol.CodeInvalid, "bad frame: %v", err)
		case err != nil:
			return err
		}
	}
}

func (s *session) attachLocked(l *link.Link, open *protocol.Open) (*attachment, error) {
	if len(s.attachments) >= maxAttachments {
		return nil, protocol.Errorf(protocol.CodeLimit, "the session has reached its limit of %d clients", maxAttachments)
	}
	a := &attachment{session: s, link: l, request: *open.Attach}
	a.pacer = link.NewPacer(open.Window, s.terminal() && (a.request.Foreground || a.request.Display))
	// A lost session does not know how far its writers had got.
	writes := a.request.Writer != "" && open.Caller.Write && s.state() != protocol.Lost
	a.request.Foreground = a.request.Foreground && writes && !a.request.NoFollow && a.request.From != protocol.FromNowhere

	var w *writer
	if writes {
		w = s.writerLocked(open.Caller.User, a.request.Writer)
		if err := s.fenceLocked(w, a.request.Attempt); err != nil {
			return nil, err
		}
		if a.request.Size != nil {
			w.size = *a.request.Size
			s.seatLocked(w) // before the screen is drawn
		}
	}
	if err := a.placeLocked(); err != nil {
		return nil, err
	}
	info := s.record.Session
	if info.Size != nil {
		a.size = *info.Size
	}
	opened := protocol.Opened{Session: &info, Window: s.inputWindow(), Offset: a.next, Write: writes}
	if writes {
		opened.Input, opened.Signals = w.Input, w.Signals
		s.joinLocked(w, a)
	}
	s.attachments = append(s.attachments, a)
	a.send(opened)
	s.showBannerLocked()
	if s.exposed != "" {
		a.send(protocol.Notice{Text: s.exposed})
	}
	if s.warned {
		a.send(protocol.Notice{Text: troubleNotice(s.log.Trouble())})
	}
	a.flushLocked()
	s.protectLocked()
	return a, nil
}

// showBannerLocked describes the box to the first person at the terminal.
func (s *session) showBannerLocked() {
	for _, a := range s.attachments {
		if s.banner != "" && a.request.Foreground && a.request.Display {
			a.send(protocol.Notice{Text: s.banner})
			s.banner = ""
		}
	}
}

func (s *session) detachLocked(a *attachment, deliberate bool) {
	a.done = true
	s.attachments = slices.DeleteFunc(s.attachments, func(other *attachment) bool { return other == a })
	if w := a.writer; w != nil {
		s.leaveLocked(w, deliberate)
	}
	s.protectLocked()
}

// handleLocked acts on one frame. It returns io.EOF for a deliberate Close.
func (a *attachment) handleLocked(f protocol.Frame) error {
	s, w := a.session, a.writer
	switch f.Type {
	case protocol.TypeAck:
		ack, err := f.Ack()
		if err != nil {
			return err
		}
		return a.ackLocked(ack)
	case protocol.TypeYield:
		a.pacer.Yield()
	case protocol.TypeClose:
		var closing protocol.Close
		if err := f.Decode(&closing); err != nil || closing.Error != nil {
			return link.ErrCut
		}
		return io.EOF
	}
	if w == nil { // a viewer changes nothing, and neither does a writer's fenced channel
		return nil
	}
	switch f.Type {
	case protocol.TypeData:
		data, err := f.Data()
		if err != nil {
			return err
		}
		return a.inputLocked(data)
	case protocol.TypeEnd:
		var end protocol.End
		if err := f.Decode(&end); err != nil {
			return err
		}
		if end.Stream == protocol.Stdin {
			return s.endInputLocked(w, end.Offset)
		}
		s.closeOutputLocked(end.Stream)
	case protocol.TypeResize:
		var size protocol.Resize
		if err := f.Decode(&size); err != nil {
			return err
		}
		if protocol.Size(size).Valid() {
			w.size = protocol.Size(size)
			if s.typist == nil || s.typist == w {
				s.seatLocked(w)
			}
		}
	case protocol.TypeSignal:
		var numbered protocol.Signal
		if err := f.Decode(&numbered); err != nil || numbered.Number <= w.Signals {
			return err
		}
		w.Signals = numbered.Number
		if signal, err := parseSignal(numbered.Name); err != nil {
			a.send(protocol.Notice{Text: err.Error()})
		} else {
			s.signalLocked(signal)
		}
	}
	return nil
}

// closeOutputLocked shows the command that the reader of a stream has gone.
func (s *session) closeOutputLocked(stream protocol.Stream) {
	switch {
	case s.state().Ended():
	case s.terminal() && stream == protocol.Stdout:
		s.signalLocked(syscall.SIGHUP)
	case stream == protocol.Stdout:
		s.stdio.out.Close()
	case stream == protocol.Stderr && !s.terminal():
		s.stdio.err.Close()
	}
}
