package store

import (
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"time"
)

// Column ties a Go value to a column, as a query's argument or Scan's target.
type Column interface {
	driver.Valuer
	sql.Scanner
}

// Time keeps *t in a BIGINT as Unix milliseconds, with 0 for the zero time.
func Time(t *time.Time) Column { return timeColumn{t} }

type timeColumn struct{ t *time.Time }

func (c timeColumn) Value() (driver.Value, error) {
	if c.t.IsZero() {
		return int64(0), nil
	}
	return c.t.UnixMilli(), nil
}

func (c timeColumn) Scan(src any) error {
	ms, ok := src.(int64)
	if !ok && src != nil {
		return fmt.Errorf("a time column holds a %T", src)
	}
	*c.t = time.Time{}
	if ms != 0 {
		*c.t = time.UnixMilli(ms).UTC()
	}
	return nil
}

func nowMillis() int64 { return time.Now().UnixMilli() }

// JSON keeps what v points to in a TEXT column.
func JSON(v any) Column { return jsonColumn{v} }

type jsonColumn struct{ v any }

func (c jsonColumn) Value() (driver.Value, error) {
	data, err := json.Marshal(c.v)
	return string(data), err
}

func (c jsonColumn) Scan(src any) error {
	switch src := src.(type) {
	case nil:
		return nil
	case string:
		return json.Unmarshal([]byte(src), c.v)
	case []byte:
		return json.Unmarshal(src, c.v)
	}
	return fmt.Errorf("a JSON column holds a %T", src)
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
