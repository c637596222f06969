package store

import (
	"context"
	"time"

	"github.com/farhand/farhand/protocol/api"
)

// User is a person or a program that can log in.
type User struct {
	Name      string
	Role      api.Role
	Subject   string // who they are at the identity provider, if they came from there
	CreatedAt time.Time
	RemovedAt time.Time
}

const selectUser = `SELECT name, role, subject, created_at, removed_at FROM users `

func scanUser(row Scanner) (u User, err error) {
	err = row.Scan(&u.Name, &u.Role, &u.Subject, Time(&u.CreatedAt), Time(&u.RemovedAt))
	return u, err
}

// User returns a user who has not been removed.
func (s *Store) User(ctx context.Context, name string) (User, error) {
	return scanUser(s.QueryRow(ctx, selectUser+`WHERE name = $1 AND removed_at = 0`, name))
}

// UserBySubject returns the user, removed or not, whom the identity provider knows as subject.
func (s *Store) UserBySubject(ctx context.Context, subject string) (User, error) {
	return scanUser(s.QueryRow(ctx, selectUser+`WHERE subject = $1 AND subject <> ''`, subject))
}

// Users lists the users who have not been removed, by name.
func (s *Store) Users(ctx context.Context) ([]User, error) {
	rows, err := s.Query(ctx, selectUser+`WHERE removed_at = 0 ORDER BY name`)
	return Collect(rows, err, scanUser)
}

// AddUser creates a user. A name that was ever taken is a duplicate.
func (s *Store) AddUser(ctx context.Context, u User) error {
	_, err := s.Exec(ctx, `INSERT INTO users (name, role, subject, created_at, removed_at) VALUES ($1, $2, $3, $4, 0)`,
		u.Name, u.Role, u.Subject, nowMillis())
	return err
}

// PutUser creates a user, or restores one and sets their role.
func (s *Store) PutUser(ctx context.Context, name string, role api.Role) error {
	_, err := s.Exec(ctx, `INSERT INTO users (name, role, subject, created_at, removed_at) VALUES ($1, $2, '', $3, 0)
		ON CONFLICT (name) DO UPDATE SET role = excluded.role, removed_at = 0`, name, role, nowMillis())
	return err
}

// SetRole changes the role of a user who has not been removed.
func (s *Store) SetRole(ctx context.Context, name string, role api.Role) error {
	return found(s.Exec(ctx, `UPDATE users SET role = $2 WHERE name = $1 AND removed_at = 0`, name, role))
}

// RemoveUser retires a user with their passkeys and shares, revokes every
// credential of theirs but their machines', and returns the ids of those.
func (s *Store) RemoveUser(ctx context.Context, name string) (revoked []string, err error) {
	err = s.Tx(ctx, func(tx *Tx) error {
		now := nowMillis()
		if err := found(tx.Exec(ctx, `UPDATE users SET removed_at = $2 WHERE name = $1 AND removed_at = 0`, name, now)); err != nil {
			return err
		}
		rows, err := tx.Query(ctx, `UPDATE credentials SET revoked_at = $2
			WHERE user_name = $1 AND kind <> $3 AND revoked_at = 0 RETURNING id`, name, now, KindMachine)
		if revoked, err = Collect(rows, err, scanString); err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, `DELETE FROM share_members WHERE user_name = $1`, name); err != nil {
			return err
		}
		_, err = tx.Exec(ctx, `DELETE FROM passkeys WHERE user_name = $1`, name)
		return err
	})
	return revoked, err
}

// lockUser makes transactions that count what a user has take turns.
func (t *Tx) lockUser(ctx context.Context, name string) error {
	return found(t.Exec(ctx, `UPDATE users SET role = role WHERE name = $1`, name))
}
