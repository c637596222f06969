package sandbox

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMain(m *testing.M) {
	Init()
	os.Exit(m.Run())
}

func TestProbe(t *testing.T) {
	for _, b := range []Backend{Off, Landlock, Bubblewrap} {
		require.NoError(t, Probe(b))
	}
}
