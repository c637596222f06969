// Package nonblock reads and writes descriptors that are in non-blocking mode,
// without telling the Go scheduler and without allocating. An ordinary system
// call wakes the runtime's monitor thread, which then polls every few
// microseconds; on the path of a keystroke or of bulk, that costs more than the call.
package nonblock

import (
	"io"
	"syscall"
)

// Socket returns a Reader and a Writer that save the kernel's detour through its file layer.
func Socket(raw syscall.RawConn) (*Reader, *Writer) {
	r, w := NewReader(raw), NewWriter(raw)
	r.socket, w.socket = true, true
	return r, w
}

// Reader reads a file or connection that Go polls. It is not safe for concurrent use.
type Reader struct {
	raw     syscall.RawConn
	attempt func(fd uintptr) bool // made once, since it escapes
	socket  bool

	p   []byte
	n   int
	err error
}

// NewReader returns a Reader of raw.
func NewReader(raw syscall.RawConn) *Reader {
	r := &Reader{raw: raw}
	r.attempt = func(fd uintptr) bool {
		r.n, r.err = readNow(fd, r.p, r.socket)
		return r.n > 0 || r.err != nil || len(r.p) == 0
	}
	return r
}

// Read waits for bytes, and reads them.
func (r *Reader) Read(p []byte) (int, error) {
	r.p = p
	err := r.raw.Read(r.attempt)
	if r.p = nil; err != nil {
		return 0, err
	}
	return r.n, r.err
}

// ReadNow reads what is there. With nothing there it returns 0 and no error.
func ReadNow(fd uintptr, p []byte) (int, error) { return readNow(fd, p, false) }

func readNow(fd uintptr, p []byte, socket bool) (int, error) {
	for len(p) > 0 {
		switch n, errno := read(fd, p, socket); {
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

// Writer writes to a file or connection that Go polls. It is not safe for concurrent use.
type Writer struct {
	raw     syscall.RawConn
	attempt func(fd uintptr) bool // made once, since it escapes
	socket  bool

	head, tail []byte // what is left to write
	wait       bool
	err        error
}

// NewWriter returns a Writer to raw.
func NewWriter(raw syscall.RawConn) *Writer {
	w := &Writer{raw: raw}
	w.attempt = w.writeNow
	return w
}

// Write waits until all of p has been taken.
func (w *Writer) Write(p []byte) (int, error) { return w.write(nil, p, true) }

// TryWrite writes as much of head and then tail as is taken at once, which may be nothing.
func (w *Writer) TryWrite(head, tail []byte) (int, error) { return w.write(head, tail, false) }

func (w *Writer) write(head, tail []byte, wait bool) (int, error) {
	w.head, w.tail, w.wait, w.err = head, tail, wait, nil
	if err := w.raw.Write(w.attempt); err != nil {
		w.err = err
	}
	n := len(head) + len(tail) - len(w.head) - len(w.tail)
	w.head, w.tail = nil, nil
	return n, w.err
}

func (w *Writer) writeNow(fd uintptr) (done bool) {
	for len(w.head)+len(w.tail) > 0 {
		switch n, errno := write(fd, w.head, w.tail, w.socket); errno {
		case syscall.EINTR:
		case syscall.EAGAIN:
			return !w.wait
		case 0:
			w.head, w.tail = w.head[min(n, len(w.head)):], w.tail[max(n-len(w.head), 0):]
			if !w.wait {
				return true
			}
		default:
			w.err = errno
			return true
		}
	}
	return true
}
