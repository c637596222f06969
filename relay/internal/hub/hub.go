// Package hub joins clients to machines. It holds the runners' links, checks
// each channel that a client opens, passes frames on without looking inside,
// and keeps the index of machines and sessions.
package hub

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/link"
	"github.com/farhand/farhand/relay/internal/audit"
	"github.com/farhand/farhand/relay/internal/auth"
	"github.com/farhand/farhand/relay/internal/compose"
	"github.com/farhand/farhand/relay/internal/store"
)

const (
	maxUserLinks    = 4096   // a client link or event stream each; a script may well run a thousand commands
	maxLinkChannels = 1024   // a forwarded port takes one for each connection
	maxLiveSessions = 20_000 // on one machine, whose policy allows 256 unless changed
)

var errDraining = protocol.Errorf(protocol.CodeUnavailable, "the relay is stopping").WithHint("try again in a moment")

// Limits count what a caller does on a link together with their requests.
type Limits interface {
	// Request returns an error if the caller asks too much.
	Request(*auth.Identity) error
	// Refusal returns the error to give in its place, if they are refused too often.
	Refusal(*auth.Identity) *protocol.Error
}

// Config is what a Hub is made of.
type Config struct {
	Store  *store.Store
	Auth   *auth.Service
	Audit  *audit.Log
	Limits Limits
	Log    *slog.Logger
	// Advertise is the URL at which other nodes reach this one, and Pin the key
	// that a node shows them if that is https.
	Advertise, Pin string
}

// Hub is one node's switch. It is safe for concurrent use.
type Hub struct {
	store  *store.Store
	auth   *auth.Service
	audit  *audit.Log
	limits Limits
	log    *slog.Logger
	sealer compose.Sealer
	node   string
	index  *index
	feed   feed
	peers  peers
	typing *link.Typing

	// OnReport, set before the first link, is called once the index has news of
	// an agent's session or one with grants. It must not block.
	OnReport func(machine string)

	life  context.Context // ends when the hub drains
	drain context.CancelFunc
	tasks sync.WaitGroup

	mu        sync.Mutex
	machines  map[string]*machine
	userLinks map[string]int

	stats struct {
		clients, channels, opens, refusals, slowClients atomic.Int64
		toMachines, toClients                           atomic.Int64
	}
}

// New makes a hub, and enters this node in the store. Run it.
func New(ctx context.Context, c Config) (*Hub, error) {
	key, err := c.Store.Secret(ctx, "session-seal", func() ([]byte, error) { return []byte(rand.Text()), nil })
	if err != nil {
		return nil, fmt.Errorf("load the key that seals sessions: %w", err)
	}
	h := &Hub{
		store: c.Store, auth: c.Auth, audit: c.Audit, limits: c.Limits, log: c.Log,
		sealer: compose.Sealer{Key: key}, node: protocol.NewID(), OnReport: func(string) {},
		machines: map[string]*machine{}, userLinks: map[string]int{}, typing: link.NewTyping(),
	}
	h.life, h.drain = context.WithCancel(context.WithoutCancel(ctx))
	h.index = newIndex(h)
	h.feed.init()
	if err := h.join(ctx, c.Advertise, c.Pin); err != nil {
		return nil, fmt.Errorf("enter this node in the store: %w", err)
	}
	return h, nil
}

// Run keeps the index and this node's place in the cluster until ctx ends. It
// then drains, and returns when the last link has gone.
func (h *Hub) Run(ctx context.Context) {
	defer h.store.Subscribe(changeTopic, h.hearChanges)()
	h.hearChanges("") // whoever already waits may have missed one
	var loops sync.WaitGroup
	loops.Go(func() { h.index.run(ctx) })
	loops.Go(func() { h.announceLoop(ctx) })
	if h.store.Postgres() {
		loops.Go(func() { h.clusterLoop(ctx) })
	}
	<-ctx.Done()
	h.Drain()
	loops.Wait()
	h.tasks.Wait()
	h.leave(context.WithoutCancel(ctx))
}

// Drain ends every link and event stream and takes no more, so that runners and
// clients go to another node, or come back after a restart.
func (h *Hub) Drain() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.drain()
}

// Draining reports whether Drain has been called.
func (h *Hub) Draining() bool { return h.life.Err() != nil }

// spawn runs task, unless the hub is draining.
func (h *Hub) spawn(task func()) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.Draining() {
		return false
	}
	h.tasks.Go(task)
	return true
}

// serve reads l on a goroutine of its own, which lets the HTTP server free the
// request and its deep stack. The link is cut when the hub drains or id is revoked.
func (h *Hub) serve(l *link.Link, id *auth.Identity, read func()) {
	l.GiveWayTo(h.typing)
	started := h.spawn(func() {
		defer context.AfterFunc(h.life, func() { l.Refuse(errDraining) })()
		if id != nil {
			defer h.auth.Watch(id, l.Refuse)()
		}
		read()
	})
	if !started {
		refuse(l, errDraining)
	}
}

// refuse ends a link from the goroutine that reads it, where a last Recv frees it.
func refuse(l *link.Link, cause error) {
	l.Refuse(cause)
	_, _ = l.Recv()
}

func hello() protocol.Hello {
	return protocol.Hello{Version: protocol.Version(), Features: protocol.Features(), Window: protocol.MaxWindow}
}

// connected returns the machine if its link is at this node.
func (h *Hub) connected(name string) *machine {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.machines[name]
}

func (h *Hub) allConnected() []*machine {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Values(h.machines))
}

// admit counts a long-lived connection against its user.
func (h *Hub) admit(user string) (release func(), err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.userLinks[user] >= maxUserLinks {
		return nil, protocol.Errorf(protocol.CodeRateLimited, "%s has %d connections to this relay, which is the limit", user, maxUserLinks).
			WithHint("close some clients")
	}
	h.userLinks[user]++
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.userLinks[user]--; h.userLinks[user] == 0 {
			delete(h.userLinks, user)
		}
	}, nil
}

// Stats are one node's figures. The first four are levels, the others totals.
type Stats struct {
	Machines, Clients, Channels, Backlog int64
	Opens, Refusals, SlowClients         int64
	BytesToMachines, BytesToClients      int64
}

// Stats reads the figures.
func (h *Hub) Stats() Stats {
	h.mu.Lock()
	defer h.mu.Unlock()
	s := &h.stats
	return Stats{
		Machines: int64(len(h.machines)), Clients: s.clients.Load(), Channels: s.channels.Load(), Backlog: h.index.backlog(),
		Opens: s.opens.Load(), Refusals: s.refusals.Load(), SlowClients: s.slowClients.Load(),
		BytesToMachines: s.toMachines.Load(), BytesToClients: s.toClients.Load(),
	}
}
