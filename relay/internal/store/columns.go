package store

import (
	"bytes"
	"crypto/sha256"
	"database/sql"
	"database/sql/driver"
	"encoding/base32"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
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
	data, err := PlainJSON(c.v)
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

// DerivedID is an id that follows from its parts, so that a repeat is known as
// one on every node, and nobody can choose one that looks like another's.
func DerivedID(parts ...string) string {
	quoted := make([]string, len(parts))
	for i, part := range parts {
		quoted[i] = strconv.Quote(part)
	}
	sum := sha256.Sum256([]byte(strings.Join(quoted, " ")))
	return strings.ToLower(base32.StdEncoding.EncodeToString(sum[:10]))
}

// PlainJSON is json.Marshal that leaves <, > and & as they are, since commands
// are full of them and people read the result.
func PlainJSON(v any) ([]byte, error) {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return bytes.TrimSuffix(encoded.Bytes(), []byte("\n")), err
}
