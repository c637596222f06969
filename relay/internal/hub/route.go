package hub

import (
	"bufio"
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/link"
	"github.com/farhand/farhand/relay/internal/auth"
)

// A request that one node passes to another has the first's secret, and the caller's address.
const (
	nodeHeader   = "Farhand-Node"
	callerHeader = "Farhand-Caller"
)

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
