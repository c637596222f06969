// Package timeslice asks the kernel to run this process soon after it wakes, in
// return for shorter turns. That is what a keystroke needs on a busy machine,
// and it takes no privilege and no larger share of the processors.
//
// It is a hint: only Linux 6.12 and later take it, and a failure is ignored.
package timeslice

import "time"

// shortest is the least that Linux accepts.
const shortest = 100 * time.Microsecond

// Shorten asks for short turns. Children inherit them.
func Shorten() { set(shortest) }

// Restore goes back to the system's own length.
func Restore() { set(0) }
