package driver

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestReplacingAFileNeverPassesForCreatingOne(t *testing.T) {
	dir, outside := t.TempDir(), filepath.Join(t.TempDir(), "outside")
	for path, content := range map[string][]byte{dir + "/small": []byte("old\n"), dir + "/large": make([]byte, MaxFile+1), outside: []byte("secret\n")} {
		require.NoError(t, os.WriteFile(path, content, 0o600))
	}
	require.NoError(t, os.Symlink(outside, dir+"/link"))

	require.Contains(t, WriteDiff(dir, dir+"/new", "x\n"), "--- /dev/null\n+++ new\n")
	require.Contains(t, WriteDiff(dir, dir+"/small", "x\n"), "-old\n+x\n")
	for _, path := range []string{dir + "/large", dir + "/link", outside} {
		diff := WriteDiff(dir, path, "x\n")
		require.Contains(t, diff, "what it holds now is not shown", path)
		require.NotContains(t, diff, "secret")
	}
}
