package relay

import (
	"context"
	"maps"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/relay/internal/auth"
)

const (
	failureBurst   = 30 // failed logins from one address; then one every failureEvery
	failureEvery   = 2 * time.Second
	ceremonyBurst  = 60  // sign-ins begun from one address, each of which is a row in the store
	refusalBurst   = 200 // refusals of one credential, each of which is a row in the audit log
	requestSeconds = 10  // how many seconds' worth of requests may come at once
	suspectTurns   = 2   // lookups at a time for all the addresses that are over their limit
	maxBuckets     = 50_000
)

var (
	errTooManyFailures = protocol.Errorf(protocol.CodeRateLimited, "too many failed logins from your address").
				WithHint("wait a minute, and check the token")
	errTooManyRefusals = protocol.Errorf(protocol.CodeRateLimited, "too many of this token's requests have been refused").
				WithHint("wait a minute, and check its role")
)

// limits bounds how fast one caller can cause work on this node.
type limits struct {
	failures   buckets // by address
	ceremonies buckets // by address
	requests   buckets // by credential
	refusals   buckets // by credential
	suspects   chan struct{}
}

func newLimits(maxRequests int) *limits {
	return &limits{
		failures:   buckets{rate: rate.Every(failureEvery), burst: failureBurst},
		ceremonies: buckets{rate: rate.Every(time.Second), burst: ceremonyBurst},
		requests:   buckets{rate: rate.Limit(maxRequests), burst: maxRequests * requestSeconds},
		refusals:   buckets{rate: rate.Every(time.Second), burst: refusalBurst},
		suspects:   make(chan struct{}, suspectTurns),
	}
}

// Request counts a request, or a channel opened on a link, against id's credential.
func (l *limits) Request(id *auth.Identity) error {
	if !l.requests.allow(id.Credential) {
		return protocol.Errorf(protocol.CodeRateLimited, "too many requests: the limit is %.0f a second for one token", l.requests.rate).
			WithHint("slow down, or raise the relay's --max-requests")
	}
	return nil
}

// Refusal counts a refusal against id's credential or, if it has none, its
// address. Past the limit it returns the error to give, unaudited, in its place.
func (l *limits) Refusal(id *auth.Identity) *protocol.Error {
	switch {
	case id.User == "" && !l.failures.allow(addressKey(id.Addr)):
		return errTooManyFailures
	case id.User != "" && !l.refusals.allow(id.Credential):
		return errTooManyRefusals
	}
	return nil
}

// inTurn checks a secret, and makes an address that keeps failing queue for
// that. It is not shut out, since an office shares one address with its worst script.
func inTurn[T any](ctx context.Context, l *limits, addr string, check func() (T, error)) (none T, _ error) {
	if l.failures.empty(addressKey(addr)) {
		select {
		case l.suspects <- struct{}{}:
			defer func() { <-l.suspects }()
		case <-ctx.Done():
			return none, errTooManyFailures
		}
	}
	return check()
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
