package session

import (
	"bytes"
	"context"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/e2e/testkit"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/client"
	"github.com/farhand/farhand/protocol/link"
)

// An upgrade finds the folders of earlier releases. These files must never be made anew.
func TestFolderOfFormat1IsStillRead(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/format1")))
	folder := Folder(dir)
	rec, err := folder.Settle()
	require.NoError(t, err)
	require.NotEmpty(t, rec.Enrollment)
	require.Equal(t, "golden", rec.Session.Name)
	require.Equal(t, &protocol.Exit{Code: 7}, rec.Session.Exit)

	c := client.Local(func(context.Context, string) (*link.Link, error) {
		near, far := link.Pipe()
		go folder.Serve(far)
		return near, nil
	})
	want, err := os.ReadFile("testdata/format1.cast")
	require.NoError(t, err)
	var cast bytes.Buffer
	_, err = c.Query(testkit.Context(t), "m", rec.Session.ID, protocol.Query{Op: protocol.OpExport}, &cast)
	require.NoError(t, err)
	require.Equal(t, string(want), cast.String())
}
