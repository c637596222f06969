package main

import (
	"io"
	"os"
	"strconv"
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

// prepare widens a pipe. A pty it opens anew, since the description that this
// process shares with its shell must not be made non-blocking.
func prepare(f *os.File, access int) *polledTerminal {
	const pipeSize, ptyMajor = 1 << 20, 136
	var stat unix.Stat_t
	if unix.Fstat(int(f.Fd()), &stat) != nil {
		return nil
	}
	if stat.Mode&unix.S_IFMT == unix.S_IFIFO {
		_, _ = unix.FcntlInt(f.Fd(), unix.F_SETPIPE_SZ, pipeSize)
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFCHR || unix.Major(stat.Rdev) != ptyMajor {
		return nil
	}
	own, err := os.OpenFile("/proc/self/fd/"+strconv.Itoa(int(f.Fd())), access|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return nil
	}
	raw, err := own.SyscallConn()
	if err != nil {
		return nil
	}
	return &polledTerminal{own, raw}
}

type polledTerminal struct {
	file *os.File
	raw  syscall.RawConn
}

func (t *polledTerminal) Read(p []byte) (int, error) { return nonblock.Read(t.raw, p) }

func (t *polledTerminal) Write(p []byte) (int, error) {
	n, err := nonblock.TryWrite(t.raw, p)
	if err != nil || n == len(p) {
		return n, err
	}
	rest, err := t.file.Write(p[n:])
	return n + rest, err
}
