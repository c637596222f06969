package store

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/farhand/farhand/protocol"
)

// Session is an entry of the session index.
type Session struct {
	protocol.Session
	Machine string `json:"-"`
	Owner   string `json:"-"` // of the machine
	Agent   string `json:",omitempty"`
	// Activity and Title come from an agent's events.
	Activity string `json:"-"`
	Title    string `json:"-"`
	// Presumed marks an end that the relay inferred, which any report overrides.
	Presumed bool `json:",omitempty"`
}

// Phase orders what is known of a session: a higher one is never replaced by a lower.
func (s *Session) Phase() int {
	switch {
	case s.Presumed:
		return 0
	case s.State == protocol.Waiting:
		return 1
	case s.State.Ended():
		return 3
	}
	return 2
}

const selectSession = `SELECT s.report, s.machine, m.owner, coalesce(a.activity, ''), coalesce(a.title, '')
	FROM sessions s JOIN machines m ON m.name = s.machine LEFT JOIN agent_sessions a ON a.session = s.id AND a.machine = s.machine `

func scanSession(row Scanner) (s Session, err error) {
	err = row.Scan(JSON(&s), &s.Machine, &s.Owner, &s.Activity, &s.Title)
	return s, err
}

// Session returns the session with that id.
func (s *Store) Session(ctx context.Context, id string) (Session, error) {
	return scanSession(s.queryRowOften(ctx, selectSession+`WHERE s.id = $1`, id))
}

// SessionFilter picks sessions.
type SessionFilter struct {
	// User's sessions are picked, those on User's machines, and those in Shared.
	User   string
	Shared []string

	Machine string // if set, only on this machine
	Ref     string // if set, only with this name or start of an id
	Ended   bool   // those that have ended too
}

// Sessions lists sessions, oldest first.
func (s *Store) Sessions(ctx context.Context, f SessionFilter) ([]Session, error) {
	var args []any
	arg := func(v any) string {
		args = append(args, v)
		return fmt.Sprintf("$%d", len(args))
	}
	narrow := ""
	if !f.Ended {
		narrow += ` AND NOT ended`
	}
	if f.Machine != "" {
		narrow += ` AND machine = ` + arg(f.Machine)
	}
	if f.Ref != "" {
		narrow += fmt.Sprintf(` AND (name = %s OR substr(id, 1, %d) = %[1]s)`, arg(f.Ref), len(f.Ref))
	}
	// A union, since neither database serves an OR of these from its indexes.
	user := arg(f.User)
	ids := `SELECT id FROM sessions WHERE user_name = ` + user + narrow +
		` UNION SELECT id FROM sessions WHERE machine IN (SELECT name FROM machines WHERE owner = ` + user + `)` + narrow
	if len(f.Shared) > 0 {
		shared := make([]string, len(f.Shared))
		for i, id := range f.Shared {
			shared[i] = arg(id)
		}
		ids += ` UNION SELECT id FROM sessions WHERE id IN (` + strings.Join(shared, ", ") + `)` + narrow
	}
	rows, err := s.Query(ctx, selectSession+`WHERE s.id IN (`+ids+`) ORDER BY s.started_at, s.id`, args...)
	return Collect(rows, err, scanSession)
}

// LiveSessions lists a machine's sessions that have not ended.
func (s *Store) LiveSessions(ctx context.Context, machine string) ([]Session, error) {
	rows, err := s.Query(ctx, selectSession+`WHERE s.machine = $1 AND NOT s.ended`, machine)
	return Collect(rows, err, scanSession)
}

// PutSession stores a report, and says whether it was news. One machine cannot
// touch another's session by reporting its id.
func (t *Tx) PutSession(ctx context.Context, s Session) (changed bool, err error) {
	n, err := t.Exec(ctx, `INSERT INTO sessions (id, machine, user_name, name, phase, ended, unread, started_at, report)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)
		ON CONFLICT (id) DO UPDATE SET user_name = excluded.user_name, name = excluded.name, phase = excluded.phase,
			ended = excluded.ended, started_at = excluded.started_at, report = excluded.report
		WHERE sessions.machine = excluded.machine AND sessions.phase <= excluded.phase AND sessions.report <> excluded.report`,
		s.ID, s.Machine, s.User, s.Name, s.Phase(), s.State.Ended(), s.Agent != "", s.StartedAt, JSON(&s))
	return n > 0, err
}

// IndexedSessions gives the ids of a machine's sessions, and for each whether its machine has reported its end.
func (t *Tx) IndexedSessions(ctx context.Context, machine string) (final map[string]bool, err error) {
	final = map[string]bool{}
	rows, err := t.Query(ctx, `SELECT id, phase FROM sessions WHERE machine = $1`, machine)
	_, err = Collect(rows, err, func(row Scanner) (id string, err error) {
		var phase int
		err = row.Scan(&id, &phase)
		final[id] = phase == 3
		return id, err
	})
	return final, err
}

// RemoveSession forgets a machine's session, and returns it if there was one.
func (t *Tx) RemoveSession(ctx context.Context, machine, id string) (*Session, error) {
	s := Session{Machine: machine}
	err := t.QueryRow(ctx, `DELETE FROM sessions WHERE id = $1 AND machine = $2 RETURNING report`, id, machine).Scan(JSON(&s))
	if errors.Is(err, ErrNotFound) {
		return nil, nil
	}
	return &s, err
}
