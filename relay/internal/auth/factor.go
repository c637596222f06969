package auth

import (
	"context"
	"time"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
)

// Three of a million codes are valid at a time, so guessing at this pace would
// take well over a year on average, with every miss in the audit log.
const (
	maxFactorAttempts = 5
	factorWindow      = 15 * time.Minute
)

func (s *Service) factors(ctx context.Context, user string) (totp, passkey bool, err error) {
	stored, err := s.store.TOTP(ctx, user)
	if err != nil {
		return false, false, err
	}
	passkeys, err := s.store.Passkeys(ctx, user)
	return stored.Secret != "", len(passkeys) > 0, err
}

// hasFactor reports whether a user has any second factor.
func (s *Service) hasFactor(ctx context.Context, user string) (bool, error) {
	totp, passkey, err := s.factors(ctx, user)
	return totp || passkey, err
}

// checkFactorIfAny is CheckFactor, except that a user with no factor passes.
func (s *Service) checkFactorIfAny(ctx context.Context, id *Identity, factor api.Factor) error {
	if has, err := s.hasFactor(ctx, id.User); err != nil || !has {
		return err
	}
	return s.CheckFactor(ctx, id, factor)
}

// CheckFactor returns a refusal unless factor proves that id's user is
// present. If none was given, the refusal's Choices name those that would do:
// "totp" and "passkey".
func (s *Service) CheckFactor(ctx context.Context, id *Identity, factor api.Factor) error {
	totp, passkey, err := s.factors(ctx, id.User)
	switch {
	case err != nil:
		return err
	case !totp && !passkey:
		return forbidden("this needs a second factor, and %s has none", id.User).WithHint("set one up with: farhand mfa enroll")
	case passkey && factor.Passkey != nil:
		return s.checkPasskey(ctx, id, *factor.Passkey)
	case totp && factor.Code != "":
		return s.checkCode(ctx, id, factor.Code)
	}
	needed := forbidden("this needs your second factor").WithHint("use your passkey, in the console: farhand web")
	if totp {
		needed = needed.WithHint("add --code and the six digits from your authenticator")
		needed.Choices = append(needed.Choices, "totp")
	}
	if passkey {
		needed.Choices = append(needed.Choices, "passkey")
	}
	return needed
}

func (s *Service) checkCode(ctx context.Context, id *Identity, code string) error {
	// Counting first, in the store, holds against guesses in parallel and on many nodes.
	attempts, err := s.store.CountFactorAttempt(ctx, id.User, factorWindow)
	if err != nil {
		return err
	}
	if attempts > maxFactorAttempts {
		return protocol.Errorf(protocol.CodeRateLimited, "too many wrong codes: the limit is %d in %.0f minutes", maxFactorAttempts, factorWindow.Minutes()).
			WithHint("wait, then try again")
	}
	ok, err := s.useCode(ctx, id.User, code)
	if err != nil {
		return err
	}
	if !ok {
		return forbidden("that code is wrong, or has been used").WithHint("wait for your authenticator's next code")
	}
	return s.store.ForgetFactorAttempts(ctx, id.User)
}
