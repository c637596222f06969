package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Backup writes the store, as of one moment, to a new SQLite file. A relay can
// serve that file as it is, and CopyTo can move it to PostgreSQL.
func (s *Store) Backup(ctx context.Context, path string) error {
	if _, err := os.Lstat(path); err == nil {
		return fmt.Errorf("%s exists, and a backup never replaces a file", path)
	}
	scratch, err := os.MkdirTemp(filepath.Dir(path), ".farhand-backup-")
	if err != nil {
		return fmt.Errorf("cannot write in %s: %w", filepath.Dir(path), errors.Unwrap(err))
	}
	defer os.RemoveAll(scratch)
	partial := filepath.Join(scratch, "relay.db")
	backup, err := openSQLite(ctx, partial)
	if err != nil {
		return err
	}
	if err := errors.Join(s.CopyTo(ctx, backup), backup.Close()); err != nil {
		return err
	}
	return os.Rename(partial, path)
}

// CopyTo copies the store, as of one moment, into one that has never had a
// user: all of it, or after a failure nothing. One of the two must be SQLite.
func (s *Store) CopyTo(ctx context.Context, target *Store) error {
	catalog := s
	if s.Postgres() {
		catalog = target
	}
	// In order of creation, a table follows those that it refers to.
	rows, err := catalog.Query(ctx, `SELECT name FROM sqlite_schema
		WHERE type = 'table' AND name NOT LIKE 'sqlite%' AND name <> 'goose_db_version' ORDER BY rowid`)
	tables, err := Collect(rows, err, scanString)
	if err != nil {
		return err
	}
	options := &sql.TxOptions{ReadOnly: true}
	if s.Postgres() {
		options.Isolation = sql.LevelRepeatableRead
	}
	snapshot, err := s.reader.BeginTx(ctx, options)
	if err != nil {
		return err
	}
	defer func() { _ = snapshot.Rollback() }()

	return target.Tx(ctx, func(tx *Tx) error {
		var users int
		if err := tx.QueryRow(ctx, `SELECT count(*) FROM users`).Scan(&users); err != nil {
			return err
		}
		if users > 0 {
			return errors.New("the target database already holds a relay's users: give an empty one")
		}
		for _, table := range tables {
			if err := copyTable(ctx, snapshot, tx.tx, table); err != nil {
				return fmt.Errorf("copy the table %s: %w", table, err)
			}
		}
		return nil
	})
}

func copyTable(ctx context.Context, from, to *sql.Tx, table string) error {
	rows, err := from.QueryContext(ctx, `SELECT * FROM `+table)
	if err != nil {
		return err
	}
	defer rows.Close()
	columns, err := rows.ColumnTypes()
	if err != nil {
		return err
	}
	var names, places []string
	var values []any
	for i, column := range columns {
		names, places = append(names, `"`+column.Name()+`"`), append(places, fmt.Sprintf("$%d", i+1))
		switch column.DatabaseTypeName() {
		case "BOOLEAN": // a number in SQLite
			values = append(values, new(sql.NullBool))
		default:
			values = append(values, new(any))
		}
	}
	insert, err := to.PrepareContext(ctx, fmt.Sprintf(`INSERT INTO %s (%s) VALUES (%s)`, table, strings.Join(names, ", "), strings.Join(places, ", ")))
	if err != nil {
		return err
	}
	defer insert.Close()
	for rows.Next() {
		if err := rows.Scan(values...); err != nil {
			return err
		}
		args := make([]any, len(values))
		for i, value := range values {
			args[i] = value
			if plain, ok := value.(*any); ok {
				args[i] = *plain
			}
			if blob, ok := args[i].([]byte); ok && blob == nil {
				args[i] = []byte{} // SQLite's empty blob, which would be written as NULL
			}
		}
		if _, err := insert.ExecContext(ctx, args...); err != nil {
			return err
		}
	}
	return rows.Err()
}
