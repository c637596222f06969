package link

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/farhand/farhand/protocol"
)

// attention is the whole process's, as the scheduler is.
var attention struct {
	typed atomic.Bool  // since the last large frame; a keystroke has no time to read the clock
	until atomic.Int64 // in Unix nanoseconds
}

func noteKeystroke(f protocol.Frame) {
	if f.Type == protocol.TypeData && f.Size() <= smallFrame && !attention.typed.Load() {
		attention.typed.Store(true)
	}
}

// keepAttentive, called as a large frame begins, keeps keystrokes on other links
// from waiting unseen behind it. While the thread that polled the network is busy,
// no other polls it; yielding wakes one. That slows bulk, so it is done only while keys come.
func keepAttentive() {
	now := time.Now()
	if attention.typed.Load() {
		attention.typed.Store(false)
		attention.until.Store(now.Add(protocol.YieldTime).UnixNano())
	}
	if now.UnixNano() < attention.until.Load() {
		runtime.Gosched()
	}
}
