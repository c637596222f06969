package nonblock

import (
	"bytes"
	"io"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

type end struct {
	*os.File
	raw syscall.RawConn
}

func pipe(t *testing.T) (r, w end) {
	var err error
	r.File, w.File, err = os.Pipe()
	require.NoError(t, err)
	for _, e := range []*end{&r, &w} {
		t.Cleanup(func() { e.Close() })
		e.raw, err = e.SyscallConn()
		require.NoError(t, err)
	}
	return r, w
}

func TestWhatDoesNotFitAtOnceCanFollow(t *testing.T) {
	r, w := pipe(t)
	writer, tail := NewWriter(w.raw), bytes.Repeat([]byte("0123456789"), 400_000)
	n, err := writer.TryWrite([]byte("head"), tail)
	require.NoError(t, err)
	require.Less(t, n, len(tail))
	written := make(chan error, 1)
	go func() {
		defer w.Close()
		_, err := writer.Write(tail[n-len("head"):])
		written <- err
	}()
	got, err := io.ReadAll(NewReader(r.raw))
	require.NoError(t, err)
	require.NoError(t, <-written)
	require.True(t, bytes.Equal(append([]byte("head"), tail...), got))
}

func TestAReaderThatHasGoneIsAnError(t *testing.T) {
	r, w := pipe(t)
	r.Close()
	_, err := NewWriter(w.raw).Write([]byte("x"))
	require.ErrorIs(t, err, syscall.EPIPE)
}
