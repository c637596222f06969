package runner

import (
	"sync/atomic"
	"time"

	"github.com/farhand/farhand/protocol"
)

// bulkFrame is the size from which a frame counts as bulk.
const bulkFrame = 8 << 10

// typing knows whether somebody types on this machine. Lanes keep keystrokes out
// of bulk's socket, but they still share the network and the processors with it,
// so meanwhile bulk is asked to yield.
type typing struct {
	epoch time.Time
	until atomic.Int64 // since epoch
}

// traffic watches one channel's frames. Each direction has its own goroutine.
type traffic struct {
	typing   *typing
	terminal bool
	// When each direction's sender is next due a Yield.
	inboundDue, outboundDue time.Duration
}

// inbound notes a frame from the client, and reports whether that should yield.
func (t *traffic) inbound(f protocol.Frame) bool {
	if t.terminal && f.Type == protocol.TypeData {
		t.typing.until.Store(int64(time.Since(t.typing.epoch) + protocol.YieldTime))
	}
	return t.yields(f, &t.inboundDue)
}

// outbound notes a frame for the client, and reports whether its sender should yield.
func (t *traffic) outbound(f protocol.Frame) bool { return t.yields(f, &t.outboundDue) }

func (t *traffic) yields(f protocol.Frame, due *time.Duration) bool {
	if t.terminal || f.Size() < bulkFrame {
		return false
	}
	now := time.Since(t.typing.epoch)
	if now < *due || int64(now) >= t.typing.until.Load() {
		return false
	}
	*due = now + protocol.YieldTime/2
	return true
}
