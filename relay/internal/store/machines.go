package store

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/farhand/farhand/protocol"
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

// Profile is what a runner last said about itself.
type Profile struct {
	protocol.Machine
	Version string
}

// MachineState is an enrolled machine and its link.
type MachineState struct {
	Name, Owner string
	Profile     Profile
	LastSeen    time.Time
	// Node holds its link, and is reached at Address. It is empty while the machine is offline.
	Node, Address string
}

const selectMachineState = `SELECT m.name, m.owner, s.profile, s.last_seen, coalesce(n.id, ''), coalesce(n.address, '')
	FROM machines m LEFT JOIN machine_states s ON s.machine = m.name LEFT JOIN nodes n ON n.id = s.node `

func scanMachineState(row Scanner) (m MachineState, err error) {
	err = row.Scan(&m.Name, &m.Owner, JSON(&m.Profile), Time(&m.LastSeen), &m.Node, &m.Address)
	return m, err
}

// MachineState returns one machine's state.
func (s *Store) MachineState(ctx context.Context, name string) (MachineState, error) {
	return scanMachineState(s.queryRowOften(ctx, selectMachineState+`WHERE m.name = $1`, name))
}

const machinePage = 256 // each may have 256 KiB

// MachineStates lists the machines whose names come after one, by name, a page at a time.
func (s *Store) MachineStates(ctx context.Context, after string) iter.Seq2[MachineState, error] {
	return func(yield func(MachineState, error) bool) {
		for more := true; more; {
			rows, err := s.Query(ctx, selectMachineState+`WHERE m.name > $1 ORDER BY m.name LIMIT $2`, after, machinePage)
			page, err := Collect(rows, err, scanMachineState)
			if err != nil {
				yield(MachineState{}, err)
			}
			for _, m := range page {
				if after = m.Name; !yield(m, nil) {
					return
				}
			}
			more = len(page) == machinePage
		}
	}
}

// MachinesAt lists the machines whose link a node holds.
func (s *Store) MachinesAt(ctx context.Context, node string) ([]string, error) {
	rows, err := s.Query(ctx, `SELECT machine FROM machine_states WHERE node = $1`, node)
	return Collect(rows, err, scanString)
}

// MachineOwner returns the owner of an enrolled machine.
func (t *Tx) MachineOwner(ctx context.Context, machine string) (owner string, err error) {
	return scanString(t.QueryRow(ctx, `SELECT owner FROM machines WHERE name = $1`, machine))
}

// ClaimMachine records that node holds a machine's link.
func (t *Tx) ClaimMachine(ctx context.Context, machine, node string, profile Profile) error {
	_, err := t.Exec(ctx, `INSERT INTO machine_states (machine, node, profile, last_seen) VALUES ($1, $2, $3, $4)
		ON CONFLICT (machine) DO UPDATE SET node = excluded.node, profile = excluded.profile, last_seen = excluded.last_seen`,
		machine, node, JSON(&profile), nowMillis())
	return err
}

// ReleaseMachine undoes node's claim, unless another has followed it.
func (t *Tx) ReleaseMachine(ctx context.Context, machine, node string) error {
	_, err := t.Exec(ctx, `UPDATE machine_states SET node = '', last_seen = $3 WHERE machine = $1 AND node = $2`, machine, node, nowMillis())
	return err
}
