package enrollment

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

// The file in testdata is as the first release wrote it, and must never change.
func TestStoredEnrollmentKeepsItsFormat(t *testing.T) {
	const file = "/relays/0123456789abcdef.json"
	want := Enrollment{
		Name: "0123456789abcdef", URL: "https://relay.example:7480/farhand", Pin: "made-up-pin",
		Machine: "laptop", Owner: "ada", Credential: "made-up-credential", PrivateKey: []byte("made-up key"),
	}
	read, err := List(Dirs{State: "testdata"})
	require.NoError(t, err)
	require.Equal(t, []Enrollment{want}, read)

	dirs := Dirs{State: t.TempDir()}
	require.NoError(t, want.Save(dirs))
	golden, err := os.ReadFile("testdata" + file)
	require.NoError(t, err)
	saved, err := os.ReadFile(dirs.State + file)
	require.NoError(t, err)
	require.JSONEq(t, string(golden), string(saved))
}
