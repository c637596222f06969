package session

import (
	"os"

	"golang.org/x/sys/unix"
)

const (
	getTermios = unix.TCGETS
	setTermios = unix.TCSETS
)

// executable is this very program, even after an upgrade has replaced its file.
func executable() (string, error) { return "/proc/self/exe", nil }

// nameProcess replaces the name "exe" that ps and top would show.
func nameProcess() { _ = os.WriteFile("/proc/self/comm", []byte("farhand-holder"), 0) }

func widenPipe(fd int) { _, _ = unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, 1<<20) }
