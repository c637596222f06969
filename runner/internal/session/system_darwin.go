package session

import (
	"os"

	"golang.org/x/sys/unix"
)

const (
	getTermios = unix.TIOCGETA
	setTermios = unix.TIOCSETA
)

func executable() (string, error) { return os.Executable() }

func nameProcess() {}

// widenPipe does nothing: macOS sizes pipes by itself.
func widenPipe(int) {}
