package auth

import (
	"context"
	"errors"
	"fmt"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/relay/internal/store"
)

// Me describes id to itself.
func (s *Service) Me(ctx context.Context, id *Identity) (me api.Me, err error) {
	me = api.Me{
		User: id.User, Role: id.Role, Machines: id.Machines, Credential: id.Credential, ExpiresAt: id.expires,
		Share: id.Share, RelayURL: s.endpoint.URL, Version: protocol.Version(),
	}
	if id.Has(Account) {
		me.TOTP, me.Passkey, err = s.factors(ctx, id.User)
	}
	return me, err
}

func (s *Service) user(ctx context.Context, name string) (store.User, error) {
	if err := checkName("user", name); err != nil {
		return store.User{}, err
	}
	user, err := s.store.User(ctx, name)
	if errors.Is(err, store.ErrNotFound) {
		return user, notFound("user", name, "farhand users")
	}
	return user, err
}

// Users lists the users.
func (s *Service) Users(ctx context.Context) ([]api.User, error) {
	stored, err := s.store.Users(ctx)
	users := make([]api.User, len(stored))
	for i, u := range stored {
		users[i] = api.User{Name: u.Name, Role: u.Role, SSO: u.Subject != "", CreatedAt: u.CreatedAt}
	}
	return users, err
}

// otherUser finds the user whom an admin wants to change. It is never that
// admin, so that a relay is not left without one.
func (s *Service) otherUser(ctx context.Context, id *Identity, name string) (store.User, error) {
	if err := id.Require(Admin); err != nil {
		return store.User{}, err
	}
	if name == id.User {
		return store.User{}, protocol.Errorf(protocol.CodeConflict, "you cannot remove yourself or change your own role").
			WithHint("ask another admin")
	}
	return s.user(ctx, name)
}

// SetRole changes a user's role. Their open connections are judged afresh.
func (s *Service) SetRole(ctx context.Context, id *Identity, name string, change api.RoleChange) error {
	if err := checkRole(change.Role); err != nil {
		return err
	}
	user, err := s.otherUser(ctx, id, name)
	if err != nil {
		return err
	}
	if user.Subject != "" {
		return protocol.Errorf(protocol.CodeConflict, "the role of %s comes from their groups at the identity provider", name).
			WithHint("change it there")
	}
	if change.Role == api.RoleAdmin {
		if err := s.checkFactorIfAny(ctx, id, change.Factor); err != nil {
			return err
		}
	}
	return s.setRole(ctx, id, user, change.Role)
}

func (s *Service) setRole(ctx context.Context, by *Identity, user store.User, role api.Role) error {
	if role == user.Role {
		return nil
	}
	if err := s.store.SetRole(ctx, user.Name, role); err != nil {
		return err
	}
	s.announce(ctx, roleKey(user.Name))
	s.audit.Record(by.Event("user.role", "", "", fmt.Sprintf("%s from %s to %s", user.Name, user.Role, role)))
	return nil
}

// RemoveUser revokes all of a user's tokens, devices and links. Their machines
// stay enrolled, since other people may depend on them.
func (s *Service) RemoveUser(ctx context.Context, id *Identity, name string) error {
	if _, err := s.otherUser(ctx, id, name); err != nil {
		return err
	}
	revoked, err := s.store.RemoveUser(ctx, name)
	if errors.Is(err, store.ErrNotFound) {
		return nil // another admin was quicker
	}
	if err != nil {
		return err
	}
	s.announce(ctx, revoked...)
	s.audit.Record(id.Event("user.remove", "", "", name))
	return nil
}
