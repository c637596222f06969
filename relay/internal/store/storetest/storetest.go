// Package storetest gives tests a store of their own.
package storetest

import (
	"context"
	"database/sql"
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"testing"

	"github.com/pressly/goose/v3"
	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/e2e/postgres"
	"github.com/farhand/farhand/e2e/testkit"
	"github.com/farhand/farhand/relay/internal/store"
)

// template is an empty SQLite store. Copying it is far cheaper than migrating.
var template = sync.OnceValues(func() ([]byte, error) {
	dir, err := os.MkdirTemp("", "farhand-store-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "relay.db")
	st, err := store.Open(context.Background(), path)
	if err != nil {
		return nil, err
	}
	if err := st.Close(); err != nil {
		return nil, err
	}
	return os.ReadFile(path)
})

// Path returns the path of a new, empty SQLite store.
func Path(t testing.TB) string {
	t.Helper()
	content, err := template()
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "relay.db")
	require.NoError(t, os.WriteFile(path, content, 0o600))
	return path
}

// Open returns a new, empty SQLite store that lasts as long as the test.
func Open(t testing.TB) *store.Store { return Connect(t, Path(t)) }

// Connect opens a database for as long as the test lasts.
func Connect(t testing.TB, database string) *store.Store {
	t.Helper()
	st, err := store.Open(testkit.Context(t), database)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, st.Close()) })
	return st
}

// Each runs a test on an empty store of each kind. It starts a PostgreSQL
// server, so put many subtests under one call.
func Each(t *testing.T, test func(t *testing.T, st *store.Store)) {
	t.Run("sqlite", func(t *testing.T) { test(t, Open(t)) })
	t.Run("postgres", func(t *testing.T) { test(t, Connect(t, postgres.URL(t))) })
}

// Load gives a new database the schema of a version, and the rows in a file of
// SQL. That is written for SQLite, with bytes as unhex('…').
func Load(t testing.TB, database string, version int64, file string) {
	t.Helper()
	rows, err := os.ReadFile(file)
	require.NoError(t, err)
	driver, dialect := "sqlite", goose.DialectSQLite3
	if store.IsPostgres(database) {
		driver, dialect = "pgx", goose.DialectPostgres
		rows = regexp.MustCompile(`unhex\(('\w*')\)`).ReplaceAll(rows, []byte("decode($1, 'hex')"))
	}
	db, err := sql.Open(driver, database)
	require.NoError(t, err)
	defer db.Close()
	migrations, err := goose.NewProvider(dialect, db, os.DirFS(filepath.Join(testkit.Root(), "relay/internal/store/migrations")))
	require.NoError(t, err)
	_, err = migrations.UpTo(t.Context(), version)
	require.NoError(t, err)
	_, err = db.ExecContext(t.Context(), "BEGIN;\n"+string(rows)+"COMMIT;")
	require.NoError(t, err)
}
