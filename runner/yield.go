package runner

import (
	"time"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/link"
)

// bulkFrame is the size from which a frame counts as bulk.
const bulkFrame = 8 << 10

// traffic watches one channel's frames, so that bulk is asked to yield while
// somebody types on this machine. Each direction has its own goroutine.
type traffic struct {
	typing   *link.Typing
	terminal bool
	// When each direction's sender is next due a Yield.
	inboundDue, outboundDue time.Time
}

// inbound notes a frame from the client, and reports whether that should yield.
func (t *traffic) inbound(f protocol.Frame) bool {
	if t.terminal {
		t.typing.Note(f)
	}
	return t.yields(f, &t.inboundDue)
}

// outbound notes a frame for the client, and reports whether its sender should yield.
func (t *traffic) outbound(f protocol.Frame) bool { return t.yields(f, &t.outboundDue) }

func (t *traffic) yields(f protocol.Frame, due *time.Time) bool {
	if t.terminal || f.Size() < bulkFrame || !t.typing.Recent() || time.Now().Before(*due) {
		return false
	}
	*due = time.Now().Add(protocol.YieldTime / 2)
	return true
}
