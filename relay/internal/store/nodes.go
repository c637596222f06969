package store

import (
	"context"
	"time"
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
