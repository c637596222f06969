package timeslice

import (
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// shortest is the least that Linux accepts.
const shortest = 100 * time.Microsecond

// shorten keeps each thread's nice value, and leaves alone a policy that the user has chosen.
func shorten() {
	threads, _ := os.ReadDir("/proc/self/task")
	for _, thread := range threads {
		id, _ := strconv.Atoi(thread.Name())
		if attr, err := unix.SchedGetAttr(id, 0); err == nil && attr.Policy == unix.SCHED_NORMAL {
			attr.Runtime = uint64(shortest)
			_ = unix.SchedSetAttr(id, attr, 0)
		}
	}
}
