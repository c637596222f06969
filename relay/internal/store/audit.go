package store

import (
	"context"
	"fmt"
	"time"

	"github.com/farhand/farhand/protocol/api"
)

// AuditFilter picks audit events. A zero field picks all.
type AuditFilter struct {
	User, Machine, Action string
	Session               string // an id, or the start of one
	Refused               bool
	Since, Until          time.Time
	Before                string // an event's id
	Limit                 int
}

// AddAuditEvents appends events. Writing one twice keeps one, so a failed call can be repeated.
func (s *Store) AddAuditEvents(ctx context.Context, events []api.AuditEvent) error {
	return s.Tx(ctx, func(tx *Tx) error {
		insert, err := tx.tx.PrepareContext(ctx, `INSERT INTO audit (id, at, user_name, action, machine, session, detail, refused, credential, address)
			VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10) ON CONFLICT DO NOTHING`)
		if err != nil {
			return err
		}
		defer insert.Close()
		for _, e := range events {
			if _, err := insert.ExecContext(ctx, e.ID, Time(&e.Time), e.User, e.Action, e.Machine, e.Session, e.Detail, e.Refused, e.Credential, e.Address); err != nil {
				return err
			}
		}
		return nil
	})
}

// AuditEvents lists the events that match, newest first.
func (s *Store) AuditEvents(ctx context.Context, f AuditFilter) ([]api.AuditEvent, error) {
	query := `SELECT id, at, user_name, action, machine, session, detail, refused, credential, address FROM audit WHERE TRUE`
	var args params
	and := func(wanted bool, condition string, arg any) {
		if wanted {
			query += " AND " + condition + " " + add(&args, arg)
		}
	}
	and(f.User != "", "user_name =", f.User)
	and(f.Machine != "", "machine =", f.Machine)
	and(f.Action != "", "action =", f.Action)
	and(f.Session != "", fmt.Sprintf("substr(session, 1, %d) =", len(f.Session)), f.Session)
	and(f.Refused, "refused =", true)
	and(!f.Since.IsZero(), "at >=", Time(&f.Since))
	and(!f.Until.IsZero(), "at <", Time(&f.Until))
	and(f.Before != "", "id <", f.Before)
	query += " ORDER BY id DESC"
	if f.Limit > 0 {
		query += fmt.Sprintf(" LIMIT %d", f.Limit)
	}
	rows, err := s.Query(ctx, query, args...)
	return Collect(rows, err, func(row Scanner) (e api.AuditEvent, err error) {
		err = row.Scan(&e.ID, Time(&e.Time), &e.User, &e.Action, &e.Machine, &e.Session, &e.Detail, &e.Refused, &e.Credential, &e.Address)
		return e, err
	})
}

// PruneAuditEvents deletes the events from before t.
func (s *Store) PruneAuditEvents(ctx context.Context, t time.Time) error {
	_, err := s.Exec(ctx, `DELETE FROM audit WHERE at < $1`, Time(&t))
	return err
}
