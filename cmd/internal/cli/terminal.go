package cli

import (
	"os"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// IsTerminal reports whether f is a terminal.
func IsTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// Interactive reports whether a question can be asked.
func Interactive() bool { return IsTerminal(os.Stdin) && IsTerminal(os.Stderr) }

// Colorful reports whether what goes to f may have colour.
func Colorful(f *os.File) bool {
	return os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" && IsTerminal(f)
}

func isRaw(f *os.File) bool {
	modes, err := unix.IoctlGetTermios(int(f.Fd()), getTermios)
	return err == nil && modes.Oflag&unix.OPOST == 0
}
