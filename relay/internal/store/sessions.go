package store

import (
	"context"
	"errors"
	"fmt"
	"iter"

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

// The phases, as they are stored.
const (
	phasePresumed = iota
	phaseWaiting
	phaseRunning
	phaseEnded
)

// Phase orders what is known of a session: a higher one is never replaced by a lower.
func (s *Session) Phase() int {
	switch {
	case s.Presumed:
		return phasePresumed
	case s.State == protocol.Waiting:
		return phaseWaiting
	case s.State.Ended():
		return phaseEnded
	}
	return phaseRunning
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

const sessionPage = 64 // each may have 1 MiB

// Sessions lists sessions, oldest first.
func (s *Store) Sessions(ctx context.Context, f SessionFilter) iter.Seq2[Session, error] {
	var args params
	live := ""
	if !f.Ended {
		live = ` AND NOT ended`
	}
	narrow := live
	if f.Machine != "" {
		narrow += ` AND machine = ` + add(&args, f.Machine)
	}
	if f.Ref != "" {
		narrow += fmt.Sprintf(` AND (name = %s OR substr(id, 1, %d) = %[1]s)`, add(&args, f.Ref), len(f.Ref))
	}
	// A union, since neither database serves an OR of these from its indexes.
	const pick = `SELECT id, started_at FROM sessions WHERE `
	user := add(&args, f.User)
	picked := pick + `user_name = ` + user + narrow + ` UNION ` + pick + `machine IN (SELECT name FROM machines WHERE owner = ` + user + `)` + narrow
	if len(f.Shared) > 0 {
		picked += ` UNION ` + pick + `id IN (` + add(&args, f.Shared...) + `)` + narrow
	}
	rows, err := s.Query(ctx, `SELECT id FROM (`+picked+`) AS picked ORDER BY started_at, id`, args...)
	ids, err := Collect(rows, err, scanString)
	return inPages(ids, err, sessionPage, func(ids []string) ([]Session, error) {
		var args params
		query := selectSession + `WHERE s.id IN (` + add(&args, ids...) + `)` + live + ` ORDER BY s.started_at, s.id`
		rows, err := s.Query(ctx, query, args...)
		return Collect(rows, err, scanSession)
	})
}

// WaitingSessions lists the first of a machine's sessions that wait for a grant.
func (s *Store) WaitingSessions(ctx context.Context, machine string, limit int) ([]Session, error) {
	rows, err := s.Query(ctx, selectSession+`WHERE s.machine = $1 AND NOT s.ended AND s.phase = $2 ORDER BY s.started_at, s.id LIMIT $3`,
		machine, phaseWaiting, limit)
	return Collect(rows, err, scanSession)
}

// PutSession stores a report, and says whether it was news. One machine cannot
// touch another's session by reporting its id. Past the machine's quota of
// bytes, its oldest ended sessions are forgotten first.
func (t *Tx) PutSession(ctx context.Context, s Session, quota int) (changed bool, err error) {
	report, err := PlainJSON(s)
	if err != nil {
		return false, err
	}
	n, err := t.Exec(ctx, `INSERT INTO sessions (id, machine, user_name, name, phase, ended, unread, started_at, report)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)
		ON CONFLICT (id) DO UPDATE SET user_name = excluded.user_name, name = excluded.name, phase = excluded.phase,
			ended = excluded.ended, started_at = excluded.started_at, report = excluded.report
		WHERE sessions.machine = excluded.machine AND sessions.phase <= excluded.phase AND sessions.report <> excluded.report`,
		s.ID, s.Machine, s.User, s.Name, s.Phase(), s.State.Ended(), s.Agent != "", s.StartedAt, string(report))
	if err != nil || n == 0 {
		return false, err
	}
	return true, t.trim(ctx, "sessions", "report", "ended, started_at DESC", s.Machine, len(report), quota)
}

// IndexedSessions gives the ids of a machine's sessions, and for each whether its machine has reported its end.
func (t *Tx) IndexedSessions(ctx context.Context, machine string) (final map[string]bool, err error) {
	final = map[string]bool{}
	rows, err := t.Query(ctx, `SELECT id, phase FROM sessions WHERE machine = $1`, machine)
	_, err = Collect(rows, err, func(row Scanner) (id string, err error) {
		var phase int
		err = row.Scan(&id, &phase)
		final[id] = phase == phaseEnded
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
