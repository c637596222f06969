// Package nonblock reads and writes descriptors that are in non-blocking mode,
// without telling the Go scheduler. An ordinary system call wakes the runtime's
// monitor thread in an idle process, and a keystroke passes through eight such
// processes' wake-ups on its way out and back.
package nonblock

import (
	"io"
	"syscall"
)

// Read waits for bytes from c, a file or connection that Go polls, and reads them.
func Read(c syscall.RawConn, p []byte) (int, error) {
	var n int
	var failure error
	if err := c.Read(func(fd uintptr) bool {
		n, failure = ReadNow(fd, p)
		return n > 0 || failure != nil || len(p) == 0
	}); err != nil {
		return 0, err
	}
	return n, failure
}

// ReadNow reads what is there. With nothing there it returns 0 and no error.
func ReadNow(fd uintptr, p []byte) (int, error) {
	for len(p) > 0 {
		switch n, errno := read(fd, p); {
		case errno == syscall.EINTR:
		case errno == syscall.EAGAIN:
			return 0, nil
		case errno != 0:
			return 0, errno
		case n == 0:
			return 0, io.EOF
		default:
			return n, nil
		}
	}
	return 0, nil
}

// TryWrite writes as much of p as c takes at once, which may be nothing.
func TryWrite(c syscall.RawConn, p []byte) (int, error) {
	var n int
	var errno syscall.Errno
	if err := c.Write(func(fd uintptr) bool {
		if len(p) > 0 {
			n, errno = write(fd, p)
		}
		return true
	}); err != nil {
		return 0, err
	}
	switch errno {
	case 0:
		return n, nil
	case syscall.EAGAIN, syscall.EINTR:
		return 0, nil
	}
	return 0, errno
}
