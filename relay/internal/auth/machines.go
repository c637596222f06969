package auth

import (
	"context"
	"errors"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/relay/internal/store"
)

const publicKeySize = 32

func errNameTaken(machine string) error {
	return protocol.Errorf(protocol.CodeConflict, "another user has a machine called %s", machine).
		WithHint("pick another name: farhand token create --machine NAME")
}

// Enroll trades the secret of an enrollment token for a machine's credential.
// When an owner enrolls a name again, the earlier credential is revoked.
func (s *Service) Enroll(ctx context.Context, secret, addr string, req api.EnrollRequest) (api.Enrollment, error) {
	token, err := s.lookup(ctx, secret, store.KindEnroll)
	if err != nil {
		return api.Enrollment{}, err
	}
	if len(req.PublicKey) != publicKeySize {
		return api.Enrollment{}, invalid("the public key has %d bytes, not %d", len(req.PublicKey), publicKeySize)
	}
	c := store.Credential{Kind: store.KindMachine, User: token.User, Issuer: token.User, Machine: token.Machine}
	credential := mint(&c, 0)
	replaced, err := s.store.Enroll(ctx, token.ID, c, req.PublicKey)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return api.Enrollment{}, ended(store.KindEnroll, "has already been used")
	case errors.Is(err, store.ErrNameTaken):
		return api.Enrollment{}, errNameTaken(token.Machine)
	case err != nil:
		return api.Enrollment{}, err
	}
	s.announce(ctx, replaced...)
	by, detail := Identity{User: token.User, Credential: token.ID, Addr: addr}, ""
	if len(replaced) > 0 {
		detail = "in place of an earlier enrollment"
	}
	s.audit.Record(by.Event("enroll", token.Machine, "", detail))
	return api.Enrollment{Machine: token.Machine, Owner: token.User, Credential: credential}, nil
}

// RemoveMachine forgets a machine and cuts its links, at the wish of its
// owner, an admin or its own runner.
func (s *Service) RemoveMachine(ctx context.Context, id *Identity, name string) error {
	var revoked []string
	machine, err := s.store.Machine(ctx, name)
	if err == nil {
		err = id.mayRemove(machine)
	}
	if err == nil {
		revoked, err = s.store.RemoveMachine(ctx, name)
	}
	if errors.Is(err, store.ErrNotFound) {
		return notFound("machine", name, "farhand machines")
	}
	if err != nil {
		return err
	}
	s.announce(ctx, revoked...)
	s.audit.Record(id.Event("machine.remove", name, "", ""))
	return nil
}
