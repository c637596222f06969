package session

import (
	"os"
	"sync"
	"syscall"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/nonblock"
)

// port is the holder's end of one of a command's streams. It never blocks a
// thread, and can be tried without waiting.
type port struct {
	*os.File
	raw     syscall.RawConn
	writer  *nonblock.Writer
	widened sync.Once
}

// stdio is a command's standard streams. On a pty, in and out are the master and err is nil.
type stdio struct {
	in, out, err *port
	child        [3]*os.File
}

func openStdio(size *protocol.Size) (*stdio, error) {
	if size != nil {
		return openTerminal(*size)
	}
	var s stdio
	for i, end := range []**port{&s.in, &s.out, &s.err} {
		ours, theirs, err := os.Pipe()
		if err != nil {
			return nil, err
		}
		if i == 0 {
			ours, theirs = theirs, ours
		}
		if err := unix.SetNonblock(int(theirs.Fd()), false); err != nil {
			return nil, err
		}
		s.child[i] = theirs
		if *end, err = newPort(ours); err != nil {
			return nil, err
		}
	}
	return &s, nil
}

func openTerminal(size protocol.Size) (*stdio, error) {
	blocking, slave, err := pty.Open()
	if err != nil {
		return nil, err
	}
	defer blocking.Close()
	fd, err := unix.FcntlInt(blocking.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.SetNonblock(fd, true); err != nil {
		return nil, err
	}
	master, err := newPort(os.NewFile(uintptr(fd), "pty"))
	if err != nil {
		return nil, err
	}
	// Without IUTF8, backspace in a line being typed erases one byte of a character.
	modes, err := unix.IoctlGetTermios(int(slave.Fd()), getTermios)
	if err != nil {
		return nil, err
	}
	modes.Iflag |= unix.IUTF8
	if err := unix.IoctlSetTermios(int(slave.Fd()), setTermios, modes); err != nil {
		return nil, err
	}
	master.resize(size)
	return &stdio{in: master, out: master, child: [3]*os.File{slave, slave, slave}}, nil
}

func newPort(f *os.File) (*port, error) {
	raw, err := f.SyscallConn()
	return &port{File: f, raw: raw, writer: nonblock.NewWriter(raw)}, err
}

func (s *stdio) closeChild() {
	for _, f := range s.child {
		f.Close()
	}
}

func (s *stdio) close() {
	s.closeChild()
	for _, p := range []*port{s.in, s.out, s.err} {
		if p != nil {
			p.Close()
		}
	}
}

// control runs use on the descriptor, unless the port has been closed.
func (p *port) control(use func(fd int)) { _ = p.raw.Control(func(fd uintptr) { use(int(fd)) }) }

func (p *port) resize(size protocol.Size) {
	p.control(func(fd int) {
		_ = unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Col: uint16(size.Cols), Row: uint16(size.Rows)})
	})
}

// widen enlarges a pipe once it has proved busy. Enlarging every pipe would use
// up the user's allowance, after which all their new pipes are tiny.
func (p *port) widen() {
	p.widened.Do(func() { p.control(widenPipe) })
}

// tryWrite writes what fits at once. A stream that nobody reads any more takes everything.
func (p *port) tryWrite(b []byte) int {
	n, err := p.writer.TryWrite(nil, b)
	if err != nil {
		return len(b)
	}
	return n
}
