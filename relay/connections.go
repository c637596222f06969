package relay

import (
	"net"
	"sync"

	"github.com/farhand/farhand/protocol"
)

// excessGrace is how many connections past a limit are told so. The rest are just closed.
const excessGrace = 64

// connections counts those that are open, in all and by address.
type connections struct {
	max, maxPerAddress int
	behindProxy        bool

	mu        sync.Mutex
	open      int
	byAddress map[string]int
	refused   map[string]*protocol.Error // those past a limit, by remote address and port
}

func newConnections(cfg Config) *connections {
	return &connections{
		max: cfg.MaxConnections, maxPerAddress: cfg.MaxConnectionsPerAddress, behindProxy: cfg.BehindProxy,
		byAddress: map[string]int{}, refused: map[string]*protocol.Error{},
	}
}

// key is empty where all callers share one address.
func (c *connections) key(remote *net.TCPAddr) string {
	if peer := remote.AddrPort().Addr().Unmap(); !c.behindProxy && !peer.IsLoopback() {
		return addressKey(peer.String())
	}
	return ""
}

// add counts a connection in, and reports whether it is worth an answer.
func (c *connections) add(remote *net.TCPAddr) bool {
	key := c.key(remote)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open++
	if key != "" {
		c.byAddress[key]++
	}
	overAll, overOwn := c.open-c.max, c.byAddress[key]-c.maxPerAddress
	switch {
	case overOwn > 0:
		c.refused[remote.String()] = protocol.Errorf(protocol.CodeRateLimited, "your address is at its limit of %d connections", c.maxPerAddress).
			WithHint("raise the relay's --max-connections-per-address")
	case overAll > 0:
		c.refused[remote.String()] = protocol.Errorf(protocol.CodeUnavailable, "the relay is at its limit of %d connections", c.max).
			WithHint("raise its --max-connections, or add a node")
	}
	return max(overAll, overOwn) <= excessGrace
}

func (c *connections) remove(remote *net.TCPAddr) {
	key := c.key(remote)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open--
	if len(c.refused) > 0 {
		delete(c.refused, remote.String())
	}
	if c.byAddress[key]--; c.byAddress[key] <= 0 {
		delete(c.byAddress, key)
	}
}

// excess returns the refusal for the connection from a remote address, if it is past a limit.
func (c *connections) excess(remote string) *protocol.Error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.refused[remote]
}

// countingListener counts the connections of a TCP listener.
type countingListener struct {
	net.Listener
	count *connections
}

func (l countingListener) Accept() (net.Conn, error) {
	for {
		accepted, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		conn := &countedConn{TCPConn: accepted.(*net.TCPConn), count: l.count}
		if l.count.add(conn.RemoteAddr().(*net.TCPAddr)) {
			return conn, nil
		}
		conn.Close()
	}
}

// countedConn embeds the concrete type, so that links can still reach its descriptor.
type countedConn struct {
	*net.TCPConn
	count *connections
	once  sync.Once
}

func (c *countedConn) Close() error {
	c.once.Do(func() { c.count.remove(c.RemoteAddr().(*net.TCPAddr)) })
	return c.TCPConn.Close()
}
