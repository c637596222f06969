package store

import (
	"context"
	"encoding/json"

	"github.com/farhand/farhand/protocol/api"
)

// Passkey is a user's WebAuthn credential.
type Passkey struct {
	api.Passkey
	User       string
	Credential json.RawMessage
}

const selectPasskey = `SELECT id, user_name, name, credential, created_at, used_at FROM passkeys `

func scanPasskey(row Scanner) (p Passkey, err error) {
	err = row.Scan(&p.ID, &p.User, &p.Name, JSON(&p.Credential), Time(&p.CreatedAt), Time(&p.LastUsedAt))
	return p, err
}

// AddPasskey stores a new passkey.
func (s *Store) AddPasskey(ctx context.Context, p Passkey) error {
	_, err := s.Exec(ctx, `INSERT INTO passkeys (id, user_name, name, credential, created_at, used_at) VALUES ($1, $2, $3, $4, $5, 0)`,
		p.ID, p.User, p.Name, JSON(&p.Credential), Time(&p.CreatedAt))
	return err
}

// Passkey finds a passkey by its id.
func (s *Store) Passkey(ctx context.Context, id string) (Passkey, error) {
	return scanPasskey(s.QueryRow(ctx, selectPasskey+`WHERE id = $1`, id))
}

// Passkeys lists a user's passkeys, oldest first.
func (s *Store) Passkeys(ctx context.Context, user string) ([]Passkey, error) {
	rows, err := s.Query(ctx, selectPasskey+`WHERE user_name = $1 ORDER BY created_at, id`, user)
	return Collect(rows, err, scanPasskey)
}

// UsePasskey stores a passkey's state after a use, with its new counter.
func (s *Store) UsePasskey(ctx context.Context, id string, credential any) error {
	return found(s.Exec(ctx, `UPDATE passkeys SET credential = $2, used_at = $3 WHERE id = $1`, id, JSON(credential), nowMillis()))
}

// RemovePasskey deletes one of a user's passkeys.
func (s *Store) RemovePasskey(ctx context.Context, user, id string) error {
	return found(s.Exec(ctx, `DELETE FROM passkeys WHERE user_name = $1 AND id = $2`, user, id))
}
