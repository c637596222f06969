package shim

import (
	"go/build"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/protocol/unixsocket"
)

// One import of strings, fmt or reflect would put the shim behind most of the program's start-up.
func TestImportsOnlyWhatIsInitialisedFirst(t *testing.T) {
	linux := build.Default
	linux.GOOS = "linux"
	this, err := linux.ImportDir(".", 0)
	require.NoError(t, err)
	require.Subset(t, strings.Fields("errors io io/fs math os os/signal runtime slices strconv sync syscall time unsafe"), this.Imports)
}

func TestLaunchArrivesExactly(t *testing.T) {
	holder, file, err := unixsocket.Pair()
	require.NoError(t, err)
	defer holder.Close()
	defer file.Close()
	sent := Launch{
		Path: "/bin/sh", Args: []string{"sh", "", "a\x00b", strings.Repeat("x", 1<<20)}, Env: []string{"A=b"}, Root: "/root", Dir: ".",
		Stdio: [3]*os.File{os.Stdin, os.Stdin, os.Stdin}, Terminal: true, Scratch: "/scratch", Filter: "\x00\xff", Ruleset: os.Stdin, WatchMounts: true,
	}
	done := make(chan error, 1)
	go func() { done <- NewConn(holder).Send(sent.Message()) }()
	m, err := NewConn(file).Receive()
	require.NoError(t, err)
	defer m.CloseFiles()
	require.NoError(t, <-done)
	got, err := parseLaunch(m)
	require.NoError(t, err)
	sent.Stdio, sent.Ruleset = [3]*os.File(m.Files), m.Files[3]
	require.Equal(t, sent, got)

	m.Files = m.Files[:3]
	_, err = parseLaunch(m)
	require.Error(t, err, "a lost ruleset must not leave the command unconfined")
}
