package runner

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/link"
)

func dataFrame(t *testing.T, size int) protocol.Frame {
	b, err := protocol.AppendFrame(nil, 1, protocol.Data{Bytes: make([]byte, size)})
	require.NoError(t, err)
	f, err := protocol.ParseFrame(b)
	require.NoError(t, err)
	return f
}

func TestBulkIsAskedToYieldOnlyWhileSomebodyTypes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		machine := link.NewTyping()
		shell, pipe := traffic{typing: machine, terminal: true}, traffic{typing: machine}
		key, bulk := dataFrame(t, 1), dataFrame(t, bulkFrame)

		require.False(t, pipe.inbound(key))
		require.False(t, pipe.outbound(bulk), "input on pipes is not typing")

		require.False(t, shell.inbound(key))
		require.False(t, shell.outbound(bulk), "a terminal has a pace of its own")
		require.False(t, pipe.outbound(key))
		require.True(t, pipe.outbound(bulk))
		require.True(t, pipe.inbound(bulk))
		require.False(t, pipe.outbound(bulk), "one request holds for a while")

		time.Sleep(protocol.YieldTime / 2)
		require.True(t, pipe.outbound(bulk))
		time.Sleep(protocol.YieldTime / 2)
		require.False(t, pipe.outbound(bulk), "the typist has stopped")
	})
}
