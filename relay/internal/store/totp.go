package store

import (
	"context"
	"errors"
	"time"
)

// TOTP is a user's secret for one-time codes, and the one that may replace it.
type TOTP struct {
	Secret       string // empty until one is confirmed
	Pending      string
	Guarded      bool // a second factor vouched for Pending
	PendingUntil time.Time
}

// TOTP returns a user's secrets, which are empty if they have none.
func (s *Store) TOTP(ctx context.Context, user string) (t TOTP, err error) {
	err = s.QueryRow(ctx, `SELECT secret, pending, pending_guarded, pending_until FROM totp WHERE user_name = $1`, user).
		Scan(&t.Secret, &t.Pending, &t.Guarded, Time(&t.PendingUntil))
	if errors.Is(err, ErrNotFound) {
		err = nil
	}
	return t, err
}

// SetPendingTOTP stores the pending part of t.
func (s *Store) SetPendingTOTP(ctx context.Context, user string, t TOTP) error {
	_, err := s.Exec(ctx, `INSERT INTO totp (user_name, secret, pending, pending_guarded, pending_until) VALUES ($1, '', $2, $3, $4)
		ON CONFLICT (user_name) DO UPDATE SET pending = $2, pending_guarded = $3, pending_until = $4`,
		user, t.Pending, t.Guarded, Time(&t.PendingUntil))
	return err
}

// ConfirmTOTP makes t's pending secret the user's, with the code of step used
// up. It returns ErrNotFound if either secret has changed since t was read.
func (s *Store) ConfirmTOTP(ctx context.Context, user string, t TOTP, step int64) error {
	return s.Tx(ctx, func(tx *Tx) error {
		if err := found(tx.Exec(ctx, `UPDATE totp SET secret = pending, pending = '' WHERE user_name = $1 AND secret = $2 AND pending = $3`,
			user, t.Secret, t.Pending)); err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, `DELETE FROM totp_used WHERE user_name = $1`, user); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, `INSERT INTO totp_used (user_name, step) VALUES ($1, $2)`, user, step)
		return err
	})
}

// UseTOTPStep uses up the code of a time step, and reports whether it was unused.
func (s *Store) UseTOTPStep(ctx context.Context, user string, step int64) (bool, error) {
	// A day of steps is kept, so that a clock that is set back revives no code.
	if _, err := s.Exec(ctx, `DELETE FROM totp_used WHERE user_name = $1 AND step < $2`, user, step-2880); err != nil {
		return false, err
	}
	added, err := s.Exec(ctx, `INSERT INTO totp_used (user_name, step) VALUES ($1, $2) ON CONFLICT DO NOTHING`, user, step)
	return added == 1, err
}

// ResetFactors removes a user's TOTP secret and passkeys, and lifts any lockout.
func (s *Store) ResetFactors(ctx context.Context, user string) error {
	return s.Tx(ctx, func(tx *Tx) error {
		for _, table := range []string{"totp", "totp_used", "passkeys", "factor_attempts"} {
			if _, err := tx.Exec(ctx, `DELETE FROM `+table+` WHERE user_name = $1`, user); err != nil {
				return err
			}
		}
		return nil
	})
}

// CountFactorAttempt records one more try at a user's second factor, and
// returns how many there have been in the current window.
func (s *Store) CountFactorAttempt(ctx context.Context, user string, window time.Duration) (attempts int, err error) {
	now := nowMillis()
	err = s.QueryRow(ctx, `INSERT INTO factor_attempts (user_name, attempts, since) VALUES ($1, 1, $2)
		ON CONFLICT (user_name) DO UPDATE SET
			attempts = CASE WHEN factor_attempts.since <= $3 THEN 1 ELSE factor_attempts.attempts + 1 END,
			since = CASE WHEN factor_attempts.since <= $3 THEN $2 ELSE factor_attempts.since END
		RETURNING attempts`, user, now, now-window.Milliseconds()).Scan(&attempts)
	return attempts, err
}

// ForgetFactorAttempts starts a user's count afresh.
func (s *Store) ForgetFactorAttempts(ctx context.Context, user string) error {
	_, err := s.Exec(ctx, `DELETE FROM factor_attempts WHERE user_name = $1`, user)
	return err
}
