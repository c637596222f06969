package hub

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/relay/internal/store"
	"github.com/farhand/farhand/relay/internal/wake"
)

const (
	indexDelay    = 50 * time.Millisecond // a short command's start and end share one write, after it has gone
	indexRetry    = time.Second
	machinesPerTx = 256
	maxUnwritten  = 128 << 20 // for one machine, while the database is away
	indexQuota    = 256 << 20 // of one machine in the store: some 200,000 usual sessions
	entryWeight   = 512
)

// index writes what machines report to the store, behind the links' backs.
// Whoever reads the store calls flush first.
type index struct {
	hub     *Hub
	wake    wake.Signal
	writing chan struct{} // held across a write; a channel, so that a waiter can give up

	mu      sync.Mutex
	pending map[string]*update
}

// update is what has yet to be written about one machine.
type update struct {
	owner    string
	profile  *store.Profile  // claims the machine for this node
	listed   map[string]bool // if not nil, all the sessions that it has
	released bool
	sessions map[string]*store.Session // nil for one that was removed
	weight   int
}

func newIndex(h *Hub) *index {
	return &index{hub: h, wake: wake.New(), writing: make(chan struct{}, 1), pending: map[string]*update{}}
}

// add merges a later update into u.
func (u *update) add(later *update) {
	if later.profile != nil {
		u.profile, u.released = later.profile, false
	}
	u.released = u.released || later.released
	if later.listed != nil {
		u.listed = later.listed
		maps.DeleteFunc(u.sessions, func(id string, _ *store.Session) bool { return !later.listed[id] })
	}
	for id, s := range later.sessions {
		earlier, known := u.sessions[id]
		if s != nil && earlier != nil && earlier.Phase() > s.Phase() {
			continue
		}
		if u.sessions == nil {
			u.sessions = map[string]*store.Session{}
		}
		if known {
			u.weight -= weigh(earlier)
		}
		u.sessions[id] = s
		u.weight += weigh(s)
	}
}

func weigh(s *store.Session) int {
	weight := entryWeight
	if s != nil {
		encoded, _ := store.JSON(s).Value()
		weight += len(encoded.(string))
	}
	return weight
}

func (x *index) queue(m *machine, later *update) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	u := x.pending[m.name]
	if u == nil || u.owner != m.owner {
		u = &update{owner: m.owner}
		x.pending[m.name] = u
	}
	if u.weight > maxUnwritten && len(later.sessions) > 0 {
		return protocol.Errorf(protocol.CodeUnavailable, "the relay cannot store this machine's reports as fast as they come")
	}
	u.add(later)
	x.wake.Send()
	return nil
}

func (x *index) backlog() int64 {
	x.mu.Lock()
	defer x.mu.Unlock()
	return int64(len(x.pending))
}

func (x *index) put(m *machine, s store.Session) error {
	return x.queue(m, &update{sessions: map[string]*store.Session{s.ID: &s}})
}

func (x *index) remove(m *machine, id string) error {
	return x.queue(m, &update{sessions: map[string]*store.Session{id: nil}})
}

// claim needs m.mu held.
func (x *index) claim(m *machine, listed map[string]bool) {
	profile := m.profile
	_ = x.queue(m, &update{profile: &profile, listed: listed})
}

func (x *index) release(m *machine) { _ = x.queue(m, &update{released: true}) }

func (x *index) run(ctx context.Context) {
	for {
		select {
		case <-x.wake:
		case <-ctx.Done():
			return
		}
		for delay := indexDelay; wake.Sleep(ctx, delay); delay = indexRetry {
			err := x.flush(ctx)
			if err == nil || ctx.Err() != nil {
				break
			}
			x.hub.log.Warn("cannot write the session index; will retry", "error", err)
		}
	}
}

// flush returns once the store has all that was queued before the call. What
// it cannot write stays queued.
func (x *index) flush(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*storeTimeout)
	defer cancel()
	select {
	case x.writing <- struct{}{}:
		defer func() { <-x.writing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	x.mu.Lock()
	batch := x.pending
	if len(batch) > 0 {
		x.pending = map[string]*update{}
	} else {
		batch = nil
	}
	x.mu.Unlock()

	// Sorted, so that two nodes take their row locks in the same order.
	for names := range slices.Chunk(slices.Sorted(maps.Keys(batch)), machinesPerTx) {
		if err := x.write(ctx, names, batch); err != nil {
			x.restore(batch)
			return err
		}
		for _, name := range names {
			delete(batch, name)
		}
	}
	return nil
}

func (x *index) restore(batch map[string]*update) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for name, u := range batch {
		switch later := x.pending[name]; {
		case later == nil:
		case later.owner == u.owner:
			u.add(later)
		default:
			continue
		}
		x.pending[name] = u
	}
	x.wake.Send()
}

func (x *index) write(ctx context.Context, names []string, batch map[string]*update) error {
	h := x.hub
	var changes []change
	var reviews []string
	// A caller that gives up must not undo a write that others wait for.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	if err := h.store.Tx(ctx, func(tx *store.Tx) error {
		for _, name := range names {
			u := batch[name]
			made, err := u.write(ctx, tx, name, h.node)
			if err != nil {
				return err
			}
			// A full list may also have ended sessions by leaving them out.
			if u.concernsApprovals() || u.listed != nil && len(made) > 1 {
				reviews = append(reviews, name)
			}
			changes = append(changes, made...)
		}
		return nil
	}); err != nil {
		return err
	}
	h.feed.queue(changes...)
	for _, name := range reviews {
		h.OnReport(name)
	}
	return nil
}

func (u *update) concernsApprovals() bool {
	for _, s := range u.sessions {
		if s != nil && (s.Agent != "" || len(s.Grants) > 0 || s.State == protocol.Waiting) {
			return true
		}
	}
	return false
}

func (u *update) write(ctx context.Context, tx *store.Tx, machine, node string) (changes []change, err error) {
	owner, err := tx.MachineOwner(ctx, machine)
	if errors.Is(err, store.ErrNotFound) || err == nil && owner != u.owner {
		return []change{{kind: api.EventSync}}, nil // it has been removed
	}
	if err == nil && u.profile != nil {
		err = tx.ClaimMachine(ctx, machine, node, *u.profile)
	}
	if err == nil && u.released {
		err = tx.ReleaseMachine(ctx, machine, node)
	}
	var final map[string]bool
	if err == nil && u.listed != nil {
		final, err = tx.IndexedSessions(ctx, machine)
	}
	if err != nil {
		return nil, err
	}
	if u.profile != nil || u.released {
		changes = append(changes, change{kind: api.EventMachine, id: machine, node: node})
	}

	apply := func(id string, s *store.Session) (err error) {
		kind, changed := api.EventSession, false
		if s == nil {
			s, err = tx.RemoveSession(ctx, machine, id)
			kind, changed = api.EventSessionRemoved, s != nil
		} else {
			changed, err = tx.PutSession(ctx, *s, indexQuota)
		}
		if changed {
			changes = append(changes, change{kind: kind, id: id, machine: machine, owner: owner, user: s.User})
		}
		return err
	}
	for id, s := range u.sessions {
		if s != nil && final[id] {
			continue
		}
		if err := apply(id, s); err != nil {
			return nil, err
		}
	}
	for id := range final {
		if _, mentioned := u.sessions[id]; mentioned || u.listed[id] {
			continue
		}
		// One that seemed to run stays in sight as lost, until the next list.
		s, err := tx.RemoveSession(ctx, machine, id)
		switch {
		case err != nil, s == nil:
		case s.State.Ended():
			changes = append(changes, change{kind: api.EventSessionRemoved, id: id, machine: machine, owner: owner, user: s.User})
		default:
			lost := presumeLost(*s)
			err = apply(id, &lost)
		}
		if err != nil {
			return nil, err
		}
	}
	return changes, nil
}
