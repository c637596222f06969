package store

import (
	"context"
	"errors"
	"time"
)

// ErrNameTaken reports that another user's machine has that name.
var ErrNameTaken = errors.New("the name belongs to another user's machine")

// Machine is an enrolled runner.
type Machine struct {
	Name       string
	Owner      string
	PublicKey  []byte
	EnrolledAt time.Time
}

const selectMachine = `SELECT name, owner, public_key, enrolled_at FROM machines `

func scanMachine(row Scanner) (m Machine, err error) {
	err = row.Scan(&m.Name, &m.Owner, &m.PublicKey, Time(&m.EnrolledAt))
	return m, err
}

// Machine returns an enrolled machine.
func (s *Store) Machine(ctx context.Context, name string) (Machine, error) {
	return scanMachine(s.queryRowOften(ctx, selectMachine+`WHERE name = $1`, name))
}

// Machines lists all enrolled machines, by name.
func (s *Store) Machines(ctx context.Context) ([]Machine, error) {
	rows, err := s.Query(ctx, selectMachine+`ORDER BY name`)
	return Collect(rows, err, scanMachine)
}

// Enroll spends an enrollment token on the machine that credential is for, and
// returns the ids of that machine's earlier credentials, which it revokes.
// A token that is already spent gives ErrNotFound.
func (s *Store) Enroll(ctx context.Context, token string, credential Credential, publicKey []byte) (replaced []string, err error) {
	err = s.Tx(ctx, func(tx *Tx) error {
		now := nowMillis()
		if err := found(tx.Exec(ctx, spendCredential, token, now)); err != nil {
			return err
		}
		n, err := tx.Exec(ctx, `INSERT INTO machines (name, owner, public_key, enrolled_at) VALUES ($1, $2, $3, $4)
			ON CONFLICT (name) DO UPDATE SET public_key = excluded.public_key, enrolled_at = excluded.enrolled_at
			WHERE machines.owner = excluded.owner`, credential.Machine, credential.User, publicKey, now)
		if err != nil {
			return err
		}
		if n == 0 {
			return ErrNameTaken
		}
		rows, err := tx.Query(ctx, `UPDATE credentials SET revoked_at = $3
			WHERE machine = $1 AND kind = $2 AND revoked_at = 0 RETURNING id`, credential.Machine, KindMachine, now)
		if replaced, err = Collect(rows, err, scanString); err != nil {
			return err
		}
		return tx.addCredential(ctx, credential)
	})
	return replaced, err
}

// RemoveMachine forgets a machine, revokes its credential and the shares of
// its sessions, and returns the ids of those.
func (s *Store) RemoveMachine(ctx context.Context, name string) (revoked []string, err error) {
	err = s.Tx(ctx, func(tx *Tx) error {
		if err := found(tx.Exec(ctx, `DELETE FROM machines WHERE name = $1`, name)); err != nil {
			return err
		}
		rows, err := tx.Query(ctx, `UPDATE credentials SET revoked_at = $2
			WHERE machine = $1 AND kind <> $3 AND revoked_at = 0 RETURNING id`, name, nowMillis(), KindEnroll)
		revoked, err = Collect(rows, err, scanString)
		return err
	})
	return revoked, err
}
