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
	_ = syscall.Flock(int(f.Fd()), syscall.LOCK_SH)
	return func() { f.Close() }
}

// Stopped reports whether url is that of this account's own relay, which is not running.
func Stopped(url string) bool {
	last, serving := Served()
	return url == last && !serving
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
	return strings.TrimSpace(string(content)), syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == syscall.EWOULDBLOCK
}
