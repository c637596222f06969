package main

import (
	"io"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// shellPipe is a pipe as a shell passes it on: blocking.
func shellPipe(t *testing.T) (r, w *os.File) {
	var fds [2]int
	require.NoError(t, unix.Pipe2(fds[:], unix.O_CLOEXEC))
	r, w = os.NewFile(uintptr(fds[0]), "r"), os.NewFile(uintptr(fds[1]), "w")
	t.Cleanup(func() {
		r.Close()
		w.Close()
	})
	return r, w
}

func TestInputFromAWriterThatHasEndedIsWholeAndStaysBlockingForOthers(t *testing.T) {
	r, w := shellPipe(t)
	_, err := w.WriteString("early")
	require.NoError(t, err)
	w.Close()
	got, err := io.ReadAll(quickReader(r))
	require.NoError(t, err)
	require.Equal(t, "early", string(got))
	flags, err := unix.FcntlInt(r.Fd(), unix.F_GETFL, 0)
	require.NoError(t, err)
	require.Zero(t, flags&unix.O_NONBLOCK)
}

func TestOutputToAReaderThatHasEndedIsABrokenPipe(t *testing.T) {
	r, w := shellPipe(t)
	r.Close()
	_, err := quickWriter(w).Write([]byte("late"))
	require.ErrorIs(t, err, syscall.EPIPE)
}

func TestTheWrongEndOfAPipeStaysUnusable(t *testing.T) {
	r, w := shellPipe(t)
	_, err := w.WriteString("for another")
	require.NoError(t, err)
	_, err = quickReader(w).Read(make([]byte, 1))
	require.ErrorIs(t, err, syscall.EBADF)
	_, err = quickWriter(r).Write([]byte("x"))
	require.ErrorIs(t, err, syscall.EBADF)
}
