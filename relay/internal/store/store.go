// Package store keeps the relay's state in SQLite or PostgreSQL, behind the
// same queries, and carries notices of change between the nodes of a cluster.
package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"
	"golang.org/x/sys/unix"
)

const (
	sqliteReaders  = 4  // each holds a page cache of its own
	postgresConns  = 16 // six nodes fit in PostgreSQL's default of 100
	connectTimeout = 30 * time.Second
)

// ErrNotFound reports that no row matched.
var ErrNotFound = sql.ErrNoRows

//go:embed migrations/*.sql
var migrations embed.FS

// Store is an open database. It is safe for concurrent use.
type Store struct {
	// SQLite has one writer at a time, and queueing for a single connection
	// is fairer than its sleep-and-retry. On PostgreSQL both are one pool.
	reader, writer *sql.DB
	postgres       *pgx.ConnConfig // nil on SQLite
	prepared       sync.Map        // query text to *sql.Stmt
	bus            bus
}

// Open opens the database, given as a postgres:// URL or the path of a SQLite
// file, and brings its schema up to date.
func Open(ctx context.Context, database string) (*Store, error) {
	if IsPostgres(database) {
		return openPostgres(ctx, database)
	}
	if scheme, _, ok := strings.Cut(database, "://"); ok {
		return nil, fmt.Errorf("unknown kind of database %q: give a postgres:// URL or the path of a SQLite file", scheme)
	}
	s, err := openSQLite(ctx, database)
	if err != nil {
		return nil, fmt.Errorf("open the database %s: %w", database, err)
	}
	return s, nil
}

// IsPostgres reports whether Open would take database for a PostgreSQL URL.
func IsPostgres(database string) bool {
	return strings.HasPrefix(database, "postgres://") || strings.HasPrefix(database, "postgresql://")
}

func openSQLite(ctx context.Context, path string) (*Store, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	// `serve` and `token` may start together, and only one of them may migrate.
	turn, err := os.OpenFile(path+".lock", os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	defer turn.Close()
	if err := unix.Flock(int(turn.Fd()), unix.LOCK_EX); err != nil {
		return nil, err
	}
	// SQLite would create the file readable by all. An existing one is left
	// unopened, since closing it would drop this process's locks on it.
	if f, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600); err == nil {
		f.Close()
	} else if !errors.Is(err, fs.ErrExist) {
		return nil, err
	}

	dsn := (&url.URL{Scheme: "file", Path: path}).String() + "?_pragma=busy_timeout(30000)&_pragma=foreign_keys(1)"
	s := &Store{}
	if s.writer, err = sql.Open("sqlite", dsn+"&_pragma=journal_mode(WAL)&_txlock=immediate"); err != nil {
		return nil, err
	}
	if s.reader, err = sql.Open("sqlite", dsn+"&_pragma=query_only(1)"); err != nil {
		return nil, errors.Join(err, s.writer.Close())
	}
	s.writer.SetMaxOpenConns(1)
	s.reader.SetMaxOpenConns(sqliteReaders)
	s.reader.SetMaxIdleConns(sqliteReaders)
	if err := s.migrate(ctx, goose.DialectSQLite3); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func openPostgres(ctx context.Context, database string) (*Store, error) {
	config, err := pgx.ParseConfig(database)
	if err != nil {
		// pgx's own message may quote the password.
		return nil, errors.New("the database URL does not parse: write it as postgres://USER:PASSWORD@HOST:5432/NAME")
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectTimeout
	}
	db := stdlib.OpenDB(*config)
	db.SetMaxOpenConns(postgresConns)
	db.SetMaxIdleConns(postgresConns)
	s := &Store{reader: db, writer: db, postgres: config}

	locker, err := lock.NewPostgresSessionLocker(lock.WithLockTimeout(1, 600))
	if err == nil {
		err = s.migrate(ctx, goose.DialectPostgres, goose.WithSessionLocker(locker))
	}
	if err == nil {
		err = s.bus.listen(ctx, config)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open the database %s on %s: %w", config.Database, config.Host, err), s.Close())
	}
	return s, nil
}

func (s *Store) migrate(ctx context.Context, dialect goose.Dialect, options ...goose.ProviderOption) error {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(dialect, s.writer, files, options...)
	if err != nil {
		return err
	}
	if _, err := provider.Up(ctx); err != nil {
		return err
	}
	have, known, err := provider.GetVersions(ctx)
	if err == nil && have > known {
		err = fmt.Errorf("its schema is at version %d and this relay knows %d: run a newer farhand-relay, or restore a backup", have, known)
	}
	return err
}

// Close stops the bus and closes the database.
func (s *Store) Close() error {
	s.bus.close()
	return errors.Join(s.reader.Close(), s.writer.Close())
}

// Postgres reports whether other nodes may share this store.
func (s *Store) Postgres() bool { return s.postgres != nil }

// Ping reports whether the database answers.
func (s *Store) Ping(ctx context.Context) error {
	var one int
	return s.QueryRow(ctx, `SELECT 1`).Scan(&one)
}
