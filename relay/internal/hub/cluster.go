package hub

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/relay/internal/store"
	"github.com/farhand/farhand/relay/internal/wake"
)

const (
	nodeBeat    = 5 * time.Second
	nodeSilence = time.Minute // after which a node's machines count as offline
	leaveWithin = 10 * time.Second
)

// peers is this node's part in a cluster.
type peers struct {
	self store.Node
	// secret never leaves memory but for another node, and the store has only its
	// hash: a copy of the database opens no machine.
	secret, pin string

	wake     wake.Signal
	mu       sync.Mutex
	suspects map[string]bool // machines that another node may have claimed; "" for any
}

func hash(secret string) []byte {
	sum := sha256.Sum256([]byte(secret))
	return sum[:]
}

func (h *Hub) join(ctx context.Context, address, pin string) error {
	p := &h.peers
	p.secret, p.pin = rand.Text(), pin
	p.self = store.Node{ID: h.node, Address: address, Hash: hash(p.secret)}
	p.wake, p.suspects = wake.New(), map[string]bool{}
	return h.store.JoinNode(ctx, p.self)
}

// leave writes what the links left behind, and takes this node out of the store.
func (h *Hub) leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, leaveWithin)
	defer cancel()
	if err := errors.Join(h.index.flush(ctx), h.store.LeaveNode(ctx, h.node), h.publish(ctx)); err != nil {
		h.log.Warn("cannot record that this node has stopped", "error", err)
	}
}

// clusterLoop says that this node lives, forgets those that do not, and lets go
// of machines that have moved.
func (h *Hub) clusterLoop(ctx context.Context) {
	beat := time.NewTicker(nodeBeat)
	defer beat.Stop()
	// After the database's own absence, the others get their time to speak too.
	reachableSince := time.Now()
	for {
		var err error
		select {
		case <-ctx.Done():
			return
		case <-h.peers.wake:
			err = h.dropMoved(ctx)
		case <-beat.C:
			err = h.beat(ctx, time.Since(reachableSince) > nodeSilence)
		}
		if err != nil && ctx.Err() == nil {
			reachableSince = time.Now()
			h.log.Warn("cannot reach the cluster's database", "error", err)
		}
	}
}

func (h *Hub) beat(ctx context.Context, reap bool) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	if err := h.store.TouchNode(ctx, h.peers.self); err != nil || !reap {
		return err
	}
	dead, err := h.store.ReapNodes(ctx, nodeSilence)
	if dead > 0 {
		h.Announce(api.Event{Type: api.EventSync})
	}
	return err
}

// suspectMoves notes news of this node's machines that came from elsewhere.
func (h *Hub) suspectMoves(changes []change) {
	if !h.store.Postgres() {
		return
	}
	for _, c := range changes {
		if c.kind == api.EventSync || c.kind == api.EventMachine && c.node != h.node && h.Holds(c.id) {
			h.peers.mu.Lock()
			h.peers.suspects[c.id] = true
			h.peers.mu.Unlock()
			h.peers.wake.Send()
		}
	}
}

// dropMoved ends the links that the store no longer places here. A runner that
// is in fact still here dials again, and its claim is then the latest.
func (h *Hub) dropMoved(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	h.peers.mu.Lock()
	suspects := h.peers.suspects
	h.peers.suspects = map[string]bool{}
	h.peers.mu.Unlock()

	machines := slices.DeleteFunc(h.allConnected(), func(m *machine) bool { return !suspects[""] && !suspects[m.name] || !m.isOnline() })
	if len(machines) == 0 {
		return nil
	}
	if err := h.index.flush(ctx); err != nil {
		return err
	}
	here, err := h.store.MachinesAt(ctx, h.node)
	if err != nil {
		return err
	}
	slices.Sort(here)
	for _, m := range machines {
		if _, found := slices.BinarySearch(here, m.name); !found {
			m.end(errReplaced)
		}
	}
	return nil
}
