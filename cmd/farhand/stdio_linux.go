package main

import (
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/farhand/farhand/protocol/link"
	"github.com/farhand/farhand/protocol/nonblock"
)

// quickReader is f, made ready for a session's input.
func quickReader(f *os.File) io.Reader {
	if raw := prepare(f, os.O_RDONLY); raw != nil {
		return nonblock.NewReader(raw)
	}
	return f
}

// quickWriter is f, made ready for a session's output.
func quickWriter(f *os.File) io.Writer {
	if raw := prepare(f, os.O_WRONLY); raw != nil {
		return nonblock.NewWriter(raw)
	}
	return f
}

// prepare opens a pty or an unnamed pipe anew, since the description that this
// process shares with others must not be made non-blocking. It widens a pipe.
func prepare(f *os.File, access int) syscall.RawConn {
	// Opened anew, the wrong end of a pipe would work, and take somebody else's bytes.
	flags, err := unix.FcntlInt(f.Fd(), unix.F_GETFL, 0)
	if mode := flags & unix.O_ACCMODE; err != nil || mode != access && mode != unix.O_RDWR {
		return nil
	}
	path := "/proc/self/fd/" + strconv.Itoa(int(f.Fd()))
	switch target, _ := os.Readlink(path); {
	case strings.HasPrefix(target, "pipe:"):
		if size, _ := unix.FcntlInt(f.Fd(), unix.F_GETPIPE_SZ, 0); size < link.MaxData {
			_, _ = unix.FcntlInt(f.Fd(), unix.F_SETPIPE_SZ, link.MaxData)
		}
	case !strings.HasPrefix(target, "/dev/pts/") || target == "/dev/pts/ptmx":
		return nil
	}
	own, err := os.OpenFile(path, access|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return nil
	}
	raw, err := own.SyscallConn()
	if err != nil {
		return nil
	}
	return raw
}
