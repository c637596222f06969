package session

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/runner/internal/outlog"
)

// Folder is the path of a session's folder. It holds the record, the log's
// segments and the holder's socket. The holder keeps the folder locked, and is
// its only writer for as long as it lives.
type Folder string

const (
	recordFile = "record"
	socketFile = "socket"
	// crashFile is the holder's stderr, and so stays empty unless it panics.
	crashFile = "stderr"
)

// Record is what is known of a session without its holder. It is stored as
// msgpack, since arguments need not be UTF-8.
type Record struct {
	Session protocol.Session `msgpack:"session"`
	// Enrollment names the relay that opened the session. No other can reach it.
	Enrollment string `msgpack:"enrollment"`
	// Delivered is where the last foreground client stopped reading.
	Delivered uint64 `msgpack:"delivered,omitempty"`
	// Writers lets a writer that was cut off resume after the session's end.
	Writers map[string]progress `msgpack:"writers,omitempty"`
}

func (f Folder) path(name string) string { return filepath.Join(string(f), name) }

// Load reads the record. An error wraps fs.ErrNotExist if the command was never started.
func (f Folder) Load() (Record, error) {
	var rec Record
	b, err := os.ReadFile(f.path(recordFile))
	if err == nil {
		err = protocol.Unmarshal(b, &rec)
	}
	if err != nil {
		return Record{}, fmt.Errorf("read the record of session %s: %w", filepath.Base(string(f)), err)
	}
	return rec, nil
}

// save replaces the record in one step. It does not sync, which would be the
// slowest part of a short command.
func (f Folder) save(rec Record) error {
	b, err := protocol.Marshal(rec)
	if err != nil {
		return err
	}
	temp := f.path(recordFile + ".new")
	if err := os.WriteFile(temp, b, 0o600); err != nil {
		return err
	}
	return os.Rename(temp, f.path(recordFile))
}

// Held reports whether the session's holder is alive.
func (f Folder) Held() bool {
	lock, err := f.lock(unix.LOCK_SH | unix.LOCK_NB)
	if err == nil {
		// Closing would not unlock while a child between fork and exec has a copy.
		_ = unix.Flock(int(lock.Fd()), unix.LOCK_UN)
		lock.Close()
	}
	return err != nil && !errors.Is(err, fs.ErrNotExist)
}

func (f Folder) lock(how int) (*os.File, error) {
	dir, err := os.Open(string(f))
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(dir.Fd()), how); err != nil {
		dir.Close()
		return nil, os.NewSyscallError("flock", err)
	}
	return dir, nil
}

// Settle returns the final record of a session whose holder is gone. One that
// had not ended is lost.
func (f Folder) Settle() (Record, error) {
	rec, err := f.Load()
	if err != nil || rec.Session.State.Ended() {
		return rec, err
	}
	cause := protocol.Errorf(protocol.CodeLost, "the session was lost: the machine restarted, or the session's holder was killed")
	rec.end(protocol.Lost, protocol.Exit{Error: cause.WithHint("its output is kept: farhand logs %s", rec.Session.ID)})
	_ = f.save(rec) // on a full disk, the next start comes to the same conclusion
	return rec, nil
}

// Usage is the size of the session's log on disk.
func (f Folder) Usage() int64 { return outlog.Usage(string(f)) }

func (r *Record) end(state protocol.SessionState, exit protocol.Exit) {
	if exit.Error != nil {
		exit.Code = exit.Error.Status()
	}
	r.Session.State, r.Session.Exit, r.Session.Approval = state, &exit, nil
	r.Session.EndedAt = time.Now().UnixMilli()
}
