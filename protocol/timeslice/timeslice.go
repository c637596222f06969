// Package timeslice asks the kernel to run this process soon after it wakes, in
// return for shorter turns. That is what a keystroke needs on a busy machine,
// and it takes no privilege and no larger share of the processors.
package timeslice

// Shorten asks for short turns, which children inherit. It is a hint: only
// Linux 6.12 and later take it, and a failure is ignored.
func Shorten() { shorten() }
