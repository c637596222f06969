// Package wake holds the two ways in which the relay's loops wait.
package wake

import (
	"context"
	"time"
)

// Signal wakes a loop that receives from it. Those sent while the loop is busy count as one.
type Signal chan struct{}

// New returns a Signal that has not been sent.
func New() Signal { return make(Signal, 1) }

// Send never blocks. On a nil Signal it does nothing.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Sleep reports whether d passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
