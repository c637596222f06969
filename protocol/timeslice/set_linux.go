package timeslice

import (
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// set changes each thread. A new one copies the thread that made it, so the
// list is read again until it holds none that has been missed.
func set(slice time.Duration) {
	seen := map[string]bool{}
	for known := -1; known < len(seen); {
		known = len(seen)
		threads, _ := os.ReadDir("/proc/self/task")
		for _, thread := range threads {
			if id, err := strconv.Atoi(thread.Name()); err == nil && !seen[thread.Name()] {
				seen[thread.Name()] = true
				setThread(id, slice)
			}
		}
	}
}

// setThread keeps the nice value, and leaves alone a policy that the owner has chosen.
func setThread(id int, slice time.Duration) {
	if attr, err := unix.SchedGetAttr(id, 0); err == nil && attr.Policy == unix.SCHED_NORMAL {
		attr.Runtime = uint64(slice)
		_ = unix.SchedSetAttr(id, attr, 0)
	}
}
