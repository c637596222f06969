package link

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/coder/websocket"

	"github.com/farhand/farhand/protocol"
)

// Accept upgrades a request to a link. The caller has authenticated it, which
// for a browser includes checking its origin. A *protocol.Error is for the
// caller to send; after any other error the request has been answered.
func Accept(w http.ResponseWriter, r *http.Request) (*Link, error) {
	if !offersSubprotocol(r) {
		return nil, protocol.Errorf(protocol.CodeInvalid, "this address takes a WebSocket with the subprotocol %s", protocol.Subprotocol).
			WithHint("a proxy in front of the relay must pass on the Upgrade and Connection headers")
	}
	h := &hijacker{ResponseWriter: w}
	ws, err := websocket.Accept(h, r, &websocket.AcceptOptions{
		Subprotocols:       []string{protocol.Subprotocol},
		InsecureSkipVerify: true,
		OnPingReceived:     func(context.Context, []byte) bool { return h.batch.socket.queuedBytes() == 0 },
	})
	if err != nil {
		return nil, err
	}
	h.ResponseWriter = nil // or the link would keep the request and its buffers
	return overWebSocket(ws, h.batch), nil
}

func offersSubprotocol(r *http.Request) bool {
	for name := range strings.SplitSeq(strings.Join(r.Header.Values("Sec-WebSocket-Protocol"), ","), ",") {
		if strings.TrimSpace(name) == protocol.Subprotocol {
			return strings.EqualFold(r.Header.Get("Upgrade"), "websocket")
		}
	}
	return false
}

// hijacker slips a batch between the WebSocket and its connection.
type hijacker struct {
	http.ResponseWriter
	batch *batch
}

func (h *hijacker) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := http.NewResponseController(h.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	if err := conn.SetDeadline(time.Time{}); err != nil {
		return nil, nil, errors.Join(err, conn.Close())
	}
	h.batch = newBatch(conn)
	// A relay holds these for each idle runner, and large frames pass them by.
	buffered.Writer = bufio.NewWriterSize(h.batch, 2*smallFrame)
	if buffered.Reader.Buffered() == 0 {
		buffered.Reader = bufio.NewReaderSize(h.batch, 512)
	}
	return h.batch, buffered, nil
}

// tlsRecord is the most that TLS seals at once.
const tlsRecord = 16 << 10

// batch stands above TLS. The WebSocket library writes a frame in pieces of
// 4 KiB, each of which would become a record and a system call of its own.
type batch struct {
	net.Conn
	socket *socket

	mu      sync.Mutex
	open    bool // a large frame is being written
	pending *Buffer
}

func newBatch(conn net.Conn) *batch {
	s, ok := socketUnder(conn)
	if !ok {
		s = newSocket(conn)
		conn = s
	}
	return &batch{Conn: conn, socket: s}
}

func (b *batch) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.open {
		return b.Conn.Write(p)
	}
	size := len(p)
	for len(p) > 0 {
		if whole := len(p) / tlsRecord * tlsRecord; whole > 0 && b.pending == nil {
			if _, err := b.Conn.Write(p[:whole]); err != nil {
				return 0, err
			}
			p = p[whole:]
			continue
		}
		if b.pending == nil {
			b.pending = NewBuffer(tlsRecord)
		}
		n := min(len(p), tlsRecord-len(b.pending.Bytes))
		b.pending.fill(p[:n])
		if p = p[n:]; len(b.pending.Bytes) == tlsRecord {
			if err := b.sealLocked(); err != nil {
				return 0, err
			}
		}
	}
	return size, nil
}

func (b *batch) sealLocked() error {
	if b.pending == nil {
		return nil
	}
	_, err := b.Conn.Write(b.pending.Bytes)
	b.pending.Free()
	b.pending = nil
	return err
}

func (b *batch) begin() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.open = true
	b.socket.cork()
}

func (b *batch) end() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.open = false
	return errors.Join(b.sealLocked(), b.socket.uncork())
}

// Close skips TLS's farewell, which may wait for the peer.
func (b *batch) Close() error { return b.socket.Close() }

// webSocket puts each frame in a binary message. It never gives the library a
// context that can end, which would cost allocations and could break the link.
type webSocket struct {
	conn  *websocket.Conn
	batch *batch
}

func overWebSocket(ws *websocket.Conn, b *batch) *Link {
	ws.SetReadLimit(-1) // read has its own
	return newLink(b.socket, webSocket{ws, b}).startHeartbeat()
}

func (w webSocket) write(frame, tail []byte) error {
	if len(tail) > 0 {
		joined := NewBuffer(len(frame) + len(tail))
		defer joined.Free()
		frame = append(append(joined.Bytes, frame...), tail...)
	}
	if len(frame) <= smallFrame { // the library writes it in one piece
		return w.conn.Write(context.Background(), websocket.MessageBinary, frame)
	}
	w.batch.begin()
	err := w.conn.Write(context.Background(), websocket.MessageBinary, frame)
	return errors.Join(err, w.batch.end())
}

func (w webSocket) read(small []byte, typing *Typing) (frame []byte, held *Buffer, _ error) {
	kind, message, err := w.conn.Reader(context.Background())
	if err != nil {
		return nil, nil, plainCause(err)
	}
	if kind != websocket.MessageBinary {
		return nil, nil, fmt.Errorf("%w: a text message", protocol.ErrMalformed)
	}
	// The library does not tell a message's size, so the start of a large one is moved.
	for frame = small[:0]; ; {
		n, err := message.Read(frame[len(frame):cap(frame)])
		switch frame = frame[:len(frame)+n]; {
		case len(frame) > protocol.MaxFrame:
			return nil, nil, errFrameSize
		case err == io.EOF: // wrapped, it means that the connection ended within the message
			return frame, held, nil
		case err != nil:
			return nil, nil, plainCause(err)
		case len(frame) == cap(frame):
			size := tlsRecord
			if held != nil {
				size = max(MaxData, len(frame)+1)
				typing.giveWay()
			}
			larger := NewBuffer(size)
			frame = append(larger.Bytes, frame...)
			held.Free()
			held = larger
		}
	}
}

func (w webSocket) release() { _ = w.conn.CloseNow() }

// plainCause never returns io.EOF, which a reader would take for a whole stream.
func plainCause(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) {
		return ErrCut
	}
	return err
}
