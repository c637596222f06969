package session

import (
	"time"

	"github.com/farhand/farhand/protocol/link"
	"github.com/farhand/farhand/protocol/nonblock"
)

// A pty gives a flood a few lines at a time, and a frame for each would cost
// more than the bytes. So the reads of a burst are joined; an echo never waits.
const (
	// burst is how much must come without a lull before more is waited for.
	burst = 1 << 10
	lull  = time.Millisecond
	// maxBurst bounds what is joined, since a viewer is redrawn for falling twice as far behind.
	maxBurst = 64 << 10
)

// reader reads a port into a buffer that it holds only while there is something in it.
type reader struct {
	port     *port
	terminal bool
	limit    int
	buffer   *link.Buffer
	err      error
	attempt  func(fd uintptr) bool // r.read, made once

	streak   int // bytes from a pty since the last lull
	lastRead time.Time
}

func newReader(p *port, terminal bool) *reader {
	r := &reader{port: p, terminal: terminal}
	r.attempt = r.read
	return r
}

// await waits for up to limit bytes.
func (r *reader) await(limit int) error {
	r.limit = limit
	if err := r.port.raw.Read(r.attempt); err != nil {
		return err
	}
	return r.err
}

// poll takes up to limit bytes if they are there.
func (r *reader) poll(limit int) {
	r.limit = limit
	r.port.control(func(fd int) { r.read(uintptr(fd)) })
}

func (r *reader) read(fd uintptr) (done bool) {
	if r.terminal {
		r.limit = min(r.limit, maxBurst)
	}
	b := link.NewBuffer(r.limit)
	r.fill(fd, b)
	if r.terminal && len(b.Bytes) > 0 {
		r.joinBurst(fd, b)
	}
	if len(b.Bytes) == 0 {
		b.Free()
		return r.err != nil
	}
	r.buffer = b
	return true
}

func (r *reader) fill(fd uintptr, b *link.Buffer) (n int) {
	n, r.err = nonblock.ReadNow(fd, b.Bytes[len(b.Bytes):r.limit])
	b.Bytes = b.Bytes[:len(b.Bytes)+n]
	return n
}

// joinBurst reads on while a burst lasts, and holds b back for two lulls at most.
func (r *reader) joinBurst(fd uintptr, b *link.Buffer) {
	began := time.Now()
	if began.Sub(r.lastRead) > lull {
		r.streak = 0
	}
	r.streak, r.lastRead = min(r.streak+len(b.Bytes), burst), began
	for r.streak == burst && len(b.Bytes) < r.limit && r.err == nil && r.lastRead.Sub(began) < lull {
		if r.fill(fd, b) == 0 && r.err == nil && !nonblock.Readable(fd, lull) {
			return
		}
		r.lastRead = time.Now()
	}
}
