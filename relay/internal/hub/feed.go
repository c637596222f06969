package hub

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/relay/internal/store"
	"github.com/farhand/farhand/relay/internal/wake"
)

const (
	changeTopic = "change"
	maxNotice   = 7000 // of one message on the bus
	maxQueued   = 1024 // changes for a subscriber; past that a sync is cheaper
	maxUnsent   = 1 << 16
)

// change names something that the store now shows differently. On the bus it is a line of words.
type change struct {
	kind, id             string // kind is a type of api.Event
	machine, owner, user string // of a session, which may be gone
	node                 string // that claimed or released a machine
}

func (c change) line() string {
	return strings.Join([]string{c.kind, c.id, c.machine, c.owner, c.user, c.node}, " ") + "\n"
}

func parseChange(line string) change {
	w := append(strings.Split(strings.TrimSuffix(line, "\n"), " "), make([]string, 6)...)
	return change{kind: w[0], id: w[1], machine: w[2], owner: w[3], user: w[4], node: w[5]}
}

// feed spreads changes to the subscribers of every node.
type feed struct {
	wake wake.Signal

	mu          sync.Mutex
	unsent      []change
	subscribers map[*subscription]struct{}
}

func (f *feed) init() {
	f.wake, f.subscribers = wake.New(), map[*subscription]struct{}{}
}

func (f *feed) queue(changes ...change) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.unsent = append(f.unsent, changes...); len(f.unsent) > maxUnsent {
		f.unsent = []change{{kind: api.EventSync}}
	}
	f.wake.Send()
}

// Announce tells every node that the approval or proposal that e names has
// changed or, with a sync, that anything may have. It does not block.
func (h *Hub) Announce(e api.Event) { h.feed.queue(change{kind: e.Type, id: e.ID}) }

// AnnounceSession is Announce for a session.
func (h *Hub) AnnounceSession(s store.Session) {
	h.feed.queue(change{kind: api.EventSession, id: s.ID, machine: s.Machine, owner: s.Owner, user: s.User})
}

func (h *Hub) announceLoop(ctx context.Context) {
	for {
		select {
		case <-h.feed.wake:
		case <-ctx.Done():
			return
		}
		if h.publish(ctx) != nil {
			h.feed.queue(change{kind: api.EventSync})
			wake.Sleep(ctx, indexRetry)
		}
	}
}

func (h *Hub) publish(ctx context.Context) error {
	h.feed.mu.Lock()
	changes := h.feed.unsent
	h.feed.unsent = nil
	h.feed.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	var notice strings.Builder
	for i, c := range changes {
		if notice.WriteString(c.line()); notice.Len() > maxNotice || i == len(changes)-1 {
			if err := h.store.Publish(ctx, changeTopic, notice.String()); err != nil {
				return err
			}
			notice.Reset()
		}
	}
	return nil
}

func (h *Hub) hearChanges(notice string) {
	if notice == "" {
		notice = api.EventSync
	}
	var changes []change
	for line := range strings.Lines(notice) {
		changes = append(changes, parseChange(line))
	}
	h.suspectMoves(changes)
	h.feed.mu.Lock()
	defer h.feed.mu.Unlock()
	for s := range h.feed.subscribers {
		for _, c := range changes {
			if s.wants(c) {
				s.addLocked(c)
			}
		}
	}
}

// subscription is a reader's place in the feed of changes. Its first is a sync.
type subscription struct {
	hub   *Hub
	wants func(change) bool
	ready wake.Signal
	queue []change // guarded by the feed's lock
}

func (h *Hub) subscribe(wants func(change) bool) *subscription {
	s := &subscription{hub: h, wants: wants, ready: wake.New()}
	h.feed.mu.Lock()
	defer h.feed.mu.Unlock()
	h.feed.subscribers[s] = struct{}{}
	s.addLocked(change{kind: api.EventSync})
	return s
}

func (s *subscription) addLocked(c change) {
	switch {
	case len(s.queue) > 0 && s.queue[0].kind == api.EventSync:
	case c.kind == api.EventSync, len(s.queue) >= maxQueued:
		s.queue = []change{{kind: api.EventSync}}
	default:
		s.queue = append(s.queue, c)
	}
	s.ready.Send()
}

func (s *subscription) take() []change {
	s.hub.feed.mu.Lock()
	defer s.hub.feed.mu.Unlock()
	changes := s.queue
	s.queue = nil
	return changes
}

func (s *subscription) close() {
	s.hub.feed.mu.Lock()
	defer s.hub.feed.mu.Unlock()
	delete(s.hub.feed.subscribers, s)
}

// Await calls done now, and after each change to a thing with one of these ids
// or names, until it reports true or fails.
func (h *Hub) Await(ctx context.Context, ids []string, done func() (bool, error)) error {
	s := h.subscribe(func(c change) bool { return slices.Contains(ids, c.id) || c.kind == api.EventSync })
	defer s.close()
	for {
		select {
		case <-s.ready:
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-h.life.Done():
			return errDraining
		}
		s.take()
		if ok, err := done(); ok || err != nil {
			return err
		}
	}
}
