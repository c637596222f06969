package auth

import (
	"context"
	"crypto/subtle"
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/pquerna/otp/hotp"
	"github.com/pquerna/otp/totp"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/relay/internal/store"
)

const (
	totpPeriod    = 30 // seconds
	totpToConfirm = time.Hour
)

// useCode reports whether code is right and unused, and uses it up.
func (s *Service) useCode(ctx context.Context, user, code string) (bool, error) {
	stored, err := s.store.TOTP(ctx, user)
	if err != nil {
		return false, err
	}
	step, ok := matchCode(stored.Secret, code, time.Now())
	if !ok {
		return false, nil
	}
	return s.store.UseTOTPStep(ctx, user, step)
}

// matchCode finds the time step whose code this is, allowing one step of clock error.
func matchCode(secret, code string, now time.Time) (step int64, ok bool) {
	code = strings.Join(strings.Fields(code), "") // authenticators show "123 456"
	current := now.Unix() / totpPeriod
	for step := current - 1; step <= current+1 && secret != ""; step++ {
		want, err := hotp.GenerateCode(secret, uint64(step))
		if err == nil && subtle.ConstantTimeCompare([]byte(want), []byte(code)) == 1 {
			return step, true
		}
	}
	return 0, false
}

// EnrollTOTP makes a new secret for id's user, which counts once it is
// confirmed. A user who has a second factor must show it.
func (s *Service) EnrollTOTP(ctx context.Context, id *Identity, factor api.Factor) (api.TOTPEnrollment, error) {
	if err := s.mayAddFactor(ctx, id); err != nil {
		return api.TOTPEnrollment{}, err
	}
	guarded, err := s.hasFactor(ctx, id.User)
	if err == nil && guarded {
		err = s.CheckFactor(ctx, id, factor)
	}
	if err != nil {
		return api.TOTPEnrollment{}, err
	}
	relay, err := url.Parse(s.endpoint.URL)
	if err != nil {
		return api.TOTPEnrollment{}, err
	}
	account := id.User + "@" + strings.ReplaceAll(relay.Hostname(), ":", "-")
	key, err := totp.Generate(totp.GenerateOpts{Issuer: "Farhand", AccountName: account, Period: totpPeriod})
	if err != nil {
		return api.TOTPEnrollment{}, err
	}
	pending := store.TOTP{Pending: key.Secret(), Guarded: guarded, PendingUntil: time.Now().Add(totpToConfirm)}
	if err := s.store.SetPendingTOTP(ctx, id.User, pending); err != nil {
		return api.TOTPEnrollment{}, err
	}
	s.audit.Record(id.Event("totp.enroll", "", "", ""))
	return api.TOTPEnrollment{URI: key.URL(), Secret: key.Secret()}, nil
}

// ConfirmTOTP puts the secret from EnrollTOTP in force, given one of its codes.
func (s *Service) ConfirmTOTP(ctx context.Context, id *Identity, code string) error {
	if err := s.mayAddFactor(ctx, id); err != nil {
		return err
	}
	stored, err := s.store.TOTP(ctx, id.User)
	if err != nil {
		return err
	}
	hasFactor, err := s.hasFactor(ctx, id.User)
	if err != nil {
		return err
	}
	errNothingPending := protocol.Errorf(protocol.CodeConflict, "no new secret waits to be confirmed").
		WithHint("make one with farhand mfa enroll, and confirm it within an hour")
	// A secret that was planted before the user had a factor must not get round that factor.
	if stored.Pending == "" || time.Now().After(stored.PendingUntil) || hasFactor && !stored.Guarded {
		return errNothingPending
	}
	step, ok := matchCode(stored.Pending, code, time.Now())
	if !ok {
		return forbidden("that is not the new secret's code").
			WithHint("give the six digits that your authenticator shows now, and check its clock and the relay's")
	}
	if err := s.store.ConfirmTOTP(ctx, id.User, stored, step); errors.Is(err, store.ErrNotFound) {
		return errNothingPending
	} else if err != nil {
		return err
	}
	s.audit.Record(id.Event("totp.confirm", "", "", ""))
	return nil
}

// ResetFactors removes a user's second factors, on the authority of whoever holds the store.
func (s *Service) ResetFactors(ctx context.Context, user string) error {
	if _, err := s.user(ctx, user); err != nil {
		return err
	}
	if err := s.store.ResetFactors(ctx, user); err != nil {
		return err
	}
	s.audit.Record(api.AuditEvent{User: user, Action: "factors.reset", Detail: "with farhand-relay mfa reset"})
	return nil
}
