package relay

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/e2e/postgres"
	"github.com/farhand/farhand/e2e/totpapp"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/agent"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/relay/internal/compose"
	"github.com/farhand/farhand/relay/internal/store"
	"github.com/farhand/farhand/relay/internal/store/storetest"
)

// release is what a release answered from its store. A later one may add fields, and change nothing.
type release struct {
	Pin, TOTP string
	Secrets   map[string]string
	Exchanges []struct {
		As, Request string
		Body        json.RawMessage
		Status      int
		Answer      any
	}
}

func TestTheFirstReleasesStoreOpensWhole(t *testing.T) {
	t.Parallel()
	const schema = 3
	var first release
	answers, err := os.ReadFile("testdata/release1/answers.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(answers, &first))

	server := postgres.Start(t)
	sqlite, cluster, migrated := filepath.Join(t.TempDir(), "relay.db"), server.NewDatabase(t), server.NewDatabase(t)
	backup := filepath.Join(t.TempDir(), "backup.db")
	open := func(database string) *Database {
		storetest.Load(t, database, schema, "testdata/release1/store.sql")
		db, err := OpenDatabase(t.Context(), database, slog.Default())
		require.NoError(t, err)
		t.Cleanup(func() { _ = db.Close() })
		return db
	}
	require.NoError(t, open(sqlite).MigrateTo(t.Context(), migrated))
	require.NoError(t, open(cluster).Backup(t.Context(), backup))

	for name, database := range map[string]string{"sqlite": sqlite, "postgres": cluster, "postgres from sqlite": migrated, "sqlite from postgres": backup} {
		t.Run(name, func(t *testing.T) {
			// It is not served, so nothing is sent, pruned or planned.
			s, err := New(t.Context(), Config{Listen: "127.0.0.1:0", Database: database, BehindProxy: true, URL: "https://" + testHost}, slog.New(slog.DiscardHandler))
			require.NoError(t, err)
			defer s.store.Close()
			defer s.listener.Close()
			relay := testServer{Server: s, mux: s.handler()}
			for _, e := range first.Exchanges {
				w := relay.call(e.Request, string(e.Body), withToken(first.Secrets[e.As]))
				assert.Equal(t, e.Status, w.Code, "%s as %s: %s", e.Request, e.As, w.Body)
				assertHolds(t, e.Request+" as "+e.As, e.Answer, w.Body.Bytes())
			}
			checkWhatNoRouteShows(t, s, first)
		})
	}
}

func checkWhatNoRouteShows(t *testing.T, s *Server, r release) {
	ctx := t.Context()
	certificate, err := selfSigned(ctx, s.store, testHost)
	require.NoError(t, err)
	assert.Equal(t, r.Pin, protocol.KeyPin(certificate.Leaf))
	var keys int
	require.NoError(t, s.store.QueryRow(ctx, `SELECT count(*) FROM settings WHERE name NOT LIKE 'tls.certificate.%'`).Scan(&keys))
	assert.Equal(t, 4, keys, "a key was made anew under another name")

	admin, err := s.auth.ActAs(ctx, "admin")
	require.NoError(t, err)
	assert.NoError(t, s.auth.CheckFactor(ctx, admin, api.Factor{Code: totpapp.New(t, r.TOTP).Code(t)}))

	seal, err := s.store.Setting(ctx, "session-seal")
	require.NoError(t, err)
	session, err := s.store.Session(ctx, "agent001")
	require.NoError(t, err)
	assert.True(t, compose.Sealer{Key: seal}.Genuine("laptop", &session.Session))

	state, err := s.store.AgentSession(ctx, session.ID)
	require.NoError(t, err)
	assert.Equal(t, []any{"c1", "/src/api", "plan", "writer01", int64(1), int64(900)},
		[]any{state.Conversation, state.Cwd, state.Mode, state.Writer, state.Attempt, state.ReadOffset})
	line := agent.Input{Type: agent.TypePrompt, ID: "second", By: "admin", Text: "Go on"}.Line()
	waiting, err := s.store.AgentInputAt(ctx, session.ID, state.InputEnd-int64(len(line)))
	require.NoError(t, err)
	assert.JSONEq(t, string(line), string(waiting))

	due, err := s.store.DueTargets(ctx, time.Now())
	require.NoError(t, err)
	require.Len(t, due, 1)
	assert.Regexp(t, "^whsec_", due[0].Secret)

	// These columns hold Go values, which a new name for a field would empty.
	for query, fresh := range map[string]func() any{
		`SELECT report FROM sessions`:        func() any { return new(store.Session) },
		`SELECT profile FROM machine_states`: func() any { return new(store.Profile) },
		`SELECT progress FROM proposals`:     func() any { return new(store.Progress) },
		`SELECT message FROM outbox`:         func() any { return new(api.Notification) },
	} {
		rows, err := s.store.Query(ctx, query)
		texts, err := store.Collect(rows, err, func(row store.Scanner) (text []byte, err error) {
			err = row.Scan(&text)
			return text, err
		})
		require.NoError(t, err)
		for _, text := range texts {
			var stored any
			value := fresh()
			require.NoError(t, json.Unmarshal(text, &stored))
			require.NoError(t, json.Unmarshal(text, value))
			read, err := json.Marshal(value)
			require.NoError(t, err)
			assertHolds(t, query, stored, read)
		}
	}
}

// assertHolds checks that a text of JSON is want, but for further fields in its objects.
func assertHolds(t *testing.T, where string, want any, text []byte) {
	t.Helper()
	var compare func(where string, want, got any)
	compare = func(where string, want, got any) {
		switch want := want.(type) {
		case map[string]any:
			fields, _ := got.(map[string]any)
			for name, value := range want {
				compare(where+" ."+name, value, fields[name])
			}
		case []any:
			if items, _ := got.([]any); assert.Len(t, items, len(want), where) {
				for i := range want {
					compare(fmt.Sprintf("%s [%d]", where, i), want[i], items[i])
				}
			}
		default:
			assert.Equal(t, want, got, where)
		}
	}
	var got any
	require.NoError(t, json.Unmarshal(text, &got), where)
	compare(where, want, got)
}
