package journal

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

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
