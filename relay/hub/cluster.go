package hub

import (
	"bufio"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/link"
	"github.com/farhand/farhand/relay/auth"
	"github.com/farhand/farhand/relay/store"
)

const (
	nodeBeat    = 5 * time.Second
	nodeSilence = time.Minute // after which a node's machines count as offline
	leaveWithin = 10 * time.Second

	// A request that one node passes to another has the first's secret, and the caller's address.
	nodeHeader   = "Farhand-Node"
	callerHeader = "Farhand-Caller"
)

// peers is this node's part in a cluster.
type peers struct {
	self store.Node
	// secret never leaves memory but for another node, and the store has only its
	// hash: a copy of the database opens no machine.
	secret, pin string

	wake     chan struct{}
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
	p.wake, p.suspects = make(chan struct{}, 1), map[string]bool{}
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
			nudge(h.peers.wake)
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

// Holds reports whether a machine is online at this node.
func (h *Hub) Holds(machine string) bool {
	m := h.connected(machine)
	return m != nil && m.isOnline()
}

// Online reports whether a machine is known to be online at any node.
func (h *Hub) Online(ctx context.Context, machine string) bool {
	_, err := h.locate(ctx, machine)
	return err == nil
}

// locate returns the address of the node that holds a machine, or "" for this one.
func (h *Hub) locate(ctx context.Context, machine string) (address string, err error) {
	if h.Draining() {
		return "", errDraining
	}
	if h.Holds(machine) {
		return "", nil
	}
	m, err := h.machineState(ctx, machine)
	switch {
	case err != nil, h.Holds(machine):
		return "", err
	case m.Node == "", m.Node == h.node:
		return "", errOffline(machine)
	}
	return m.Address, nil
}

func (h *Hub) peer(address string) link.Relay {
	return link.Relay{URL: address, Pin: h.peers.pin, Secret: h.peers.secret, Peer: true}
}

func errPeer(machine string) error {
	return protocol.Errorf(protocol.CodeUnavailable, "the relay node that holds %s does not answer", machine).
		WithHint("try again in a moment; if it lasts, check that node's --advertise")
}

// Dial opens a link to a machine, at whichever node, for the relay's own use.
// Nothing on it is checked or audited, and each Open names its own Caller.
func (h *Hub) Dial(ctx context.Context, machine string) (*link.Link, error) {
	address, err := h.locate(ctx, machine)
	if err != nil {
		return nil, err
	}
	if address == "" {
		near, far := link.Pipe()
		h.serveClient(far, nil, machine)
		return near, nil
	}
	l, err := h.peer(address).Dial(ctx, "/v1/cluster/machines/"+machine+"/link")
	if err != nil && !protocol.HasCode(err, protocol.CodeOffline) {
		h.log.Warn("cannot reach another node", "address", address, "error", err)
		err = errPeer(machine)
	}
	return l, err
}

// ServeNode answers another node's Dial.
func (h *Hub) ServeNode(w http.ResponseWriter, r *http.Request, secret, machine string) error {
	if known, err := h.isNode(r.Context(), secret); err != nil {
		return err
	} else if !known {
		return protocol.Errorf(protocol.CodeUnauthorized, "this address is for the nodes of a cluster")
	}
	if !h.Holds(machine) {
		return errOffline(machine)
	}
	return accept(w, r, func(l *link.Link) { h.serveClient(l, nil, machine) })
}

func (h *Hub) isNode(ctx context.Context, secret string) (bool, error) {
	if secret == "" || !h.store.Postgres() {
		return false, nil
	}
	return h.store.IsNode(ctx, hash(secret))
}

// passedOn reports whether another node has sent r, and if so gives id the caller's own address.
func (h *Hub) passedOn(r *http.Request, id *auth.Identity) (bool, error) {
	known, err := h.isNode(r.Context(), r.Header.Get(nodeHeader))
	if known {
		id.Addr = r.Header.Get(callerHeader)
	}
	return known, err
}

// route serves a link here if the machine is here, and else passes the request
// to its node. That node judges the caller afresh, so this one only copies bytes.
func (h *Hub) route(w http.ResponseWriter, r *http.Request, id *auth.Identity, machine string, serve func(*link.Link)) error {
	second, err := h.passedOn(r, id)
	if err != nil {
		return err
	}
	address, err := h.locate(r.Context(), machine)
	switch {
	case protocol.HasCode(err, protocol.CodeNotFound):
		return h.suggestMachine(r.Context(), id, machine)
	case err != nil:
		return err
	case address == "":
		return accept(w, r, serve)
	case second:
		return errOffline(machine) // it is on the move
	}

	target, err := url.Parse(address)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(h.life, cancel)()
	client := h.peer(address).HTTPClient()
	defer client.CloseIdleConnections()
	var failure error
	proxy := httputil.ReverseProxy{
		Transport: client.Transport,
		Rewrite: func(p *httputil.ProxyRequest) {
			p.SetURL(target)
			p.Out.Host = p.In.Host // a browser's origin is checked against it
			p.Out.Header.Set(nodeHeader, h.peers.secret)
			p.Out.Header.Set(callerHeader, id.Addr)
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) { failure = err },
	}
	answer := &hijackWatch{ResponseWriter: w}
	proxy.ServeHTTP(answer, r.WithContext(ctx))
	if failure == nil || answer.hijacked {
		return nil
	}
	if ctx.Err() == nil {
		h.log.Warn("cannot reach another node", "address", address, "error", failure)
	}
	return errPeer(machine)
}

// hijackWatch knows whether an error can still be answered.
type hijackWatch struct {
	http.ResponseWriter
	hijacked bool
}

func (w *hijackWatch) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	w.hijacked = true
	return http.NewResponseController(w.ResponseWriter).Hijack()
}

func accept(w http.ResponseWriter, r *http.Request, serve func(*link.Link)) error {
	l, err := link.Accept(w, r)
	if err == nil {
		serve(l)
	} else if _, unanswered := errors.AsType[*protocol.Error](err); unanswered {
		return err
	}
	return nil
}
