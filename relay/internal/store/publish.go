package store

import "context"

// TxAndPublish is Tx and then Publish, with no moment between them at which the
// death of this node could leave the others unaware of the change.
func (s *Store) TxAndPublish(ctx context.Context, topic, payload string, fn func(*Tx) error) error {
	err := s.Tx(ctx, func(tx *Tx) error {
		err := fn(tx)
		if err == nil && s.Postgres() {
			_, err = tx.Exec(ctx, `SELECT pg_notify('farhand', $1)`, topic+" "+payload)
		}
		return err
	})
	if err == nil && !s.Postgres() {
		s.bus.deliver(topic, payload)
	}
	return err
}
