package home

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFoldersFollowXDGUnlessFarhandHomeIsSet(t *testing.T) {
	for _, c := range []struct{ farhandHome, xdg, want string }{
		{"", "", "/h/.config/farhand/runner"},
		{"", "relative", "/h/.config/farhand/runner"},
		{"", "/x", "/x/farhand/runner"},
		{"/f", "/x", "/f/runner"},
	} {
		t.Setenv("HOME", "/h")
		t.Setenv("FARHAND_HOME", c.farhandHome)
		t.Setenv("XDG_CONFIG_HOME", c.xdg)
		dir, err := Runner.Config()
		require.NoError(t, err)
		require.Equal(t, c.want, dir)
	}
}

func TestWriteFileIsPrivateAndKeepsASymlink(t *testing.T) {
	target, link := filepath.Join(t.TempDir(), "new", "file"), filepath.Join(t.TempDir(), "link")
	require.NoError(t, WriteFile(target, []byte("one")))
	require.NoError(t, os.Symlink(target, link))
	require.NoError(t, WriteFile(link, []byte("two")))
	content, err := os.ReadFile(target)
	require.NoError(t, err)
	require.Equal(t, "two", string(content))
	info, err := os.Stat(target)
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o600), info.Mode())
}
