package store_test

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/relay/internal/store"
	"github.com/farhand/farhand/relay/internal/store/storetest"
)

// testSessionTables covers races and upkeep. The relay's own tests drive the other queries on both databases.
func testSessionTables(t *testing.T, st *store.Store) {
	ctx, owner, machine := t.Context(), newUser(t, st), protocol.NewID()
	token := saved(t, st, store.Credential{Kind: store.KindEnroll, User: owner, Machine: machine})
	_, err := st.Enroll(ctx, token.ID, unsaved(store.Credential{Kind: store.KindMachine, User: owner, Machine: machine}), []byte{1})
	require.NoError(t, err)
	// won makes an error of a transaction that changed nothing.
	won := func(change func(*store.Tx) (bool, error)) error {
		return st.Tx(ctx, func(tx *store.Tx) error {
			changed, err := change(tx)
			if err == nil && !changed {
				err = store.ErrNotFound
			}
			return err
		})
	}
	agent := store.AgentSession{Session: protocol.NewID(), Machine: machine, User: owner, Writer: "writer"}
	require.NoError(t, won(func(tx *store.Tx) (bool, error) { return tx.AddAgentSession(ctx, agent) }))
	add := func(id, line string) error {
		return won(func(tx *store.Tx) (bool, error) {
			return tx.AddAgentInput(ctx, agent.Session, store.AgentInput{ID: id, Line: []byte(line)}, 10)
		})
	}

	t.Run("an agent's input is one bounded stream, with each id once", func(t *testing.T) {
		require.Equal(t, 1, successes(t, func() error { return add("a", "one\n") }))
		require.NoError(t, add("b", "two\n"))
		require.ErrorIs(t, add("c", "three\n"), store.ErrInputFull)
		require.NoError(t, st.AgentInputArrived(ctx, agent.Session, 5))
		require.NoError(t, add("c", "three\n"))
		rest, err := st.AgentInputAt(ctx, agent.Session, 5)
		require.NoError(t, err)
		require.Equal(t, "wo\n", string(rest))
		_, err = st.AgentInputAt(ctx, agent.Session, 1)
		require.ErrorContains(t, err, "acknowledged")

		path := filepath.Join(t.TempDir(), "backup.db")
		require.NoError(t, st.Backup(ctx, path))
		known, err := storetest.Connect(t, path).HasAgentInput(ctx, agent.Session, "a")
		require.NoError(t, err)
		require.True(t, known, "an emptied line is copied too")

		require.NoError(t, st.AgentInputArrived(ctx, agent.Session, 14))
		require.NoError(t, add("sync:1", "s\n"))
		require.NoError(t, st.AgentInputArrived(ctx, agent.Session, 16))
		known, err = st.HasAgentInput(ctx, agent.Session, "sync:1")
		require.NoError(t, err)
		require.False(t, known, "the relay's own lines leave no row")
	})

	t.Run("another user cannot take over an agent's input", func(t *testing.T) {
		other := agent
		other.User = "somebody"
		err := st.Tx(ctx, func(tx *store.Tx) error {
			_, err := tx.AddAgentSession(ctx, other)
			return err
		})
		require.ErrorIs(t, err, store.ErrNotFound)
	})

	t.Run("one of many racing decisions wins, and old records go", func(t *testing.T) {
		a := store.Approval{Owner: owner, Approval: api.Approval{
			ID: protocol.NewID(), Kind: api.ApprovalTool, Session: agent.Session, Machine: machine, User: owner, RequestedAt: time.UnixMilli(1000),
		}}
		require.Equal(t, 1, successes(t, func() error {
			return won(func(tx *store.Tx) (bool, error) { return tx.AddApproval(ctx, a, 1<<20) })
		}))
		require.Equal(t, 1, successes(t, func() error {
			return won(func(tx *store.Tx) (bool, error) {
				return tx.DecideApproval(ctx, a.ID, store.Verdict{Decision: api.Allow, By: owner})
			})
		}))

		gone := func(before time.Time) [2]bool {
			require.NoError(t, errors.Join(st.PruneApprovals(ctx, before), st.PruneAgentSessions(ctx, before)))
			_, approvalErr := st.Approval(ctx, a.ID)
			_, agentErr := st.AgentSession(ctx, agent.Session)
			return [2]bool{errors.Is(approvalErr, store.ErrNotFound), errors.Is(agentErr, store.ErrNotFound)}
		}
		require.Equal(t, [2]bool{false, false}, gone(time.UnixMilli(1000)))
		require.Equal(t, [2]bool{true, true}, gone(time.Now().Add(time.Hour)))
	})

	t.Run("what a machine reports keeps to its quota", func(t *testing.T) {
		const quota, size = 35_000, 10_000 // three fit
		bulk, ids := strings.Repeat("x", size), []string{"a", "b", "c", "d", "e"}
		require.NoError(t, st.Tx(ctx, func(tx *store.Tx) (failure error) {
			for i, id := range ids {
				s := store.Session{Machine: machine, Session: protocol.Session{ID: id, User: owner, Cwd: bulk, State: protocol.Exited, StartedAt: int64(i)}}
				a := store.Approval{Approval: api.Approval{ID: id, Machine: machine, User: owner, Summary: bulk, RequestedAt: time.UnixMilli(int64(1 + i))}}
				if i == 0 { // the oldest stays open
					s.State = protocol.Running
				}
				_, sessionErr := tx.PutSession(ctx, s, quota)
				_, approvalErr := tx.AddApproval(ctx, a, quota)
				if failure = errors.Join(failure, sessionErr, approvalErr); i > 0 {
					_, err := tx.EndApproval(ctx, id, api.ApprovalExpired, "")
					failure = errors.Join(failure, err)
				}
			}
			return failure
		}))
		var sessions, approvals string
		for s, err := range st.Sessions(ctx, store.SessionFilter{User: owner, Ended: true}) {
			require.NoError(t, err)
			sessions += s.ID
		}
		for a, err := range st.Approvals(ctx, store.ApprovalFilter{User: owner, Settled: len(ids)}) {
			require.NoError(t, err)
			approvals += a.ID
		}
		require.Equal(t, []string{"ade", "ade"}, []string{sessions, approvals})
	})

	t.Run("one of many nodes gets a notification to send", func(t *testing.T) {
		require.NoError(t, st.AddTarget(ctx, store.Target{ID: "target", User: owner}, 1))
		require.NoError(t, st.Tx(ctx, func(tx *store.Tx) error { return tx.AddDelivery(ctx, "target", api.Notification{}, 1) }))
		claim := func() error {
			_, err := st.ClaimDelivery(ctx, "target", time.Now(), time.Now().Add(time.Hour))
			return err
		}
		require.Equal(t, 1, successes(t, claim))
		require.NoError(t, st.ReleaseDeliveries(ctx))
		require.NoError(t, claim())
	})

	t.Run("a machine is offline once its node is forgotten", func(t *testing.T) {
		node := store.Node{ID: protocol.NewID(), Address: "http://node", Hash: []byte("hash")}
		require.NoError(t, st.JoinNode(ctx, node))
		require.NoError(t, st.Tx(ctx, func(tx *store.Tx) error {
			return errors.Join(tx.ClaimMachine(ctx, machine, node.ID, store.Profile{}), tx.ReleaseMachine(ctx, machine, "an earlier node"))
		}))
		after := func(silence time.Duration) (address string, known bool) {
			_, err := st.ReapNodes(ctx, silence)
			require.NoError(t, err)
			state, err := st.MachineState(ctx, machine)
			require.NoError(t, err)
			known, err = st.IsNode(ctx, node.Hash)
			require.NoError(t, err)
			return state.Address, known
		}
		address, known := after(time.Hour)
		require.Equal(t, node.Address, address)
		require.True(t, known)
		address, known = after(-time.Hour)
		require.Empty(t, address)
		require.False(t, known)
	})
}
