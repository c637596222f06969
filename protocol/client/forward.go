package client

import (
	"context"
	"errors"
	"net"
	"sync"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/link"
)

const (
	// forwardWindow is small, since a browser opens many connections at once.
	forwardWindow = 1 << 20
	maxForwarded  = 128
)

// Forwarder carries TCP connections to a port on which a session listens. They
// share one link, which is dialled again after a break. It is safe for
// concurrent use.
type Forwarder struct {
	client  *Client
	machine string
	open    protocol.Open

	mu  sync.Mutex
	mux *link.Mux
}

// Forwarder returns a Forwarder, which the caller closes. It does not connect yet.
func (c *Client) Forwarder(machine, session string, port int) *Forwarder {
	return &Forwarder{client: c, machine: machine, open: protocol.Open{
		Kind: protocol.KindForward, Session: session, Window: forwardWindow, Forward: &protocol.Forward{Port: port},
	}}
}

// Check asks whether forwarding is allowed, without connecting to the port.
func (f *Forwarder) Check(ctx context.Context) error {
	open := f.open
	open.Forward = &protocol.Forward{}
	stream, err := f.openStream(ctx, open)
	if err != nil {
		return err
	}
	return stream.Close()
}

func (f *Forwarder) openStream(ctx context.Context, open protocol.Open) (*link.Stream, error) {
	mux, err := f.link(ctx)
	if err != nil {
		return nil, err
	}
	stream, _, err := mux.OpenStream(ctx, open)
	return stream, err
}

func (f *Forwarder) link(ctx context.Context) (mux *link.Mux, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.mux != nil {
		select {
		case <-f.mux.Done():
			f.mux.Abort()
		default:
			return f.mux, nil
		}
	}
	f.mux, err = f.client.Dial(ctx, f.machine)
	return f.mux, err
}

// Serve forwards each connection that listener accepts, until ctx ends or the
// listener fails, and then closes them all. failed is told, from any goroutine,
// why a connection could not be forwarded.
func (f *Forwarder) Serve(ctx context.Context, listener *net.TCPListener, failed func(error)) error {
	ctx, stop := context.WithCancelCause(ctx)
	var connections sync.WaitGroup
	defer connections.Wait()
	context.AfterFunc(ctx, func() { listener.Close() })
	slots := make(chan struct{}, maxForwarded)
	for {
		conn, err := listener.AcceptTCP()
		if err != nil {
			stop(err)
			return context.Cause(ctx)
		}
		slots <- struct{}{}
		connections.Go(func() {
			defer func() { <-slots }()
			stream, err := f.openStream(ctx, f.open)
			if err != nil {
				if !errors.Is(err, context.Cause(ctx)) {
					failed(err)
				}
				_ = conn.SetLinger(0)
				conn.Close()
				return
			}
			defer context.AfterFunc(ctx, func() {
				conn.Close()
				stream.Close()
			})()
			stream.Splice(conn)
		})
	}
}

// Close ends the link and the connections on it.
func (f *Forwarder) Close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.mux != nil {
		f.mux.Close()
	}
}
