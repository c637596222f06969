// Package link carries frames over a WebSocket or a local socket, and builds
// flow-controlled channels on them. But for the fields of [Relay], it may change
// in any release.
package link

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/farhand/farhand/protocol"
)

const (
	// beat is the heartbeat's period. Three silent ones end a link, so a dead
	// peer is noticed after 21 to 28 seconds.
	beat        = 7 * time.Second
	silentBeats = 3
	// roomyQueue keeps the kernel fed while a waiting sender wakes up.
	roomyQueue = MaxData
	// smallFrame holds a key, its echo or an Ack. Such a frame takes the shortest way.
	smallFrame = 128
	// maxQueue is far beyond what windows allow a well-behaved peer to leave unread.
	maxQueue = 64 << 20
	// linger is how long Close waits for a peer to take what is queued.
	linger = 30 * time.Second
)

// Why a link ends, besides what its connection and its peer say.
var (
	ErrSilent = errors.New("the other end has gone silent")
	ErrCut    = errors.New("the connection was cut")
	ErrClosed = errors.New("the link was closed")

	errUnread = errors.New("the other end does not read")
)

// Link is a connection that carries frames. One goroutine at a time may call
// Recv, and somebody must, until it fails. All else is safe for concurrent use.
//
// Sending never waits for the peer: what the kernel does not take is queued. So
// a switch can pass a frame on straight from its read loop. It bounds the queue
// with WaitRoom or Queued.
type Link struct {
	socket  *socket
	framing framing

	sendMu sync.Mutex
	head   []byte // scratch space for the head of a Data frame
	spoke  atomic.Bool

	small     [smallFrame]byte // with held, backs the frame that Recv returned last
	held      *Buffer
	listening atomic.Bool
	typing    *Typing

	mu        sync.Mutex
	heartbeat *time.Timer
	cause     error
	done      chan struct{}
}

// framing marks where frames begin and end.
type framing interface {
	// write hands the frame head+tail to the socket.
	write(head, tail []byte) error
	// read returns the next frame in small if it fits there, and else in a Buffer.
	read(small []byte, typing *Typing) ([]byte, *Buffer, error)
	release()
}

func newLink(s *socket, f framing) *Link {
	s.startQueue()
	return &Link{socket: s, framing: f, done: make(chan struct{})}
}

// Send sends m on a channel.
func (l *Link) Send(channel uint32, m protocol.Message) error {
	b := NewBuffer(0)
	defer b.Free()
	frame, err := protocol.AppendFrame(b.Bytes, channel, m)
	if err != nil {
		return err
	}
	l.sendMu.Lock()
	defer l.sendMu.Unlock()
	return l.sendLocked(frame, nil)
}

// SendData is Send for the hot path. It has done with d.Bytes when it returns.
func (l *Link) SendData(channel uint32, d protocol.Data) error {
	if len(d.Bytes) > MaxData {
		return fmt.Errorf("%d bytes in one data frame, the limit is %d", len(d.Bytes), MaxData)
	}
	l.sendMu.Lock()
	defer l.sendMu.Unlock()
	l.head = protocol.AppendDataHead(l.head[:0], channel, d)
	if len(l.head)+len(d.Bytes) <= smallFrame {
		l.head = append(l.head, d.Bytes...)
		return l.sendLocked(l.head, nil)
	}
	return l.sendLocked(l.head, d.Bytes)
}

// Forward sends a frame from another link on a channel of this one.
func (l *Link) Forward(channel uint32, f protocol.Frame) error {
	frame := f.Renumbered(channel)
	if len(frame) > protocol.MaxFrame {
		return protocol.Errorf(protocol.CodeLimit, "renumbered, a frame passes the limit of 1 MiB")
	}
	l.sendMu.Lock()
	defer l.sendMu.Unlock()
	return l.sendLocked(frame, nil)
}

// sendLocked leaves the link open when a write fails: the peer's last frames
// may still wait to be read, and Recv meets the failure after them.
func (l *Link) sendLocked(head, tail []byte) error {
	if l.Queued() > maxQueue {
		l.Abort(errUnread)
	}
	l.spoke.Store(true)
	err := l.framing.write(head, tail)
	if err != nil && l.Err() != nil {
		return l.Err()
	}
	return err
}

// Queued is how many bytes wait for the kernel to take them.
func (l *Link) Queued() int { return l.socket.queuedBytes() }

// WaitRoom waits until little is queued. Whoever feeds a shared link calls it
// between receiving a frame and forwarding it.
func (l *Link) WaitRoom(ctx context.Context) error { return l.socket.waitQueue(ctx, roomyQueue) }

// GiveWayTo lets keystrokes on other links pass this one's large frames. Call it before Recv.
func (l *Link) GiveWayTo(typing *Typing) { l.typing = typing }

// Recv returns the next frame, which is valid until the next call. It deals
// with Ping and Pong, and returns a Close of the link as its error. Any failure
// ends the link; after a malformed frame the peer is told why.
func (l *Link) Recv() (protocol.Frame, error) {
	for {
		f, err := l.recvAny()
		switch {
		case err != nil:
			if errors.Is(err, protocol.ErrMalformed) || protocol.HasCode(err, protocol.CodeLimit) {
				_ = l.Send(0, protocol.Close{Error: protocol.Errorf(protocol.CodeInvalid, "bad frame: %v", err).
					WithHint("see docs/protocol.md")})
			}
		case f.Channel != 0:
			return f, nil
		case f.Type == protocol.TypePing:
			if l.Queued() == 0 {
				_ = l.Send(0, protocol.Pong{})
			}
		case f.Type == protocol.TypePong:
		case f.Type == protocol.TypeClose:
			err = closeCause(f, ErrClosed)
		default:
			return f, nil
		}
		if err != nil {
			l.Abort(err)
			l.framing.release()
			return protocol.Frame{}, l.Err()
		}
	}
}

func (l *Link) recvAny() (protocol.Frame, error) {
	l.held.Free()
	l.held = nil
	if err := l.Err(); err != nil {
		return protocol.Frame{}, err
	}
	l.listening.Store(true)
	frame, held, err := l.framing.read(l.small[:], l.typing)
	l.listening.Store(false)
	if l.held = held; err != nil {
		return protocol.Frame{}, err
	}
	return protocol.ParseFrame(frame)
}

// closeCause gives the error in a Close frame, or deliberate if it has none.
func closeCause(f protocol.Frame, deliberate error) error {
	var closing protocol.Close
	if err := f.Decode(&closing); err != nil {
		return err
	}
	if closing.Error != nil {
		return closing.Error
	}
	return deliberate
}

// startHeartbeat counts beats and not time, so that a process that was itself
// stopped does not blame its peer. Nor does one that is too busy to listen.
func (l *Link) startHeartbeat() *Link {
	var reads uint32
	var silent int
	l.mu.Lock()
	defer l.mu.Unlock()
	l.heartbeat = time.AfterFunc(beat, func() {
		l.mu.Lock()
		silent++
		if now := l.socket.reads.Load(); now != reads || !l.listening.Load() {
			reads, silent = now, 0
		}
		unheard := silent
		if l.cause == nil {
			l.heartbeat.Reset(beat)
		}
		l.mu.Unlock()
		if unheard >= silentBeats {
			l.Abort(ErrSilent)
		} else if !l.spoke.Swap(false) || unheard > 0 {
			_ = l.Send(0, protocol.Ping{})
			l.spoke.Store(false)
		}
	})
	return l
}

// Close ends the link once the kernel has taken what is queued, or after 30 s.
func (l *Link) Close() {
	l.drain(linger)
	l.Abort(ErrClosed)
}

// Refuse tells the peer why the link ends, if it is reading, and ends it at once.
func (l *Link) Refuse(cause error) {
	_ = l.Send(0, protocol.Close{Error: protocol.AsError(cause)})
	l.handOver(time.Second)
	l.Abort(cause)
}

// handOver drains a link on which even a reading peer's frames go by the queue.
func (l *Link) handOver(patience time.Duration) {
	if l.socket.out == nil {
		l.drain(patience)
	}
}

func (l *Link) drain(patience time.Duration) {
	if l.Queued() > 0 {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		_ = l.socket.waitQueue(ctx, 0)
	}
}

// Abort ends the link at once. Recv and Err give the first cause.
func (l *Link) Abort(cause error) {
	l.mu.Lock()
	if l.cause != nil {
		l.mu.Unlock()
		return
	}
	if l.cause = cause; cause == nil {
		l.cause = ErrClosed
	}
	if l.heartbeat != nil {
		l.heartbeat.Stop()
	}
	close(l.done)
	l.mu.Unlock()
	_ = l.socket.Close()
}

// Done is closed when the link has ended.
func (l *Link) Done() <-chan struct{} { return l.done }

// Err says why the link has ended, or is nil.
func (l *Link) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.cause
}
