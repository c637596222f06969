package auth

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/text"
	"github.com/farhand/farhand/relay/internal/store"
)

const (
	enrollLifetime = time.Hour
	maxLabel       = 200
	maxScope       = 256 // machines in one token
)

// CreateToken issues a login or enrollment token that gives no more than id has.
func (s *Service) CreateToken(ctx context.Context, id *Identity, req api.TokenRequest) (api.Token, error) {
	ttl, err := checkTokenRequest(req)
	if err != nil {
		return api.Token{}, err
	}
	var c store.Credential
	switch {
	case req.Machine != "":
		c, err = s.enrollmentToken(ctx, id, req.Machine)
	case req.User == "" || req.User == id.User:
		if c, err = ownToken(id, req); err == nil {
			err = s.requireRoom(ctx, store.KindLogin, id.User, "farhand token ls")
		}
	default:
		c, err = s.newUserToken(ctx, id, req)
	}
	if err != nil {
		return api.Token{}, err
	}
	return s.issueToken(ctx, id, c, req.Label, ttl)
}

func checkTokenRequest(req api.TokenRequest) (ttl time.Duration, err error) {
	if len(req.Label) > maxLabel || len(req.Machines) > maxScope {
		return 0, protocol.Errorf(protocol.CodeLimit, "a token's label may have %d bytes, and its list %d machines", maxLabel, maxScope)
	}
	if req.Machine != "" {
		if req.User != "" || req.Role != "" || len(req.Machines) > 0 {
			return 0, invalid("an enrollment token has no user, role or list of machines").WithHint("give either --machine or --user")
		}
		if err := checkName("machine", req.Machine); err != nil {
			return 0, err
		}
		return lifetime(req.TTLSeconds, enrollLifetime)
	}
	if req.User != "" {
		if err := checkName("user", req.User); err != nil {
			return 0, err
		}
	}
	if req.Role != "" {
		if err := checkRole(req.Role); err != nil {
			return 0, err
		}
	}
	for _, machine := range req.Machines {
		if err := checkName("machine", machine); err != nil {
			return 0, err
		}
	}
	return lifetime(req.TTLSeconds, 0)
}

func (s *Service) enrollmentToken(ctx context.Context, id *Identity, machine string) (store.Credential, error) {
	if err := id.UseMachine(machine); err != nil {
		return store.Credential{}, err
	}
	existing, err := s.store.Machine(ctx, machine)
	switch {
	case err == nil && existing.Owner != id.User:
		return store.Credential{}, errNameTaken(machine)
	case err != nil && !errors.Is(err, store.ErrNotFound):
		return store.Credential{}, err
	}
	return store.Credential{Kind: store.KindEnroll, User: id.User, Issuer: id.User, Machine: machine, NotAfter: id.notAfter}, nil
}

func ownToken(id *Identity, req api.TokenRequest) (store.Credential, error) {
	c := id.derive(store.KindLogin)
	if req.Role != "" && req.Role != id.Role {
		c.Role = req.Role
	}
	if len(req.Machines) > 0 {
		c.Machines = req.Machines
	}
	if req.Role == "" {
		req.Role = id.Role
	}
	return c, id.mayDelegate(req.Role, req.Machines)
}

func (s *Service) newUserToken(ctx context.Context, id *Identity, req api.TokenRequest) (c store.Credential, err error) {
	if err := id.Require(Admin); err != nil {
		return c, err
	}
	if req.Role == "" {
		return c, invalid("a new user needs a role").WithHint("add --role admin, operator, viewer or proposer")
	}
	if err := id.mayDelegate(req.Role, req.Machines); err != nil {
		return c, err
	}
	if req.Role == api.RoleAdmin {
		if err := s.checkFactorIfAny(ctx, id, req.Factor); err != nil {
			return c, err
		}
	}
	err = s.store.AddUser(ctx, store.User{Name: req.User, Role: req.Role})
	if store.IsDuplicate(err) {
		return c, forbidden("the name %s is taken, and only that user may make more tokens for it", req.User).
			WithHint("if they are locked out, run this on the relay: farhand-relay token --user %s --role %s", req.User, req.Role)
	}
	if err != nil {
		return c, err
	}
	s.audit.Record(id.Event("user.create", "", "", fmt.Sprintf("%s as %s", req.User, req.Role)))
	c = store.Credential{Kind: store.KindLogin, User: req.User, Issuer: id.User, Machines: req.Machines}
	if len(c.Machines) == 0 {
		c.Machines = id.Machines
	}
	return c, nil
}

// RecoveryToken issues a login token on the authority of whoever holds the
// store. It creates or restores the user, and raises their role if need be.
// Plans for a proposer's token run in the name of issuer.
func (s *Service) RecoveryToken(ctx context.Context, req api.TokenRequest, issuer string) (api.Token, error) {
	ttl, err := checkTokenRequest(req)
	if err != nil {
		return api.Token{}, err
	}
	if err := checkName("user", req.User); err != nil {
		return api.Token{}, err
	}
	if issuer == "" {
		issuer = req.User
	} else if _, err := s.user(ctx, issuer); err != nil {
		return api.Token{}, err
	}

	c := store.Credential{Kind: store.KindLogin, User: req.User, Issuer: issuer, Machines: req.Machines}
	user, err := s.store.User(ctx, req.User)
	switch {
	case err != nil && !errors.Is(err, store.ErrNotFound):
	case err != nil && req.Role == "":
		err = invalid("%s is a new user, and needs a role", req.User).WithHint("add --role admin, operator, viewer or proposer")
	case req.Role == "", req.Role == user.Role:
	case err == nil && includes(user.Role, req.Role):
		c.Role = req.Role
	default:
		err = s.store.PutUser(ctx, req.User, req.Role)
	}
	if err != nil {
		return api.Token{}, err
	}
	return s.issueToken(ctx, &Identity{User: "farhand-relay:token"}, c, req.Label, ttl)
}

func (s *Service) issueToken(ctx context.Context, by *Identity, c store.Credential, label string, ttl time.Duration) (api.Token, error) {
	user, err := s.user(ctx, c.User)
	if err != nil {
		return api.Token{}, err
	}
	c.Label, c.UserRole = text.Line(label), user.Role
	if ttl > 0 {
		c.NotAfter = earlier(c.NotAfter, time.Now().Add(ttl).UTC().Truncate(time.Millisecond))
	}
	secret, err := s.issue(ctx, &c, ttl)
	if err != nil {
		return api.Token{}, err
	}
	token := tokenOf(c)
	token.Token = s.encode(c.Kind, secret)
	s.audit.Record(by.Event("token.create", c.Machine, "", describe(c)))
	return token, nil
}

func (s *Service) encode(kind store.Kind, secret string) string {
	token := protocol.Token{Kind: protocol.LoginToken, URL: s.endpoint.URL, Pin: s.endpoint.Pin, Secret: secret}
	if kind == store.KindEnroll {
		token.Kind = protocol.EnrollToken
	}
	return token.Encode()
}

func tokenOf(c store.Credential) api.Token {
	token := api.Token{
		ID: c.ID, Kind: string(c.Kind), User: c.User, Machine: c.Machine, Machines: c.Machines, Label: c.Label,
		Issuer: c.Issuer, CreatedAt: c.CreatedAt, ExpiresAt: c.ExpiresAt, LastUsedAt: c.UsedAt,
	}
	if c.Kind == store.KindLogin {
		token.Role = effectiveRole(c)
	}
	return token
}

func describe(c store.Credential) string {
	about := fmt.Sprintf("%s %s of %s", kinds[c.Kind].noun, c.ID, c.User)
	if c.Kind == store.KindLogin {
		about += " as " + string(effectiveRole(c))
	}
	if len(c.Machines) > 0 {
		about += " for " + strings.Join(c.Machines, ",")
	}
	return about
}

// Tokens lists the tokens that still work: id's own, or for an admin everybody's.
func (s *Service) Tokens(ctx context.Context, id *Identity) ([]api.Token, error) {
	if err := s.storeUses(ctx); err != nil {
		return nil, err
	}
	tokens := []api.Token{}
	for _, kind := range []store.Kind{store.KindLogin, store.KindEnroll} {
		credentials, err := s.manageable(ctx, id, kind)
		if err != nil {
			return nil, err
		}
		for _, c := range credentials {
			if kind == store.KindLogin || c.UsedAt.IsZero() {
				tokens = append(tokens, tokenOf(c))
			}
		}
	}
	return tokens, nil
}

func (s *Service) manageable(ctx context.Context, id *Identity, kind store.Kind) ([]store.Credential, error) {
	if id.Has(Admin) {
		return s.store.Credentials(ctx, kind, "")
	}
	return s.store.Credentials(ctx, kind, id.User)
}

// Revoke ends a token, a device or a share, and cuts its connections on every node.
func (s *Service) Revoke(ctx context.Context, id *Identity, credential string) error {
	c, err := s.store.Credential(ctx, credential)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	if err != nil || !s.mayRevoke(ctx, id, c) {
		return notFound("token, device or share of yours with the id", credential, "farhand token ls, farhand devices or farhand share ls")
	}
	if err := s.store.RevokeCredential(ctx, c.ID); err != nil {
		return err
	}
	s.announce(ctx, c.ID)
	action := "token.revoke"
	if slices.Contains([]store.Kind{store.KindDevice, store.KindShare}, c.Kind) {
		action = string(c.Kind) + ".revoke"
	}
	s.audit.Record(id.Event(action, c.Machine, c.Session, describe(c)))
	return nil
}
