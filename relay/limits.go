package relay

import (
	"context"
	"maps"
	"net"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/farhand/farhand/protocol"
)

const (
	failureBurst   = 30 // failed logins from one address; then one every failureEvery
	failureEvery   = 2 * time.Second
	ceremonyBurst  = 60  // sign-ins begun from one address, each of which is a row in the store
	refusalBurst   = 200 // refusals of one credential, each of which is a row in the audit log
	requestSeconds = 10  // how many seconds' worth of requests may come at once
	suspectTurns   = 2   // lookups at a time for all the addresses that are over their limit
	maxBuckets     = 50_000
	// excessGrace is how many connections past a limit are told so. The rest are just closed.
	excessGrace = 64
)

var (
	errTooManyFailures = protocol.Errorf(protocol.CodeRateLimited, "too many failed logins from your address").
				WithHint("wait a minute, and check the token")
	errTooManyRefusals = protocol.Errorf(protocol.CodeRateLimited, "too many of this token's requests have been refused").
				WithHint("wait a minute, and check its role")
)

// limits bounds the work that one caller, or all of them, can cause on this node.
type limits struct {
	cfg        Config
	failures   buckets // by address
	ceremonies buckets // by address
	requests   buckets // by credential
	refusals   buckets // by credential
	suspects   chan struct{}

	mu          sync.Mutex
	connections int
	byAddress   map[string]int
	refused     map[string]*protocol.Error // the connections past a limit, by remote address and port
}

func newLimits(cfg Config) *limits {
	return &limits{
		cfg:        cfg,
		failures:   buckets{rate: rate.Every(failureEvery), burst: failureBurst},
		ceremonies: buckets{rate: rate.Every(time.Second), burst: ceremonyBurst},
		requests:   buckets{rate: rate.Limit(cfg.MaxRequests), burst: cfg.MaxRequests * requestSeconds},
		refusals:   buckets{rate: rate.Every(time.Second), burst: refusalBurst},
		suspects:   make(chan struct{}, suspectTurns),
		byAddress:  map[string]int{},
		refused:    map[string]*protocol.Error{},
	}
}

// turn makes an address that keeps failing to log in queue for the store. It
// is not shut out, since an office shares one address with its worst script.
func (l *limits) turn(ctx context.Context, addr string) (release func(), err error) {
	if !l.failures.empty(addressKey(addr)) {
		return func() {}, nil
	}
	select {
	case l.suspects <- struct{}{}:
		return func() { <-l.suspects }, nil
	case <-ctx.Done():
		return nil, errTooManyFailures
	}
}

// beginCeremony refuses an address that starts too many sign-ins.
func (l *limits) beginCeremony(addr string) error {
	if !l.ceremonies.allow(addressKey(addr)) {
		return protocol.Errorf(protocol.CodeRateLimited, "too many sign-ins from your address").WithHint("wait a minute")
	}
	return nil
}

// addressKey counts an IPv6 network as one address, since one host may use it all.
func addressKey(addr string) string {
	if ip, err := netip.ParseAddr(addr); err == nil && ip.Is6() {
		return netip.PrefixFrom(ip.WithZone(""), 64).Masked().String()
	}
	return addr
}

// buckets is a token bucket for each key.
type buckets struct {
	rate  rate.Limit
	burst int

	mu    sync.Mutex
	byKey map[string]*rate.Limiter
	swept time.Time
}

func (b *buckets) allow(key string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if now := time.Now(); now.Sub(b.swept) > time.Minute {
		// A full bucket is as good as none.
		maps.DeleteFunc(b.byKey, func(_ string, bucket *rate.Limiter) bool { return bucket.Tokens() >= float64(b.burst) })
		b.swept = now
	}
	if b.byKey == nil {
		b.byKey = map[string]*rate.Limiter{}
	}
	key = b.slotLocked(key)
	if b.byKey[key] == nil {
		b.byKey[key] = rate.NewLimiter(b.rate, b.burst)
	}
	return b.byKey[key].Allow()
}

func (b *buckets) empty(key string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	bucket := b.byKey[b.slotLocked(key)]
	return bucket != nil && bucket.Tokens() < 1
}

// slotLocked makes newcomers share one bucket while the table is full.
func (b *buckets) slotLocked(key string) string {
	if len(b.byKey) >= maxBuckets && b.byKey[key] == nil {
		return ""
	}
	return key
}

// listen counts the connections of a TCP listener.
func (l *limits) listen(inner net.Listener) net.Listener { return countingListener{inner, l} }

type countingListener struct {
	net.Listener
	limits *limits
}

func (c countingListener) Accept() (net.Conn, error) {
	for {
		accepted, err := c.Listener.Accept()
		if err != nil {
			return nil, err
		}
		conn := &countedConn{TCPConn: accepted.(*net.TCPConn), limits: c.limits}
		if c.limits.open(conn) {
			return conn, nil
		}
		conn.Close()
	}
}

// countedConn embeds the concrete type, so that links can still reach its descriptor.
type countedConn struct {
	*net.TCPConn
	limits  *limits
	address string // empty where all callers share one
	once    sync.Once
}

// open counts conn in, and reports whether it is worth an answer.
func (l *limits) open(conn *countedConn) bool {
	if peer := conn.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap(); !l.cfg.BehindProxy && !peer.IsLoopback() {
		conn.address = addressKey(peer.String())
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.connections++
	if conn.address != "" {
		l.byAddress[conn.address]++
	}
	overAll, overOwn := l.connections-l.cfg.MaxConnections, l.byAddress[conn.address]-l.cfg.MaxConnectionsPerAddress
	switch {
	case overOwn > 0:
		l.refused[conn.RemoteAddr().String()] = protocol.Errorf(protocol.CodeRateLimited, "your address is at its limit of %d connections", l.cfg.MaxConnectionsPerAddress).
			WithHint("raise the relay's --max-connections-per-address")
	case overAll > 0:
		l.refused[conn.RemoteAddr().String()] = protocol.Errorf(protocol.CodeUnavailable, "the relay is at its limit of %d connections", l.cfg.MaxConnections).
			WithHint("raise its --max-connections, or add a node")
	}
	return max(overAll, overOwn) <= excessGrace
}

func (c *countedConn) Close() error {
	c.once.Do(func() {
		l := c.limits
		l.mu.Lock()
		defer l.mu.Unlock()
		l.connections--
		if len(l.refused) > 0 {
			delete(l.refused, c.RemoteAddr().String())
		}
		if l.byAddress[c.address]--; l.byAddress[c.address] <= 0 {
			delete(l.byAddress, c.address)
		}
	})
	return c.TCPConn.Close()
}

// excess returns the refusal for the connection from a remote address, if it is past a limit.
func (l *limits) excess(remote string) *protocol.Error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.refused[remote]
}
