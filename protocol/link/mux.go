package link

import (
	"context"
	"io"
	"net"
	"runtime"
	"sync"
	"time"

	"github.com/farhand/farhand/protocol"
)

// Mux is an end of a link that has channels of its own, where a switch only
// passes frames on. It reads the link until that ends, and never waits for a
// channel's reader.
type Mux struct {
	link   *Link
	reader sync.WaitGroup

	mu       sync.Mutex
	channels map[uint32]*Channel // nil once the link has ended
	last     uint32
}

// NewMux starts reading l.
func NewMux(l *Link) *Mux {
	m := &Mux{link: l, channels: map[uint32]*Channel{}}
	m.reader.Go(m.read)
	return m
}

// Open sends open on a new channel, and waits for the answer.
func (m *Mux) Open(ctx context.Context, open protocol.Open) (*Channel, *protocol.Opened, error) {
	m.mu.Lock()
	if m.channels == nil {
		m.mu.Unlock()
		return nil, nil, m.link.Err()
	}
	m.last++
	c := newChannel(m, m.last, open.Window)
	m.channels[c.number] = c
	m.mu.Unlock()

	// If the link is down, Recv says why: the peer may have told us.
	if err := c.Send(open); protocol.HasCode(err, protocol.CodeLimit) {
		m.forget(c)
		return nil, nil, err
	}
	for {
		f, err := c.Recv(ctx)
		if err == nil && f.Type != protocol.TypeOpened {
			continue
		}
		opened := new(protocol.Opened)
		if err == nil {
			err = f.Decode(opened)
		}
		if err != nil {
			c.Close(protocol.Errorf(protocol.CodeUnavailable, "the client gave up"))
			return nil, nil, err
		}
		c.startPacing(opened.Window, opened.Session != nil && open.Kind == protocol.KindAttach && opened.Session.Mode == protocol.ModePTY)
		return c, opened, nil
	}
}

func (m *Mux) read() {
	for {
		f, err := m.link.Recv()
		if err != nil {
			m.mu.Lock()
			channels := m.channels
			m.channels = nil
			m.mu.Unlock()
			for _, c := range channels {
				c.end(err)
			}
			return
		}
		m.mu.Lock()
		c := m.channels[f.Channel]
		m.mu.Unlock()
		if c == nil {
			continue
		}
		if f.Type == protocol.TypeClose {
			m.forget(c)
			c.end(closeCause(f, io.EOF))
		} else if err := c.deliver(f, m.keep); err != nil {
			c.Close(err)
		} else if f.Type == protocol.TypeData {
			runtime.Gosched() // for the channel's reader, while the bytes are in the cache and before the next read
		}
	}
}

// keep makes the link's last frame outlast the next. A frame that fills much of
// its buffer takes it along, and any other is copied.
func (m *Mux) keep(f protocol.Frame) (protocol.Frame, *Buffer) {
	if held := m.link.held; held != nil && f.Size() > cap(held.Bytes)/4 {
		m.link.held = nil
		return f, held
	}
	return f.Clone(), nil
}

// forget reports whether c was still open.
func (m *Mux) forget(c *Channel) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	_, open := m.channels[c.number]
	delete(m.channels, c.number)
	return open
}

// Done is closed when the link has ended.
func (m *Mux) Done() <-chan struct{} { return m.link.Done() }

// Close ends the link once what was sent has arrived, or after 30 s. Over TCP
// it waits for the peer to hang up: a socket that is closed while acknowledgements
// still come in is reset, and drops what it has not delivered.
func (m *Mux) Close() {
	defer m.Abort()
	defer time.AfterFunc(linger, func() { m.link.Abort(ErrClosed) }).Stop()
	flushed := m.link.socket.waitQueue(context.Background(), 0) == nil
	if tcp, ok := m.link.socket.Conn.(*net.TCPConn); ok && flushed && tcp.CloseWrite() == nil {
		<-m.link.Done()
	}
}

// Leave is Abort for a peer that is still reading, and is to get the last frame
// if that found room. A kernel has it already; a link in memory must hand it over.
func (m *Mux) Leave() {
	m.link.handOver(linger)
	m.Abort()
}

// Abort ends the link at once.
func (m *Mux) Abort() {
	m.link.Abort(ErrClosed)
	m.reader.Wait()
}
