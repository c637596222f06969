package runner

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/link"
	"github.com/farhand/farhand/runner/enrollment"
	"github.com/farhand/farhand/runner/internal/journal"
	"github.com/farhand/farhand/runner/internal/session"
)

// entry is the little that the runner remembers of a session. The runner's lock guards it.
type entry struct {
	id     string
	folder session.Folder

	// These are closed in this order. What stands above known is fixed from then on.
	enrollment, user string
	terminal         bool
	abandoned        bool          // nothing ran, and the entry is gone
	known            chan struct{} // the session has a record, or is abandoned
	ended            chan struct{}
	saved            chan struct{} // its folder, not its holder, answers for it

	name      string
	info      *protocol.Session // until the folder has it
	watch     *session.Watch    // while the holder lives
	users     int               // open channels
	usage     int64
	logLimit  int64 // what the holder was last told
	endedAt   time.Time
	forgotten bool
}

func (r *runner) addLocked(id, enrollment, user string) *entry {
	e := &entry{
		id: id, folder: session.Folder(filepath.Join(sessionsDir(r.dirs), id)), enrollment: enrollment, user: user,
		known: make(chan struct{}), ended: make(chan struct{}), saved: make(chan struct{}),
	}
	r.sessions[id] = e
	return e
}

func isClosed(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func closeOnce(c chan struct{}) {
	if !isClosed(c) {
		close(c)
	}
}

func (e *entry) infoLocked() (_ protocol.Session, ok bool) {
	if e.info != nil {
		return *e.info, true
	}
	if !isClosed(e.saved) {
		return protocol.Session{}, false
	}
	rec, err := e.folder.Settle()
	return rec.Session, err == nil
}

func (e *entry) leaveLocked() {
	e.users--
	e.releaseLocked()
}

// releaseLocked lets the holder exit once no channel needs it.
func (e *entry) releaseLocked() {
	if e.watch != nil && e.users == 0 && (isClosed(e.saved) || e.forgotten) {
		e.watch.Release()
		e.watch = nil
	}
}

// forgetLocked drops an ended session. The caller removes its folder.
func (r *runner) forgetLocked(e *entry) {
	if !e.forgotten {
		e.forgotten = true
		delete(r.sessions, e.id)
		e.releaseLocked()
		r.reportLocked(e.enrollment, protocol.Report{Removed: []string{e.id}})
	}
}

// abandon drops an entry for which nothing has run.
func (r *runner) abandon(e *entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.sessions, e.id)
	delete(r.live, e)
	e.abandoned = true
	close(e.known)
}

func folders(dirs enrollment.Dirs) (all []session.Folder, _ error) {
	entries, err := os.ReadDir(sessionsDir(dirs))
	for _, dir := range entries {
		if dir.IsDir() && protocol.ValidID(dir.Name()) {
			all = append(all, session.Folder(filepath.Join(sessionsDir(dirs), dir.Name())))
		}
	}
	return all, err
}

// findSessions picks up what earlier runners left. It waits for no holder, since one may be stopped.
func (r *runner) findSessions() error {
	all, err := folders(r.dirs)
	for _, folder := range all {
		r.mu.Lock()
		e := r.addLocked(filepath.Base(string(folder)), "", "")
		r.mu.Unlock()
		if !folder.Held() {
			r.settle(e)
			continue
		}
		if rec, err := folder.Load(); err == nil {
			r.update(e, session.Update{Record: rec, Usage: folder.Usage()})
		}
		r.running.Go(func() { r.follow(e, nil) })
	}
	return err
}

// follow keeps e up to date for as long as its holder lives. It dials the holder if there is no watch.
func (r *runner) follow(e *entry, watch *session.Watch) {
	var backoff link.Backoff
	for {
		if watch == nil {
			watch, _ = e.folder.Watch()
		}
		if watch != nil {
			r.listen(e, watch)
			watch = nil
		}
		if r.ctx.Err() != nil {
			return
		}
		if !e.folder.Held() {
			r.settle(e)
			return
		}
		if backoff.Wait(r.ctx) != nil {
			return
		}
	}
}

func (r *runner) listen(e *entry, watch *session.Watch) {
	defer watch.Close()
	defer context.AfterFunc(r.ctx, watch.Close)()
	attach := func(watch *session.Watch) {
		r.mu.Lock()
		defer r.mu.Unlock()
		e.watch = watch
	}
	attach(watch)
	defer attach(nil)
	for {
		update, err := watch.Next()
		if err != nil {
			return
		}
		r.update(e, update)
	}
}

// settle takes the last word on a session from its folder.
func (r *runner) settle(e *entry) {
	usage := e.folder.Usage()
	r.mu.Lock()
	e.usage = usage // the holder drops what it kept for a client after its last news
	done, known := isClosed(e.saved) || e.forgotten, isClosed(e.known)
	r.mu.Unlock()
	if done {
		return
	}
	before, _ := e.folder.Load()
	rec, err := e.folder.Settle()
	switch {
	case err == nil:
		if !before.Session.State.Ended() {
			r.log.Warn("a session was lost", "session", e.id)
			r.note(journal.Entry{Event: journal.Lost, Session: e.id})
		}
		r.update(e, session.Update{Record: rec, Usage: usage, Saved: true})
	case !known:
		if errors.Is(err, fs.ErrNotExist) {
			_ = os.RemoveAll(string(e.folder))
		} else {
			r.log.Warn("passing over a session that cannot be read", "folder", e.folder, "error", err)
		}
		r.abandon(e)
	default:
		r.log.Warn("a session's files are gone", "session", e.id, "error", err)
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.live, e)
		closeOnce(e.ended)
		closeOnce(e.saved)
		r.forgetLocked(e)
	}
}

// update takes news of a session, and passes a change of state on to its relay.
func (r *runner) update(e *entry, u session.Update) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if u.Usage > e.usage {
		select {
		case r.prune <- struct{}{}:
		default:
		}
	}
	e.usage = u.Usage
	if e.forgotten || isClosed(e.saved) {
		e.releaseLocked()
		return
	}
	info := &u.Record.Session
	if !isClosed(e.known) {
		e.enrollment, e.user, e.name = u.Record.Enrollment, info.User, info.Name
		e.terminal = info.Mode == protocol.ModePTY
		r.live[e] = struct{}{}
		defer close(e.known) // the relay hears of a session before its client does
	}
	if e.info == nil || e.info.State != info.State {
		r.reportLocked(e.enrollment, protocol.Report{Sessions: protocol.Sessions{*info}})
	}
	e.info = info
	if info.State.Ended() {
		e.endedAt = time.UnixMilli(info.EndedAt)
		delete(r.live, e)
		closeOnce(e.ended)
	}
	if u.Saved {
		e.info = nil
		close(e.saved)
		e.releaseLocked()
	}
}
