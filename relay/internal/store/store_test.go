package store_test

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/e2e/postgres"
	"github.com/farhand/farhand/e2e/testkit"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/relay/internal/store"
	"github.com/farhand/farhand/relay/internal/store/storetest"
)

func newUser(t *testing.T, st *store.Store) string {
	name := protocol.NewID()
	require.NoError(t, st.AddUser(t.Context(), store.User{Name: name, Role: api.RoleOperator}))
	return name
}

func unsaved(c store.Credential) store.Credential {
	c.ID, c.Hash = protocol.NewID(), []byte(rand.Text())
	return c
}

func saved(t *testing.T, st *store.Store, c store.Credential) store.Credential {
	c = unsaved(c)
	require.NoError(t, st.AddCredential(t.Context(), c))
	return c
}

// successes runs try eight times at once, and counts how often it worked.
func successes(t *testing.T, try func() error) int {
	var wins atomic.Int32
	var racers sync.WaitGroup
	for range 8 {
		racers.Go(func() {
			if err := try(); err == nil {
				wins.Add(1)
			} else {
				assert.ErrorIs(t, err, store.ErrNotFound)
			}
		})
	}
	racers.Wait()
	return int(wins.Load())
}

func TestQueries(t *testing.T) {
	t.Parallel()
	storetest.Each(t, func(t *testing.T, st *store.Store) {
		ctx := t.Context()

		t.Run("a credential comes back as it went in", func(t *testing.T) {
			moment := time.UnixMilli(1_900_000_000_123).UTC()
			want := saved(t, st, store.Credential{
				Kind: store.KindLogin, User: newUser(t, st), Issuer: "ada", Role: api.RoleViewer, Machines: []string{"a", "b"},
				Label: "it's 100% «mine»; --", CreatedAt: moment, ExpiresAt: moment.Add(time.Hour),
			})
			got, err := st.CredentialByHash(ctx, want.Hash)
			require.NoError(t, err)
			want.Hash, want.UserRole = nil, api.RoleOperator
			require.Equal(t, want, got)
			_, err = st.CredentialByHash(ctx, []byte{0, 1, 2})
			require.ErrorIs(t, err, store.ErrNotFound)
		})

		testSessionTables(t, st)

		t.Run("one of many racing enrollments wins", func(t *testing.T) {
			owner := newUser(t, st)
			token := saved(t, st, store.Credential{Kind: store.KindEnroll, User: owner, Machine: "raced"})
			require.Equal(t, 1, successes(t, func() error {
				_, err := st.Enroll(ctx, token.ID, unsaved(store.Credential{Kind: store.KindMachine, User: owner, Machine: "raced"}), []byte{1})
				return err
			}))
		})

		t.Run("a refused enrollment changes nothing", func(t *testing.T) {
			enroll := func(owner string) (store.Credential, error) {
				token := saved(t, st, store.Credential{Kind: store.KindEnroll, User: owner, Machine: "taken"})
				_, err := st.Enroll(ctx, token.ID, unsaved(store.Credential{Kind: store.KindMachine, User: owner, Machine: "taken"}), []byte(owner))
				return token, err
			}
			first := newUser(t, st)
			_, err := enroll(first)
			require.NoError(t, err)
			token, err := enroll(newUser(t, st))
			require.ErrorIs(t, err, store.ErrNameTaken)
			require.NoError(t, st.SpendCredential(ctx, token.ID), "the token is still unused")
			machine, err := st.Machine(ctx, "taken")
			require.NoError(t, err)
			require.Equal(t, []byte(first), machine.PublicKey)
		})

		t.Run("a removed user's name stays taken", func(t *testing.T) {
			name := newUser(t, st)
			login := saved(t, st, store.Credential{Kind: store.KindLogin, User: name})
			saved(t, st, store.Credential{Kind: store.KindMachine, User: name})
			revoked, err := st.RemoveUser(ctx, name)
			require.NoError(t, err)
			require.Equal(t, []string{login.ID}, revoked)
			_, err = st.User(ctx, name)
			require.ErrorIs(t, err, store.ErrNotFound)
			require.True(t, store.IsDuplicate(st.AddUser(ctx, store.User{Name: name, Role: api.RoleAdmin})))
		})

		t.Run("a subject at the identity provider is one user", func(t *testing.T) {
			require.NoError(t, st.AddUser(ctx, store.User{Name: "first", Subject: "issuer 1"}))
			require.True(t, store.IsDuplicate(st.AddUser(ctx, store.User{Name: "second", Subject: "issuer 1"})))
			user, err := st.UserBySubject(ctx, "issuer 1")
			require.NoError(t, err)
			require.Equal(t, "first", user.Name)
			_, err = st.UserBySubject(ctx, "")
			require.ErrorIs(t, err, store.ErrNotFound)
		})

		t.Run("nodes that race agree on a secret", func(t *testing.T) {
			var seen sync.Map
			require.Equal(t, 8, successes(t, func() error {
				value, err := st.Secret(ctx, "raced", func() ([]byte, error) { return []byte(rand.Text()), nil })
				seen.Store(string(value), true)
				return err
			}))
			stored, err := st.Setting(ctx, "raced")
			require.NoError(t, err)
			for value := range seen.Range {
				require.Equal(t, string(stored), value)
			}
			require.NoError(t, st.DeleteSetting(ctx, "raced"))
			_, err = st.Setting(ctx, "raced")
			require.ErrorIs(t, err, store.ErrNotFound)
		})

		t.Run("a ceremony is taken once and not late", func(t *testing.T) {
			require.NoError(t, st.PutCeremony(ctx, "fresh", "state", time.Now().Add(time.Hour)))
			require.NoError(t, st.PutCeremony(ctx, "stale", "state", time.Now().Add(-time.Second)))
			require.Equal(t, 1, successes(t, func() error { return st.TakeCeremony(ctx, "fresh", new(string)) }))
			require.ErrorIs(t, st.TakeCeremony(ctx, "stale", new(string)), store.ErrNotFound)
		})

		t.Run("factor attempts are counted within a window", func(t *testing.T) {
			user := newUser(t, st)
			for _, step := range []struct {
				window time.Duration
				want   int
			}{{time.Hour, 1}, {time.Hour, 2}, {-time.Hour, 1}} {
				got, err := st.CountFactorAttempt(ctx, user, step.window)
				require.NoError(t, err)
				require.Equal(t, step.want, got)
			}
		})

		t.Run("pruning spares live credentials and machines'", func(t *testing.T) {
			user, long := newUser(t, st), time.Now().Add(-48*time.Hour)
			kept := map[string]bool{
				saved(t, st, store.Credential{Kind: store.KindLogin, User: user}).ID:                               true,
				saved(t, st, store.Credential{Kind: store.KindMachine, User: user, ExpiresAt: long}).ID:            true,
				saved(t, st, store.Credential{Kind: store.KindShare, User: user, Label: user, ExpiresAt: long}).ID: false,
			}
			require.NoError(t, st.PruneCredentials(ctx, time.Now().Add(-time.Hour)))
			for id, want := range kept {
				_, err := st.Credential(ctx, id)
				require.Equal(t, want, err == nil, "%v", err)
			}
		})

		t.Run("audit filters", func(t *testing.T) {
			start := time.UnixMilli(1_000_000)
			events := []api.AuditEvent{
				{ID: "1", Time: start, User: "ada", Action: "run", Machine: "m", Session: "abcd"},
				{ID: "2", Time: start.Add(time.Hour), User: "bob", Action: "run", Machine: "m", Refused: true},
				{ID: "3", Time: start.Add(2 * time.Hour), User: "ada", Action: "signin"},
			}
			require.NoError(t, st.AddAuditEvents(ctx, events))
			require.NoError(t, st.AddAuditEvents(ctx, events), "a write may be repeated")
			for filter, want := range map[store.AuditFilter]string{
				{}: "321", {User: "ada"}: "31", {Machine: "m", Action: "run"}: "21", {Session: "ab"}: "1", {Session: "%"}: "",
				{Refused: true}: "2", {Since: events[1].Time}: "32", {Until: events[1].Time}: "1", {Before: "3", Limit: 1}: "2",
			} {
				found, err := st.AuditEvents(ctx, filter)
				require.NoError(t, err)
				var got string
				for _, event := range found {
					got += event.ID
				}
				require.Equal(t, want, got, "%+v", filter)
			}
			require.NoError(t, st.PruneAuditEvents(ctx, events[2].Time))
			left, err := st.AuditEvents(ctx, store.AuditFilter{})
			require.NoError(t, err)
			require.Len(t, left, 1)
		})

		t.Run("a failed transaction leaves nothing", func(t *testing.T) {
			failure := errors.New("no")
			require.ErrorIs(t, st.Tx(ctx, func(tx *store.Tx) error {
				_, err := tx.Exec(ctx, `INSERT INTO settings (name, value) VALUES ('undone', $1)`, []byte{1})
				return errors.Join(err, failure)
			}), failure)
			_, err := st.Setting(ctx, "undone")
			require.ErrorIs(t, err, store.ErrNotFound)
		})

		t.Run("a notice reaches its topic alone", func(t *testing.T) {
			heard := make(chan string, 2)
			defer st.Subscribe("mine", func(payload string) { heard <- payload })()
			require.NoError(t, st.Publish(ctx, "other", "no"))
			require.NoError(t, st.Publish(ctx, "mine", "two words"))
			require.Equal(t, "two words", testkit.Receive(t, heard))
		})
	})
}

func TestPostgresServer(t *testing.T) {
	t.Parallel()
	server, ctx := postgres.Start(t), t.Context()

	t.Run("SQLite to PostgreSQL to a backup loses nothing", func(t *testing.T) {
		source, target := storetest.Open(t), storetest.Connect(t, server.NewDatabase(t))
		credential := saved(t, source, store.Credential{Kind: store.KindLogin, User: newUser(t, source), Label: "007"})
		event := api.AuditEvent{ID: "1", Time: time.UnixMilli(5).UTC(), Detail: "é", Refused: true}
		require.NoError(t, source.AddAuditEvents(ctx, []api.AuditEvent{event}))
		require.NoError(t, source.SetSetting(ctx, "binary", []byte{0, 255}))
		require.NoError(t, source.SetSetting(ctx, "empty", []byte{}))

		require.NoError(t, source.CopyTo(ctx, target))
		require.ErrorContains(t, source.CopyTo(ctx, target), "already holds")
		path := filepath.Join(t.TempDir(), "my backup?#%.db")
		require.NoError(t, target.Backup(ctx, path))
		require.ErrorContains(t, target.Backup(ctx, path), "exists")
		info, err := os.Stat(path)
		require.NoError(t, err)
		require.Equal(t, os.FileMode(0o600), info.Mode())

		restored := storetest.Connect(t, path)
		got, err := restored.CredentialByHash(ctx, credential.Hash)
		require.NoError(t, err)
		require.Equal(t, "007", got.Label)
		events, err := restored.AuditEvents(ctx, store.AuditFilter{Refused: true})
		require.NoError(t, err)
		require.Equal(t, []api.AuditEvent{event}, events)
		value, err := restored.Setting(ctx, "binary")
		require.NoError(t, err)
		require.Equal(t, []byte{0, 255}, value)
	})

	t.Run("notices cross nodes, and an outage is announced", func(t *testing.T) {
		url := server.NewDatabase(t)
		one, other := storetest.Connect(t, url), storetest.Connect(t, url)
		heard := make(chan string, 16)
		defer other.Subscribe("topic", func(payload string) { heard <- payload })()
		require.NoError(t, one.Publish(ctx, "topic", "before"))
		require.Equal(t, "before", testkit.Receive(t, heard))

		server.Stop()
		_, err := one.CredentialByHash(ctx, []byte{1})
		require.Error(t, err)
		require.NotErrorIs(t, err, store.ErrNotFound)
		server.Resume()

		require.Empty(t, testkit.Receive(t, heard))
		testkit.Eventually(t, "the database takes a notice", func() bool { return one.Publish(ctx, "topic", "after") == nil })
		require.Equal(t, "after", testkit.Receive(t, heard))
	})
}

func TestOpenRefuses(t *testing.T) {
	t.Parallel()
	newer := storetest.Path(t)
	_, err := storetest.Connect(t, newer).Exec(t.Context(), `INSERT INTO goose_db_version (version_id, is_applied) VALUES (9999, 1)`)
	require.NoError(t, err)
	other := filepath.Join(t.TempDir(), "notes.txt")
	require.NoError(t, os.WriteFile(other, []byte("these are somebody's notes, and no database at all\n"), 0o600))

	for database, want := range map[string]string{
		newer:                            "run a newer farhand-relay",
		other:                            "not a database",
		"mysql://ada:hunter2@db/farhand": "unknown kind of database",
		"postgres://ada:hunter2@[db":     "does not parse",
	} {
		_, err := store.Open(t.Context(), database)
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

// Databases in use have run the migrations as they were, and will not run them again.
func TestReleasedMigrationsNeverChange(t *testing.T) {
	files, err := filepath.Glob("migrations/*.sql")
	require.NoError(t, err)
	var sums string
	for _, file := range files {
		content, err := os.ReadFile(file)
		require.NoError(t, err)
		sums += fmt.Sprintf("%x  %s\n", sha256.Sum256(content), file)
	}
	released, err := os.ReadFile("testdata/migrations.sha256")
	require.NoError(t, err)
	require.Equal(t, string(released), sums, "change the schema with a new migration, and add its line")
}
