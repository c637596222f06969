package session

import (
	"context"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/link"
	"github.com/farhand/farhand/protocol/text"
	"github.com/farhand/farhand/runner/internal/journal"
	"github.com/farhand/farhand/runner/internal/outlog"
	"github.com/farhand/farhand/runner/screen"
)

// serveQuery returns an error if it refuses the query, and otherwise answers it.
func (s *session) serveQuery(l *link.Link, open *protocol.Open) error {
	s.mu.Lock()
	answer, err := s.actLocked(open.Query, open.Caller)
	info := s.record.Session
	s.mu.Unlock()
	if err != nil {
		return err
	}
	stream := link.AcceptStream(l, Channel, open, protocol.Opened{Session: &info})
	if answer != nil {
		err = answer(stream)
	}
	stream.CloseWithError(err)
	return nil
}

// actLocked does what q asks. What is left to do without the lock, it returns.
func (s *session) actLocked(q *protocol.Query, caller protocol.Caller) (answer func(*link.Stream) error, _ error) {
	if !caller.Write && q.Op != protocol.OpScreen && q.Op != protocol.OpExport {
		return nil, ErrViewOnly
	}
	switch q.Op {
	case protocol.OpStart:
		if exit := s.record.Session.Exit; exit != nil && exit.Error != nil {
			return nil, exit.Error
		}
		return nil, nil
	case protocol.OpKill:
		s.killLocked()
		return func(stream *link.Stream) error {
			select {
			case <-s.ended:
			case <-stream.Done():
			}
			return nil
		}, nil
	case protocol.OpSignal:
		signal, err := parseSignal(q.Signal)
		if err != nil {
			return nil, err
		}
		if s.state().Ended() {
			return nil, protocol.Errorf(protocol.CodeConflict, "the session has already ended")
		}
		s.signalLocked(signal)
		return nil, nil
	case protocol.OpDecide:
		return nil, s.decideLocked(caller.User, q)
	case protocol.OpScreen:
		if !s.terminal() {
			return nil, protocol.Errorf(protocol.CodeConflict, "the session runs on pipes, and has no screen").
				WithHint("read its output with: farhand logs %s", s.record.Session.ID)
		}
		shown := s.screenLocked().Text(false)
		return func(stream *link.Stream) error {
			_, err := io.WriteString(stream, shown)
			return err
		}, nil
	case protocol.OpExport:
		return func(stream *link.Stream) error { return s.export(stream) }, nil
	}
	return nil, protocol.Errorf(protocol.CodeUnsupported, "the session, started by Farhand %s, has no query %.40q", protocol.Version(), q.Op)
}

// ErrViewOnly refuses a change to a caller who may only watch.
var ErrViewOnly = protocol.Errorf(protocol.CodeForbidden, "you may only view this session")

func (s *session) decideLocked(user string, q *protocol.Query) error {
	// The timer stands still while the machine sleeps.
	if due := s.record.Session.Approval; due != nil && time.Now().UnixMilli() >= due.ExpiresAt {
		s.expireLocked()
	}
	approval := s.record.Session.Approval
	if approval == nil {
		return protocol.Errorf(protocol.CodeConflict, "the session no longer waits for an approval")
	}
	grants := strings.Join(approval.Grants, ", ")
	if !slices.Contains(approval.Approvers, user) {
		return protocol.Errorf(protocol.CodeForbidden, "the machine's policy lets only %s approve the grant %s",
			strings.Join(approval.Approvers, " or "), grants)
	}
	reason := text.Shorten(q.Reason, 1000)
	entry := journal.Entry{Event: journal.Denied, User: user, Grants: approval.Grants, Detail: reason}
	if !q.Approve {
		s.journal(entry)
		denial := protocol.Errorf(protocol.CodeForbidden, "%s denied the grant %s", user, grants)
		if reason != "" {
			denial.Message += ": " + reason
		}
		s.endLocked(protocol.Exit{Error: denial})
		return nil
	}
	entry.Event = journal.Approved
	s.journal(entry)
	s.record.Session.State, s.record.Session.Approval = protocol.Running, nil
	if s.startLocked(); s.state().Ended() {
		return nil
	}
	_ = s.folder.save(s.record) // until the end, a live holder is asked rather than its folder
	s.publishLocked()
	for _, a := range s.attachments {
		a.send(protocol.State{Session: s.record.Session})
	}
	s.showBannerLocked()
	return nil
}

// screenLocked returns a pty's screen. Where the holder has gone, it is played back from the log.
func (s *session) screenLocked() *screen.Screen {
	if s.screen != nil {
		return s.screen
	}
	size := *s.record.Session.Size
	s.screen = screen.New(size.Cols, size.Rows)
	cursor := s.log.Seek(0)
	for rec, more := cursor.Next(); more; rec, more = cursor.Next() {
		if rec.Kind == outlog.Resize {
			size = wireSize(rec.Size)
			s.screen.Resize(size.Cols, size.Rows)
		} else {
			s.screen.Feed(rec.Data)
		}
	}
	s.record.Session.Size = &size
	return s.screen
}

// Kill ends the session as farhand kill would, and waits for that. It needs no runner.
func (f Folder) Kill(ctx context.Context) error {
	l, err := f.Dial()
	if err == nil {
		mux := link.NewMux(l)
		defer mux.Abort()
		var channel *link.Channel
		channel, _, err = mux.Open(ctx, protocol.Open{
			Kind: protocol.KindQuery, Session: filepath.Base(string(f)),
			Caller: protocol.Caller{Owner: true, Write: true}, Query: &protocol.Query{Op: protocol.OpKill},
		})
		for err == nil {
			_, err = channel.Recv(ctx)
		}
	}
	if errors.Is(err, io.EOF) || !f.Held() {
		return nil
	}
	if rec, _ := f.Load(); rec.Session.State.Ended() {
		return nil // it ended by itself, and the holder is on its way out
	}
	return err
}
