package store

import (
	"context"
	"database/sql"
	"errors"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// Exec runs a statement and returns the number of rows that it changed.
func (s *Store) Exec(ctx context.Context, query string, args ...any) (int64, error) {
	return affected(s.writer.ExecContext(ctx, query, args...))
}

// Query runs a SELECT, or a statement with RETURNING. Close the rows before
// the next call on the store, since connections are few.
func (s *Store) Query(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	return s.pool(query).QueryContext(ctx, query, args...)
}

// QueryRow is Query for at most one row. Its Scan returns ErrNotFound for none.
func (s *Store) QueryRow(ctx context.Context, query string, args ...any) *sql.Row {
	return s.pool(query).QueryRowContext(ctx, query, args...)
}

// queryRowOften is QueryRow for a constant SELECT on the path of every
// request, where parsing it would cost SQLite more than running it.
func (s *Store) queryRowOften(ctx context.Context, query string, args ...any) *sql.Row {
	stmt, ok := s.prepared.Load(query)
	if !ok {
		fresh, err := s.reader.PrepareContext(ctx, query)
		if err != nil {
			return s.QueryRow(ctx, query, args...) // the only way to a Row that holds the error
		}
		if stmt, ok = s.prepared.LoadOrStore(query, fresh); ok {
			fresh.Close()
		}
	}
	return stmt.(*sql.Stmt).QueryRowContext(ctx, args...)
}

func (s *Store) pool(query string) *sql.DB {
	if strings.HasPrefix(strings.TrimSpace(query), "SELECT") {
		return s.reader
	}
	return s.writer
}

// Tx runs fn in a transaction, and commits if it returns nil. Inside fn use
// only tx: a write through the Store would wait for this very transaction.
// PostgreSQL runs transactions side by side, so settle a race with a
// conditional UPDATE or a unique key, never with a SELECT before the write.
func (s *Store) Tx(ctx context.Context, fn func(tx *Tx) error) error {
	tx, err := s.writer.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := fn(&Tx{tx}); err != nil {
		return err
	}
	return tx.Commit()
}

// Tx is an open transaction.
type Tx struct{ tx *sql.Tx }

// Exec is Store.Exec within the transaction.
func (t *Tx) Exec(ctx context.Context, query string, args ...any) (int64, error) {
	return affected(t.tx.ExecContext(ctx, query, args...))
}

// Query is Store.Query within the transaction.
func (t *Tx) Query(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	return t.tx.QueryContext(ctx, query, args...)
}

// QueryRow is Store.QueryRow within the transaction.
func (t *Tx) QueryRow(ctx context.Context, query string, args ...any) *sql.Row {
	return t.tx.QueryRowContext(ctx, query, args...)
}

func affected(result sql.Result, err error) (int64, error) {
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// found turns an Exec that changed nothing into ErrNotFound.
func found(n int64, err error) error {
	if err == nil && n == 0 {
		return ErrNotFound
	}
	return err
}

// IsDuplicate reports whether err is the violation of a unique key.
func IsDuplicate(err error) bool {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return e.Code == "23505"
	}
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		return e.Code() == sqlite3.SQLITE_CONSTRAINT_UNIQUE || e.Code() == sqlite3.SQLITE_CONSTRAINT_PRIMARYKEY
	}
	return false
}

// Scanner is a *sql.Row or a *sql.Rows, so that one function can read both.
type Scanner interface{ Scan(dest ...any) error }

// Collect reads all the rows that a Query returned, and closes them. No rows
// give an empty slice rather than nil, which JSON would print as null.
func Collect[T any](rows *sql.Rows, err error, scan func(Scanner) (T, error)) ([]T, error) {
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	all := []T{}
	for rows.Next() {
		item, err := scan(rows)
		if err != nil {
			return nil, err
		}
		all = append(all, item)
	}
	return all, rows.Err()
}

func scanString(row Scanner) (s string, err error) {
	err = row.Scan(&s)
	return s, err
}

// params are the arguments of a query that is put together from parts.
type params []any

// add returns the placeholders of its values, with commas between.
func add[T any](p *params, values ...T) string {
	places := make([]string, len(values))
	for i, v := range values {
		*p = append(*p, v)
		places[i] = "$" + strconv.Itoa(len(*p))
	}
	return strings.Join(places, ", ")
}

// inPages yields the rows with these ids in their order, as far as they are still
// there. It holds one page in memory, and no connection between pages.
func inPages[T any](ids []string, err error, size int, load func(ids []string) ([]T, error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var none T
		if err != nil {
			yield(none, err)
			return
		}
		for page := range slices.Chunk(ids, size) {
			rows, err := load(page)
			if err != nil {
				yield(none, err)
				return
			}
			for _, row := range rows {
				if !yield(row, nil) {
					return
				}
			}
		}
	}
}
