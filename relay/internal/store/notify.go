package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
)

// Target is a place where a user is notified.
type Target struct {
	ID         string
	User       string
	Credential string   // if set, the target lasts only as long as that credential
	Machines   []string // if any, it is told of these alone
	Kind       string
	URL        string
	Secret     string // a webhook's signing key, or a push subscription's keys
	Events     []string
	LastError  string
	CreatedAt  time.Time
}

// Delivery is a message in the outbox.
type Delivery struct {
	ID       string
	Message  api.Notification
	Attempts int
}

// ErrTooManyTargets is AddTarget's refusal.
var ErrTooManyTargets = errors.New("too many targets")

const (
	targetColumns = `t.id, t.user_name, t.credential, t.machines, t.kind, t.url, t.secret, t.events, t.last_error, t.created_at`
	// targetIsLive takes the time as $1.
	targetIsLive = `(t.credential = '' OR EXISTS (SELECT 1 FROM credentials c WHERE c.id = t.credential AND ` + credentialIsLive + `))`
	liveTargets  = ` FROM notify_targets t JOIN users u ON u.name = t.user_name WHERE u.removed_at = 0 AND ` + targetIsLive
)

func scanTarget(row Scanner) (t Target, err error) {
	err = row.Scan(&t.ID, &t.User, &t.Credential, JSON(&t.Machines), &t.Kind, &t.URL, &t.Secret, JSON(&t.Events), &t.LastError, Time(&t.CreatedAt))
	return t, err
}

// AddTarget stores a target, in place of any that the user has with its URL.
func (s *Store) AddTarget(ctx context.Context, t Target, limit int) error {
	return s.Tx(ctx, func(tx *Tx) error {
		if err := tx.lockUser(ctx, t.User); err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, `DELETE FROM notify_targets AS t WHERE user_name = $2 AND (url = $3 OR NOT `+targetIsLive+`)`,
			nowMillis(), t.User, t.URL); err != nil {
			return err
		}
		var count int
		if err := tx.QueryRow(ctx, `SELECT count(*) FROM notify_targets WHERE user_name = $1`, t.User).Scan(&count); err != nil {
			return err
		}
		if count >= limit {
			return ErrTooManyTargets
		}
		_, err := tx.Exec(ctx, `INSERT INTO notify_targets (id, user_name, credential, machines, kind, url, secret, events, last_error, created_at)
			VALUES ($1, $2, $3, $4, $5, $6, $7, $8, '', $9)`,
			t.ID, t.User, t.Credential, JSON(&t.Machines), t.Kind, t.URL, t.Secret, JSON(&t.Events), Time(&t.CreatedAt))
		return err
	})
}

const selectUserTargets = `SELECT ` + targetColumns + liveTargets + ` AND t.user_name = $2 ORDER BY t.created_at, t.id`

// Targets lists a user's targets, oldest first.
func (s *Store) Targets(ctx context.Context, user string) ([]Target, error) {
	rows, err := s.Query(ctx, selectUserTargets, nowMillis(), user)
	return Collect(rows, err, scanTarget)
}

// Targets is Store.Targets within the transaction.
func (t *Tx) Targets(ctx context.Context, user string) ([]Target, error) {
	rows, err := t.Query(ctx, selectUserTargets, nowMillis(), user)
	return Collect(rows, err, scanTarget)
}

// AdminTargets lists the targets of all admins.
func (t *Tx) AdminTargets(ctx context.Context) ([]Target, error) {
	rows, err := t.Query(ctx, `SELECT `+targetColumns+liveTargets+` AND u.role = $2`, nowMillis(), api.RoleAdmin)
	return Collect(rows, err, scanTarget)
}

// RemoveTarget removes a target with its undelivered messages.
func (s *Store) RemoveTarget(ctx context.Context, id string) error {
	_, err := s.Exec(ctx, `DELETE FROM notify_targets WHERE id = $1`, id)
	return err
}

// SetTargetError records why the last attempt failed, or with "" that it did not.
func (s *Store) SetTargetError(ctx context.Context, id, cause string) error {
	_, err := s.Exec(ctx, `UPDATE notify_targets SET last_error = $2 WHERE id = $1 AND last_error <> $2`, id, cause)
	return err
}

// AddDelivery puts a message in the outbox, and drops all but the newest keep of that target's.
func (t *Tx) AddDelivery(ctx context.Context, target string, message api.Notification, keep int) error {
	id := fmt.Sprintf("%016x%s", time.Now().UnixMicro(), protocol.NewID())
	if _, err := t.Exec(ctx, `INSERT INTO outbox (id, target, message, attempts, due_at)
		SELECT $1, id, $3, 0, 0 FROM notify_targets WHERE id = $2`, id, target, JSON(&message)); err != nil {
		return err
	}
	_, err := t.Exec(ctx, `DELETE FROM outbox WHERE target = $1 AND id <= (SELECT id FROM outbox WHERE target = $1 ORDER BY id DESC LIMIT 1 OFFSET $2)`, target, keep)
	return err
}

// DueTargets lists the targets for which a message is due.
func (s *Store) DueTargets(ctx context.Context, now time.Time) ([]Target, error) {
	rows, err := s.Query(ctx, `SELECT `+targetColumns+liveTargets+` AND t.id IN (SELECT target FROM outbox WHERE due_at <= $1)`, Time(&now))
	return Collect(rows, err, scanTarget)
}

// ClaimDelivery takes a target's oldest due message, and keeps other nodes from
// it until a later time. It returns ErrNotFound if there is none.
func (s *Store) ClaimDelivery(ctx context.Context, target string, now, until time.Time) (d Delivery, err error) {
	err = s.QueryRow(ctx, `UPDATE outbox SET due_at = $3, attempts = attempts + 1
		WHERE due_at <= $2 AND id = (SELECT min(id) FROM outbox WHERE target = $1 AND due_at <= $2)
		RETURNING id, message, attempts`, target, Time(&now), Time(&until)).Scan(&d.ID, JSON(&d.Message), &d.Attempts)
	return d, err
}

// DelayDelivery sets when a message is next due.
func (s *Store) DelayDelivery(ctx context.Context, id string, due time.Time) error {
	_, err := s.Exec(ctx, `UPDATE outbox SET due_at = $2 WHERE id = $1`, id, Time(&due))
	return err
}

// ReleaseDeliveries makes every message due.
func (s *Store) ReleaseDeliveries(ctx context.Context) error {
	_, err := s.Exec(ctx, `UPDATE outbox SET due_at = 0`)
	return err
}

// RemoveDelivery takes a message out of the outbox.
func (s *Store) RemoveDelivery(ctx context.Context, id string) error {
	_, err := s.Exec(ctx, `DELETE FROM outbox WHERE id = $1`, id)
	return err
}
