package session

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/text"
	"github.com/farhand/farhand/protocol/timeslice"
	"github.com/farhand/farhand/runner/internal/journal"
	"github.com/farhand/farhand/runner/internal/outlog"
	"github.com/farhand/farhand/runner/sandbox"
	"github.com/farhand/farhand/runner/screen"
)

const (
	// killGrace is the time between TERM and the end of the whole tree.
	killGrace = 5 * time.Second
	// saveRetry is how often a holder tries a full disk again.
	saveRetry = 10 * time.Second
)

// session is one command and everybody who is attached to it. One lock guards
// it all. Nothing under that lock waits for a client or for the command.
type session struct {
	folder   Folder
	launch   *Launch      // nil for an ended session that was read from its folder
	forwards atomic.Int32 // connections being forwarded

	ended      chan struct{}
	finished   chan struct{} // closed when the holder may exit
	finishOnce sync.Once

	mu     sync.Mutex
	record Record // what it points to is replaced, never changed

	stdio    *stdio
	process  *sandbox.Process
	banner   string // describes the box, until somebody has seen it
	exposed  string // warns of paths that the box did not hide for a moment
	killing  bool
	timedOut bool

	log      *outlog.Log
	screen   *screen.Screen // nil on pipes
	room     sync.Cond      // the pumps wait here for foreground clients
	draining bool           // the command has exited
	warned   bool           // of the log's trouble
	tidy     tidier

	attachments []*attachment
	writers     map[string]*writer
	typist      *writer // sets a pty's size and pace
	input       inputQueue

	watchers    map[chan struct{}]struct{}
	connections int
	saved       bool
	released    bool
}

func newSession(folder Folder, launch *Launch) *session {
	s := &session{
		folder: folder, launch: launch,
		ended: make(chan struct{}), finished: make(chan struct{}),
		writers: map[string]*writer{}, watchers: map[chan struct{}]struct{}{},
	}
	s.room.L = &s.mu
	return s
}

func (s *session) state() protocol.SessionState { return s.record.Session.State }

func (s *session) terminal() bool { return s.record.Session.Mode == protocol.ModePTY }

// beginLocked starts the command, or the wait for its approval.
func (s *session) beginLocked() {
	s.record = s.launch.Record
	var size outlog.Size
	if s.terminal() {
		size = logSize(*s.record.Session.Size)
		s.screen = screen.New(int(size.Cols), int(size.Rows))
		if s.launch.Light {
			s.screen.SetLight()
		}
	}
	s.log = outlog.New(string(s.folder), s.launch.LogLimit, size)
	// The record comes first: where there is none, a runner knows that nothing has run.
	err := s.folder.save(s.record)
	if err != nil {
		err = Unwritable(err)
	} else if s.stdio, err = openStdio(s.record.Session.Size); err != nil {
		err = fmt.Errorf("the machine cannot open the command's streams: %w", err)
	}
	if err != nil {
		s.endLocked(protocol.Exit{Error: protocol.AsError(err)})
		return
	}
	if s.launch.NoInput && !s.terminal() {
		s.stdio.in.Close()
	}
	if id := s.launch.Foreground; id != "" {
		w := s.writerLocked(s.record.Session.User, id)
		w.foreground = true
		s.awaitReturnLocked(w, s.launch.Reconnect)
	}
	if approval := s.record.Session.Approval; approval != nil {
		s.after(time.Until(time.UnixMilli(approval.ExpiresAt)), s.expireLocked)
		return
	}
	s.startLocked()
}

// expireLocked ends a session that still waits for its approval.
func (s *session) expireLocked() {
	if approval := s.record.Session.Approval; approval != nil {
		s.endLocked(protocol.Exit{Error: protocol.Errorf(protocol.CodeForbidden,
			"nobody approved the grant %s in time", strings.Join(approval.Grants, ", ")).
			WithHint("run it again, and have %s answer with: farhand approvals", strings.Join(approval.Approvers, " or "))})
	}
}

// Unwritable explains a failure to make a session's files.
func Unwritable(cause error) *protocol.Error {
	return protocol.Errorf(protocol.CodeInternal, "the machine cannot record a new session: %v", cause).
		WithHint("if its disk is full, free some space, for example with: farhand rm SESSION")
}

// after calls f under the lock.
func (s *session) after(d time.Duration, f func()) *time.Timer {
	return time.AfterFunc(d, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		f()
	})
}

func (s *session) startLocked() {
	process, err := sandbox.Start(s.launch.Box, sandbox.Command{
		Path: s.launch.Path, Args: s.launch.Argv, Env: s.launch.Env, Dir: s.record.Session.Cwd,
		Stdin: s.stdio.child[0], Stdout: s.stdio.child[1], Stderr: s.stdio.child[2], Terminal: s.terminal(),
		OnExposed: s.warnOfExposure,
	})
	if !s.terminal() { // a pty stays open, for a command that closes it and later opens /dev/tty
		s.stdio.closeChild()
	}
	if err != nil {
		s.endLocked(protocol.Exit{Error: protocol.AsError(err)})
		return
	}
	s.process = process
	if s.terminal() {
		s.banner = process.Description().Line()
		timeslice.Shorten() // only now, or the command would inherit it
	}
	if s.launch.Timeout > 0 {
		s.after(s.launch.Timeout, func() {
			s.timedOut = !s.draining && !s.killing
			s.killLocked()
		})
	}
	var pumps sync.WaitGroup
	pumps.Go(func() { s.pump(s.stdio.out, outlog.Stdout) })
	if !s.terminal() {
		pumps.Go(func() { s.pump(s.stdio.err, outlog.Stderr) })
	}
	go s.reap(&pumps)
}

// warnOfExposure tells those who are attached, and leaves the last warning for those who come later.
func (s *session) warnOfExposure(path string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.exposed = fmt.Sprintf("%s was replaced, and the session could read it for a moment; the sandbox hides it again", text.Line(path))
	s.noticeLocked(s.exposed)
	s.journal(journal.Entry{Event: journal.Exposed, Detail: path})
}

// reap ends the session when the command has exited and its last output is logged.
func (s *session) reap(pumps *sync.WaitGroup) {
	status, err := s.process.Wait()
	s.mu.Lock()
	s.draining = true
	s.room.Broadcast()
	s.mu.Unlock()
	for _, p := range []*port{s.stdio.out, s.stdio.err} {
		if p != nil {
			_ = p.SetReadDeadline(time.Unix(1, 0))
		}
	}
	pumps.Wait()

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.terminal() {
		s.deliverLocked(outlog.Stdout, s.screen.Flush())
	}
	exit := protocol.Exit{Code: status.Code}
	if status.Signal != 0 {
		exit = signalled(status.Signal)
	}
	exit.TimedOut, exit.Error = s.timedOut, protocol.AsError(err)
	s.endLocked(exit)
}

func signalled(signal syscall.Signal) protocol.Exit {
	return protocol.Exit{Code: 128 + int(signal), Signal: strings.TrimPrefix(unix.SignalName(signal), "SIG")}
}

// cancelLocked ends a session that still waits, and no other.
func (s *session) cancelLocked(exit protocol.Exit) {
	if s.state() == protocol.Waiting {
		s.endLocked(exit)
	}
}

func (s *session) endLocked(exit protocol.Exit) {
	s.record.end(protocol.Exited, exit)
	s.record.Writers = s.progressLocked()
	if s.stdio != nil {
		s.stdio.close()
	}
	entry := journal.Entry{Event: journal.Ended, Status: new(exit.Status())}
	if exit.Error != nil {
		entry.Detail = exit.Error.Message
	}
	s.journal(entry)
	s.saveEndLocked()
	close(s.ended)
	for _, a := range s.attachments {
		a.flushLocked()
	}
}

// saveEndLocked writes the ended session down. Until that works, the holder stays to answer for it.
func (s *session) saveEndLocked() {
	s.log.Close()
	s.saved = s.folder.save(s.record) == nil && !s.log.InMemory()
	if !s.saved {
		s.after(saveRetry, s.saveEndLocked)
	}
	s.publishLocked()
	s.finishIfDoneLocked()
}

func (s *session) journal(entry journal.Entry) {
	entry.Session = s.record.Session.ID
	_ = s.launch.Journal.Append(entry) // a full disk stops no session, and the runner reports it
}

// killLocked asks the command to end, and then makes it.
func (s *session) killLocked() {
	if s.killing || s.state().Ended() {
		return
	}
	s.killing = true
	s.signalLocked(syscall.SIGTERM)
	if s.process != nil {
		s.signalLocked(syscall.SIGCONT) // a stopped command would not see the TERM
		time.AfterFunc(killGrace, func() { s.process.Kill() })
	}
}

func (s *session) signalLocked(signal syscall.Signal) {
	switch {
	case s.state() == protocol.Running:
		_ = s.process.Signal(signal) // it may have just exited
	case signal == syscall.SIGINT, signal == syscall.SIGTERM, signal == syscall.SIGQUIT, signal == syscall.SIGHUP, signal == syscall.SIGKILL:
		s.cancelLocked(signalled(signal))
	}
}

func parseSignal(name string) (syscall.Signal, error) {
	if signal := unix.SignalNum("SIG" + name); signal != 0 {
		return signal, nil
	}
	return 0, protocol.Errorf(protocol.CodeInvalid, "the machine has no signal %.20q", name).
		WithHint("use a name such as TERM, INT, HUP or KILL")
}

func (s *session) noticeLocked(line string) {
	for _, a := range s.attachments {
		a.send(protocol.Notice{Text: line})
	}
}

func logSize(size protocol.Size) outlog.Size {
	return outlog.Size{Cols: uint16(size.Cols), Rows: uint16(size.Rows)}
}

func wireSize(size outlog.Size) protocol.Size {
	return protocol.Size{Cols: int(size.Cols), Rows: int(size.Rows)}
}
