package auth

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/relay/internal/store"
)

const shareLifetime = 24 * time.Hour

func shareOf(c store.Credential) api.Share {
	return api.Share{
		ID: c.ID, Session: c.Session, Machine: c.Machine, Mode: c.Mode, By: c.User, User: c.Label,
		CreatedAt: c.CreatedAt, ExpiresAt: c.ExpiresAt,
	}
}

// CreateShare opens one session to one user, or to whoever holds a new link.
func (s *Service) CreateShare(ctx context.Context, id *Identity, session Session, req api.ShareRequest) (api.Share, error) {
	mode := cmp.Or(req.Mode, api.ShareView)
	if accessOf[mode] == None {
		return api.Share{}, invalid("%.40q is not a way to share", mode).WithHint("the modes are view, approve and write")
	}
	ttl, err := lifetime(req.TTLSeconds, shareLifetime)
	if err != nil {
		return api.Share{}, err
	}
	access, err := s.SessionAccess(ctx, id, session)
	if err != nil {
		return api.Share{}, err
	}
	if access < Own {
		return api.Share{}, forbidden("only %s, who started the session, or the machine's owner may share it", session.User)
	}
	if req.User != "" {
		if _, err := s.user(ctx, req.User); err != nil {
			return api.Share{}, err
		}
	}
	if err := s.requireRoom(ctx, store.KindShare, id.User, "farhand share ls"); err != nil {
		return api.Share{}, err
	}

	c := store.Credential{
		Kind: store.KindShare, User: id.User, Issuer: id.User, NotAfter: id.notAfter,
		Machine: session.Machine, Session: session.ID, Mode: mode, Label: req.User,
	}
	secret, err := s.issue(ctx, &c, ttl)
	if err != nil {
		return api.Share{}, err
	}
	share := shareOf(c)
	if req.User == "" {
		share.URL, share.Token = s.ConsoleURL()+"/#/share/"+secret, s.encode(c.Kind, secret)
	}
	s.audit.Record(id.Event("share.create", c.Machine, c.Session,
		fmt.Sprintf("%s: %s for %s until %s", c.ID, mode, cmp.Or(req.User, "whoever has the link"), c.ExpiresAt.Format(time.RFC3339))))
	return share, nil
}

// Shares lists the live shares that id may revoke.
func (s *Service) Shares(ctx context.Context, id *Identity) ([]api.Share, error) {
	all, err := s.store.Credentials(ctx, store.KindShare, "")
	if err != nil {
		return nil, err
	}
	shares := []api.Share{}
	for _, c := range all {
		if s.mayRevoke(ctx, id, c) {
			shares = append(shares, shareOf(c))
		}
	}
	return shares, nil
}

// OpenShare checks the secret of a share link. If id is a user, the share is
// theirs from now on, and the browser needs no cookie for it.
func (s *Service) OpenShare(ctx context.Context, id *Identity, secret string) (api.Share, error) {
	c, err := s.lookup(ctx, secret, store.KindShare)
	if err != nil {
		return api.Share{}, err
	}
	if !id.Has(Account) {
		id = identify(c, id.Addr, time.Now())
	} else if err := s.store.JoinShare(ctx, id.User, c.ID); err != nil {
		return api.Share{}, err
	}
	s.audit.Record(id.Event("share.open", c.Machine, c.Session, c.ID))
	return shareOf(c), nil
}
