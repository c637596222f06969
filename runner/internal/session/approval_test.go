package session

import (
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/runner/internal/journal"
)

// waiting is a session that carol has an hour to approve.
func waiting(t *testing.T) *session {
	dir := t.TempDir()
	s := newSession(Folder(dir), &Launch{
		Journal: journal.File(filepath.Join(dir, "journal")),
		Record: Record{Session: protocol.Session{State: protocol.Waiting, Approval: &protocol.Approval{
			Grants: []string{"deploy"}, Approvers: []string{"carol"}, ExpiresAt: time.Now().Add(time.Hour).UnixMilli(),
		}}},
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.beginLocked()
	return s
}

func requireExpired(t *testing.T, s *session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.decideLocked("carol", &protocol.Query{Approve: true})
	require.True(t, protocol.HasCode(err, protocol.CodeConflict), "a late approval got: %v", err)
	rec, err := s.folder.Load()
	require.NoError(t, err)
	require.Equal(t, protocol.StatusRefused, rec.Session.Exit.Status())
	require.ErrorContains(t, rec.Session.Exit.Error, "nobody approved the grant deploy in time")
}

func TestAnUnansweredApprovalExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, s := time.Now(), waiting(t)
		<-s.ended
		require.Equal(t, time.Hour, time.Since(began))
		requireExpired(t, s)
	})
}

func TestAnApprovalExpiresWhileTheMachineSleeps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := waiting(t)
		// The date has passed the limit, and the timer has stood still.
		s.record.Session.Approval.ExpiresAt = time.Now().Add(-time.Second).UnixMilli()
		requireExpired(t, s)
	})
}
