// Package nonblock reads and writes descriptors that are in non-blocking mode,
// without telling the Go scheduler. An ordinary system call wakes the runtime's
// monitor thread, which then polls every few microseconds; on the path of a
// keystroke or of bulk, that costs more than the call.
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

// Write waits until c has taken all of p.
func Write(c syscall.RawConn, p []byte) (int, error) {
	var written int
	var failure error
	if err := c.Write(func(fd uintptr) bool {
		for n := 1; n > 0 && written < len(p); written += n {
			n, failure = writeNow(fd, nil, p[written:])
		}
		return written == len(p) || failure != nil
	}); err != nil {
		return written, err
	}
	return written, failure
}

// TryWrite writes as much of head and then tail as c takes at once, which may be nothing.
func TryWrite(c syscall.RawConn, head, tail []byte) (int, error) {
	var n int
	var failure error
	if err := c.Write(func(fd uintptr) bool {
		n, failure = writeNow(fd, head, tail)
		return true
	}); err != nil {
		return 0, err
	}
	return n, failure
}

func writeNow(fd uintptr, head, tail []byte) (int, error) {
	for len(head)+len(tail) > 0 {
		switch n, errno := write(fd, head, tail); errno {
		case syscall.EINTR:
		case syscall.EAGAIN:
			return 0, nil
		case 0:
			return n, nil
		default:
			return 0, errno
		}
	}
	return 0, nil
}
