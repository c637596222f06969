package cli

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/farhand/farhand/protocol/home"
)

// A relay records its URL in a file, and holds a lock on that file for as long
// as it serves. So nobody sends a secret to whatever took its port afterwards.

func servedFile() (string, error) {
	state, err := home.Relay.State()
	return filepath.Join(state, "url"), err
}

// MarkServing says that the recorded URL is this process's, until release.
func MarkServing() (release func()) {
	path, err := servedFile()
	if err != nil {
		return func() {}
	}
	f, err := os.Open(path)
	if err != nil {
		return func() {}
	}
	_ = syscall.FcntlFlock(f.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_RDLCK})
	return func() { f.Close() }
}

// Stopped reports whether url is that of this account's own relay, which is not running.
func Stopped(url string) bool {
	last, serving := Served()
	return url == last && !serving
}

// ForgetStopped gives up url, which another relay now serves, if it is that of a stopped one.
func ForgetStopped(url string) error {
	path, err := servedFile()
	if err == nil && Stopped(url) {
		return os.Remove(path)
	}
	return nil
}

// Served returns the URL that this account's relay served last, and whether it still does.
func Served() (url string, serving bool) {
	path, err := servedFile()
	if err != nil {
		return "", false
	}
	f, err := os.Open(path)
	if err != nil {
		return "", false
	}
	defer f.Close()
	content, _ := io.ReadAll(io.LimitReader(f, 4096))
	// Asking takes no lock, so two who ask at once do not take each other for the relay.
	lock := syscall.Flock_t{Type: syscall.F_WRLCK}
	err = syscall.FcntlFlock(f.Fd(), syscall.F_GETLK, &lock)
	return strings.TrimSpace(string(content)), err == nil && lock.Type != syscall.F_UNLCK
}
