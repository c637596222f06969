package auth

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/relay/internal/store"
)

const revocationTopic = "revoked"

// errRightsChanged is temporary, so the client dials again and is judged afresh.
var errRightsChanged = protocol.Errorf(protocol.CodeUnavailable, "your rights have changed").WithHint("connect again")

// lease is something that an identity's rights rest on, and that can end.
type lease struct {
	key     string     // a credential's id, or a roleKey
	kind    store.Kind // set if it is the credential that the caller presented
	asOf    time.Time  // it held at some moment after this
	expires time.Time
}

func roleKey(user string) string { return "role:" + user }

func (l lease) cause(how string) error {
	if l.kind == "" {
		return errRightsChanged
	}
	return ended(l.kind, how)
}

type watch struct {
	id     *Identity
	cut    func(cause error) // nil once it has fired or been stopped
	timers []*time.Timer
}

// Watch calls cut once, in a goroutine of its own, when id's credential is
// revoked or expires or its rights shrink, on whichever node that happens.
// Until then it costs no goroutine. Call stop when the connection ends.
func (s *Service) Watch(id *Identity, cut func(cause error)) (stop func()) {
	w := &watch{id: id, cut: cut}
	s.mu.Lock()
	defer s.mu.Unlock()
	id.watches = append(id.watches, w)
	for _, l := range id.leases {
		s.holdLocked(w, l)
	}
	return func() { s.finish(w, nil) }
}

func (s *Service) addLease(id *Identity, l lease) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if slices.ContainsFunc(id.leases, func(held lease) bool { return held.key == l.key }) {
		return
	}
	id.leases = append(id.leases, l)
	for _, w := range slices.Clone(id.watches) {
		s.holdLocked(w, l)
	}
}

func (s *Service) holdLocked(w *watch, l lease) {
	if w.cut == nil {
		return
	}
	if heard, ok := s.ended[l.key]; ok && !heard.Before(l.asOf) {
		s.finishLocked(w, l.cause("has been revoked"))
		return
	}
	if s.watches[l.key] == nil {
		s.watches[l.key] = map[*watch]struct{}{}
	}
	s.watches[l.key][w] = struct{}{}
	if !l.expires.IsZero() {
		w.timers = append(w.timers, time.AfterFunc(time.Until(l.expires), func() { s.finish(w, l.cause("has expired")) }))
	}
}

func (s *Service) finish(w *watch, cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.finishLocked(w, cause)
}

func (s *Service) finishLocked(w *watch, cause error) {
	if w.cut == nil {
		return
	}
	if cause != nil {
		go w.cut(cause)
	}
	w.cut = nil
	for _, timer := range w.timers {
		timer.Stop()
	}
	for _, l := range w.id.leases {
		delete(s.watches[l.key], w)
		if len(s.watches[l.key]) == 0 {
			delete(s.watches, l.key)
		}
	}
	w.id.watches = slices.DeleteFunc(w.id.watches, func(other *watch) bool { return other == w })
}

// endLease cuts this node's watches on a key.
func (s *Service) endLease(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended[key] = time.Now()
	for w := range s.watches[key] {
		at := slices.IndexFunc(w.id.leases, func(l lease) bool { return l.key == key })
		s.finishLocked(w, w.id.leases[at].cause("has been revoked"))
	}
}

// announce ends leases on every node, once the store has the change.
func (s *Service) announce(ctx context.Context, keys ...string) {
	// A caller who revokes their own credential cuts their own request.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), upkeepInterval)
	defer cancel()
	for _, key := range keys {
		s.endLease(key)
		if !s.store.Postgres() {
			continue
		}
		if err := s.store.Publish(ctx, revocationTopic, key); err != nil {
			s.log.Warn("cannot announce a revocation; other nodes will find it in the store", "error", err)
		}
	}
}

func (s *Service) onNotice(key string) {
	if key == "" {
		s.missed.Send()
	} else {
		s.endLease(key)
	}
}

// catchUp applies the revocations and changes of role whose notices may never have arrived.
func (s *Service) catchUp(ctx context.Context, since time.Time) error {
	s.mu.Lock()
	maps.DeleteFunc(s.ended, func(_ string, heard time.Time) bool { return time.Since(heard) > lookBack })
	s.mu.Unlock()
	revoked, err := s.store.RevokedSince(ctx, since)
	if err != nil {
		return err
	}
	for _, key := range revoked {
		s.endLease(key)
	}

	users, err := s.store.Users(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, user := range users {
		for w := range s.watches[roleKey(user.Name)] {
			if w.id.userRole != user.Role {
				s.finishLocked(w, errRightsChanged)
			}
		}
	}
	return err
}
