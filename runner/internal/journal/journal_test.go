package journal

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
)

func TestOnlyAFullJournalIsSetAsideAndTheNewestEightAreKept(t *testing.T) {
	f := File(filepath.Join(t.TempDir(), "journal"))
	require.NoError(t, f.Rotate(), "there is no file yet")
	const filled = generations + 2
	for n := 1; n <= filled; n++ {
		require.NoError(t, f.Append(Entry{Detail: fmt.Sprint(n)}))
		require.NoError(t, os.Truncate(string(f), maxSize-1))
		require.NoError(t, f.Rotate())
		require.FileExists(t, string(f))
		require.NoError(t, f.Append(Entry{}))
		require.NoError(t, f.Rotate())
	}
	kept, err := filepath.Glob(string(f) + "*")
	require.NoError(t, err)
	require.Len(t, kept, generations)
	for age, path := range kept {
		file, err := os.Open(path)
		require.NoError(t, err)
		var first Entry
		require.NoError(t, json.NewDecoder(file).Decode(&first))
		require.NoError(t, file.Close())
		require.Equal(t, fmt.Sprint(filled-age), first.Detail, path)
	}
}

// People read the journal with their own tools, so the lines in testdata must never change.
func TestLinesKeepTheirFormat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := File(filepath.Join(t.TempDir(), "journal"))
		entries := []Entry{
			{
				Event: Started, Relay: "https://relay.example", User: "ada", Session: "s1",
				Command: []string{"make", "deploy"}, Project: "api", Cwd: "web", Grants: []string{"git"},
			},
			{Event: Ended, Session: "s1", Status: new(0)},
			{Event: Refused, Detail: "why"},
			{Event: Waiting}, {Event: Approved}, {Event: Denied}, {Event: Lost}, {Event: Removed}, {Event: Opened}, {Event: Exposed}, {Event: Skipped},
		}
		for _, e := range entries {
			require.NoError(t, f.Append(e))
		}
		golden, err := os.ReadFile("testdata/journal.jsonl")
		require.NoError(t, err)
		written, err := os.ReadFile(string(f))
		require.NoError(t, err)
		require.Equal(t, string(golden), string(written))
	})
}
