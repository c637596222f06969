package timeslice

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// threadWith starts a thread that lasts as long as the test, and returns its id.
func threadWith(t *testing.T, attr unix.SchedAttr) int {
	id := make(chan int)
	go func() {
		runtime.LockOSThread() // so it ends with this goroutine
		id <- unix.Gettid()
		<-t.Context().Done()
	}()
	thread := <-id
	require.NoError(t, unix.SchedSetAttr(thread, &attr, 0))
	return thread
}

func attrOf(t *testing.T, thread int) unix.SchedAttr {
	attr, err := unix.SchedGetAttr(thread, 0)
	require.NoError(t, err)
	return *attr
}

func TestOnlyTheSliceOfOrdinaryThreadsChanges(t *testing.T) {
	if attrOf(t, 0).Runtime == 0 {
		t.Skip("Linux takes the hint from 6.12 on")
	}
	nice, batch := threadWith(t, unix.SchedAttr{Nice: 19}), threadWith(t, unix.SchedAttr{Policy: unix.SCHED_BATCH, Nice: 19})
	want, untouched := attrOf(t, nice), attrOf(t, batch)

	Shorten()
	want.Runtime = uint64(shortest)
	require.Equal(t, want, attrOf(t, nice))
	require.Equal(t, untouched, attrOf(t, batch))
}
