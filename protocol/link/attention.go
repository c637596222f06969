package link

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/farhand/farhand/protocol"
)

// keystrokeFrame is the most that a frame with a key, or its echo, takes.
const keystrokeFrame = 64

// attentiveUntil is in Unix nanoseconds. Like the scheduler, it is the whole process's.
var attentiveUntil atomic.Int64

// keepAttentive keeps keystrokes from waiting unseen behind bulk on another
// link. While the thread that polled the network handles a backlog, no other
// polls it; yielding wakes one. That slows bulk, so it is done only while keys come.
func keepAttentive(f protocol.Frame) {
	switch size := f.Size(); {
	case f.Type != protocol.TypeData:
	case size <= keystrokeFrame:
		attentiveUntil.Store(time.Now().Add(protocol.YieldTime).UnixNano())
	case size > tlsRecord && time.Now().UnixNano() < attentiveUntil.Load():
		runtime.Gosched()
	}
}
