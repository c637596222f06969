package store

import (
	"context"
	"time"
)

// PutCeremony keeps state, as JSON, for the next step of a sign-in.
func (s *Store) PutCeremony(ctx context.Context, id string, state any, expires time.Time) error {
	_, err := s.Exec(ctx, `INSERT INTO ceremonies (id, state, expires_at) VALUES ($1, $2, $3)`, id, JSON(state), Time(&expires))
	return err
}

// TakeCeremony reads what PutCeremony kept, once and only before it expires.
func (s *Store) TakeCeremony(ctx context.Context, id string, state any) error {
	return s.QueryRow(ctx, `DELETE FROM ceremonies WHERE id = $1 AND expires_at > $2 RETURNING state`, id, nowMillis()).Scan(JSON(state))
}
