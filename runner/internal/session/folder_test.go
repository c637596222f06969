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

// A holder outlives upgrades, so it meets the runners of later releases.
func TestWhatHolderAndRunnerSayStaysTheSame(t *testing.T) {
	var said bytes.Buffer
	require.NoError(t, writeMessage(&said, order{LogLimit: 5, Release: true}))
	require.Equal(t, "\x00\x00\x00\x15\x82\xa9log_limit\x05\xa7release\xc3", said.String())

	var update Update
	heard := "\x00\x00\x00\x24\x83\xa6record\x81\xaaenrollment\xa1r\xa5usage\x07\xa5saved\xc3"
	require.NoError(t, readMessage(bytes.NewBufferString(heard), &update))
	require.Equal(t, Update{Record: Record{Enrollment: "r"}, Usage: 7, Saved: true}, update)
}
