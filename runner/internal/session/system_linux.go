package session

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/farhand/farhand/protocol/link"
)

const (
	getTermios = unix.TCGETS
	setTermios = unix.TCSETS
)

// executable is this very program, even after an upgrade has replaced its file.
func executable() (string, error) { return "/proc/self/exe", nil }

// nameProcess replaces the name "exe" that ps and top would show.
func nameProcess() { _ = os.WriteFile("/proc/self/comm", []byte("farhand-holder"), 0) }

// widenPipe makes room for one frame. More falls out of the processor's cache, and is slower.
func widenPipe(fd int) { _, _ = unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, link.MaxData) }
