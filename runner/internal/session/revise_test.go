package session

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/farhand/farhand/e2e/testkit"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/unixsocket"
	"github.com/farhand/farhand/runner/sandbox"
)

// A lane waits for its channels before it dials again, so one that hung here would keep the machine offline.
func TestRevisionForAStoppedHolderFailsOnceItsCallerHasGone(t *testing.T) {
	folder := Folder(t.TempDir())
	lock, err := folder.lock(unix.LOCK_EX)
	require.NoError(t, err)
	defer lock.Close()
	listener, err := unixsocket.Listen(folder.path(socketFile))
	require.NoError(t, err)
	defer listener.Close()

	ctx, leave := context.WithCancel(t.Context())
	revised := make(chan error, 1)
	go func() { revised <- folder.Revise(ctx, Revision{}) }()
	leave()
	err = testkit.Receive(t, revised)
	require.True(t, protocol.HasCode(err, protocol.CodeUnavailable), "%v", err)
}

// A holder skips a field that it does not know, so a new name for Deny would open what it hides.
func TestRevisedBoxKeepsItsFieldNames(t *testing.T) {
	said, err := protocol.Marshal(Revision{Box: sandbox.Spec{Sockets: []sandbox.Socket{{}}, Grants: []sandbox.Grant{{}}}})
	require.NoError(t, err)
	for name := range strings.FieldsSeq(`box path env Backend Unenforced Project Home Store ReadOnly Dependencies Read Write State Git
		Mask Reveal Hide Deny Own Network Hosts Ports Sockets Kind Path Keyring Grants Name When Active`) {
		key, err := protocol.Marshal(name)
		require.NoError(t, err)
		require.Contains(t, string(said), string(key))
	}
}
