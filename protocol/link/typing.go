package link

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/farhand/farhand/protocol"
)

// Typing knows whether a switch has lately passed on a keystroke. Lanes keep
// those out of bulk's socket, but the two still share the network and the processors.
type Typing struct {
	epoch time.Time
	until atomic.Int64 // since epoch
}

// NewTyping returns a Typing that has seen no key.
func NewTyping() *Typing { return &Typing{epoch: time.Now()} }

// Note counts a frame of a terminal's client.
func (t *Typing) Note(f protocol.Frame) {
	if f.Type == protocol.TypeData {
		t.until.Store(int64(time.Since(t.epoch) + protocol.YieldTime))
	}
}

// Recent reports whether there was a key within [protocol.YieldTime].
func (t *Typing) Recent() bool { return int64(time.Since(t.epoch)) < t.until.Load() }

// giveWay, called early in a large frame, keeps keystrokes on other links from waiting
// unseen behind it. While the thread that polled the network is busy, no other polls it;
// yielding wakes one. That slows bulk, so it is done only while keys come. A nil t is fine.
func (t *Typing) giveWay() {
	if t != nil && t.Recent() {
		runtime.Gosched()
	}
}
