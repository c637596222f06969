package link

import (
	"context"
	"crypto/tls"
	"net"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/farhand/farhand/protocol/nonblock"
)

// socket is the bottom of a link, below TLS. It is an ordinary connection until
// startQueue. From then on Write never waits: what the kernel does not take at
// once is queued, and a goroutine sends it later.
type socket struct {
	net.Conn
	in    *nonblock.Reader // nil if Conn is not a descriptor
	out   *nonblock.Writer // likewise; for whoever holds the lock or is draining
	reads atomic.Uint32    // counts signs of life, also within a long frame

	mu       sync.Mutex
	queueing bool
	corked   bool // writes are gathered, to reach the kernel in one call
	queue    []*Buffer
	sent     int           // of queue[0]
	queued   int           // in all of queue, less sent
	draining bool          // a goroutine owns the front of the queue
	progress chan struct{} // made by a waiter; closed when the queue shrinks or fails
	failure  error
	drainer  sync.WaitGroup
}

func newSocket(conn net.Conn) *socket {
	s := &socket{Conn: conn}
	if descriptor, ok := conn.(syscall.Conn); ok {
		if raw, err := descriptor.SyscallConn(); err == nil {
			s.in, s.out = nonblock.Socket(raw)
		}
	}
	return s
}

// socketUnder finds the socket below any layers of TLS.
func socketUnder(conn net.Conn) (*socket, bool) {
	for {
		secured, ok := conn.(*tls.Conn)
		if !ok {
			s, ok := conn.(*socket)
			return s, ok
		}
		conn = secured.NetConn()
	}
}

// Listener prepares the connections of inner for Accept. It goes below TLS.
// Without it links still work, with a goroutine's wake-up for each frame.
func Listener(inner net.Listener) net.Listener { return listener{inner} }

type listener struct{ net.Listener }

func (l listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return newSocket(conn), nil
}

func (s *socket) startQueue() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queueing = true
}

func (s *socket) Read(p []byte) (int, error) {
	defer s.reads.Add(1)
	if s.in == nil {
		return s.Conn.Read(p)
	}
	return s.in.Read(p)
}

func (s *socket) Write(p []byte) (int, error) {
	s.mu.Lock()
	if !s.queueing {
		s.mu.Unlock()
		return s.Conn.Write(p)
	}
	defer s.mu.Unlock()
	return len(p), s.writeLocked(nil, p)
}

// writeParts is Write for bytes in two parts.
func (s *socket) writeParts(head, tail []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.writeLocked(head, tail)
}

func (s *socket) writeLocked(head, tail []byte) error {
	if s.queued == 0 && !s.corked && s.out != nil && s.failure == nil {
		n, err := s.out.TryWrite(head, tail)
		if err != nil {
			s.failLocked(err)
		} else if n == len(head)+len(tail) {
			return nil
		}
		head, tail = head[min(n, len(head)):], tail[max(n-len(head), 0):]
	}
	if s.failure != nil {
		return s.failure
	}
	s.queueLocked(head, tail)
	if !s.corked {
		s.startDrainLocked()
	}
	return nil
}

func (s *socket) queueLocked(parts ...[]byte) {
	for _, part := range parts {
		s.queued += len(part)
	}
	for _, rest := range parts {
		for len(rest) > 0 {
			if len(s.queue) == 0 || len(s.queue[len(s.queue)-1].spare()) == 0 {
				s.queue = append(s.queue, NewBuffer(chunkFor(s.queued)))
			}
			rest = s.queue[len(s.queue)-1].fill(rest)
		}
	}
}

// chunkFor keeps a keystroke out of a large buffer, and a large frame in one piece.
func chunkFor(size int) int {
	if size < bufferSizes[0] {
		return size
	}
	return MaxData
}

// CloseWrite lets net/http end an exchange without resetting the connection.
func (s *socket) CloseWrite() error {
	if half, ok := s.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return nil
}

func (s *socket) cork() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.corked = true
}

func (s *socket) uncork() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.corked = false
	for !s.draining && s.queued > 0 && s.out != nil {
		front := s.queue[0].Bytes[s.sent:]
		n, err := s.out.TryWrite(nil, front)
		s.advanceLocked(n, err)
		if n < len(front) {
			break
		}
	}
	s.startDrainLocked()
	return s.failure
}

func (s *socket) startDrainLocked() {
	if !s.draining && s.queued > 0 {
		s.draining = true
		s.drainer.Go(s.drain)
	}
}

func (s *socket) drain() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.queued > 0 {
		front := s.queue[0].Bytes[s.sent:]
		s.mu.Unlock()
		n, err := s.writeWaiting(front)
		s.mu.Lock()
		s.advanceLocked(n, err)
	}
	s.draining = false
}

func (s *socket) writeWaiting(p []byte) (int, error) {
	if s.out == nil {
		return s.Conn.Write(p)
	}
	return s.out.Write(p)
}

func (s *socket) advanceLocked(n int, err error) {
	if err != nil || s.failure != nil {
		s.failLocked(err)
		return
	}
	s.sent += n
	s.queued -= n
	if s.sent == len(s.queue[0].Bytes) {
		s.queue[0].Free()
		last := copy(s.queue, s.queue[1:])
		s.queue[last] = nil
		s.queue, s.sent = s.queue[:last], 0
	}
	s.wakeLocked()
}

func (s *socket) failLocked(err error) {
	if s.failure == nil {
		s.failure = err
	}
	s.queue, s.queued = nil, 0
	s.wakeLocked()
}

func (s *socket) wakeLocked() {
	if s.progress != nil {
		close(s.progress)
		s.progress = nil
	}
}

func (s *socket) queuedBytes() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.queued
}

// waitQueue waits until no more than limit bytes are queued.
func (s *socket) waitQueue(ctx context.Context, limit int) error {
	for {
		s.mu.Lock()
		if s.queued <= limit {
			defer s.mu.Unlock()
			return s.failure
		}
		if s.progress == nil {
			s.progress = make(chan struct{})
		}
		progress := s.progress
		s.mu.Unlock()
		select {
		case <-progress:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// Close drops what is queued.
func (s *socket) Close() error {
	s.mu.Lock()
	s.failLocked(net.ErrClosed)
	s.mu.Unlock()
	defer s.drainer.Wait()
	return s.Conn.Close()
}
