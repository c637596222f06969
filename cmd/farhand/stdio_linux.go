package main

import (
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/farhand/farhand/protocol/nonblock"
)

// quickReader is f, made ready for a session's input.
func quickReader(f *os.File) io.Reader {
	if t := prepare(f, os.O_RDONLY); t != nil {
		return t
	}
	return f
}

// quickWriter is f, made ready for a session's output.
func quickWriter(f *os.File) io.Writer {
	if t := prepare(f, os.O_WRONLY); t != nil {
		return t
	}
	return f
}

// prepare opens a pty or an unnamed pipe anew, since the description that this
// process shares with others must not be made non-blocking. It widens a pipe.
func prepare(f *os.File, access int) *polled {
	const pipeSize = 1 << 20
	path := "/proc/self/fd/" + strconv.Itoa(int(f.Fd()))
	switch target, _ := os.Readlink(path); {
	case strings.HasPrefix(target, "pipe:"):
		_, _ = unix.FcntlInt(f.Fd(), unix.F_SETPIPE_SZ, pipeSize)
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
	return &polled{raw}
}

type polled struct{ raw syscall.RawConn }

func (p *polled) Read(b []byte) (int, error) { return nonblock.Read(p.raw, b) }

func (p *polled) Write(b []byte) (int, error) { return nonblock.Write(p.raw, b) }
