package store

import (
	"context"
	"time"

	"github.com/farhand/farhand/protocol"
)

// Node is a relay process.
type Node struct {
	ID, Address string
	Hash        []byte
}

// JoinNode records a node. It replaces whichever had its address and,
// on SQLite, every other.
func (s *Store) JoinNode(ctx context.Context, n Node) error {
	if _, err := s.Exec(ctx, `DELETE FROM nodes WHERE address = $1 OR $2`, n.Address, !s.Postgres()); err != nil {
		return err
	}
	return s.TouchNode(ctx, n)
}

// TouchNode records that a node is alive.
func (s *Store) TouchNode(ctx context.Context, n Node) error {
	_, err := s.Exec(ctx, `INSERT INTO nodes (id, address, hash, seen_at) VALUES ($1, $2, $3, `+s.clock()+`)
		ON CONFLICT (id) DO UPDATE SET seen_at = excluded.seen_at`, n.ID, n.Address, n.Hash)
	return err
}

// IsNode reports whether a living node has a secret with that hash.
func (s *Store) IsNode(ctx context.Context, hash []byte) (known bool, err error) {
	err = s.QueryRow(ctx, `SELECT EXISTS (SELECT 1 FROM nodes WHERE hash = $1)`, hash).Scan(&known)
	return known, err
}

// ReapNodes forgets the nodes that have been silent for so long, and counts them.
func (s *Store) ReapNodes(ctx context.Context, silence time.Duration) (int64, error) {
	return s.Exec(ctx, `DELETE FROM nodes WHERE seen_at < `+s.clock()+` - $1`, silence.Milliseconds())
}

// LeaveNode forgets a node, which makes its machines offline.
func (s *Store) LeaveNode(ctx context.Context, id string) error {
	_, err := s.Exec(ctx, `DELETE FROM nodes WHERE id = $1`, id)
	return err
}

// clock is the database's time in milliseconds, on which all nodes agree.
func (s *Store) clock() string {
	if s.Postgres() {
		return `(extract(epoch FROM now()) * 1000)::BIGINT`
	}
	return `unixepoch() * 1000`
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

// MachineStates lists every machine's state, by name.
func (s *Store) MachineStates(ctx context.Context) ([]MachineState, error) {
	rows, err := s.Query(ctx, selectMachineState+`ORDER BY m.name`)
	return Collect(rows, err, scanMachineState)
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
