package hub

import (
	"net/http"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/link"
	"github.com/farhand/farhand/relay/internal/auth"
)

// What may wait for a client is twice its windows, for the headers of small
// frames, and this much for the frames that take no credit.
const queueSpare = 4 * protocol.MaxFrame

var errSlowClient = protocol.Errorf(protocol.CodeUnavailable, "more was sent to this client than its windows allow")

// client is a link from a client to one machine.
type client struct {
	link    *link.Link
	id      *auth.Identity // nil for the relay itself, whose Opens are not checked
	machine *machine

	channels map[uint32]*channel
	windows  int
}

// channel joins a number on a client's link to a number on a lane.
type channel struct {
	client *client
	number uint32
	lane   *lane
	remote uint32

	session  string
	op       protocol.Op
	starts   bool
	write    bool
	terminal bool
	window   int

	event  *api.AuditEvent   // recorded when the machine has answered
	opened *protocol.Session // as the machine last gave it; only the lane's reader uses it
}

// ServeClient answers a client's request for a link to a machine.
func (h *Hub) ServeClient(w http.ResponseWriter, r *http.Request, id *auth.Identity, name string) error {
	if id.Share != nil && id.Share.Machine != name {
		return errNoMachine(name)
	}
	if !id.InScope(name) {
		return id.UseMachine(name)
	}
	return h.route(w, r, id, name, func(l *link.Link) { h.serveClient(l, id, name) })
}

func (h *Hub) serveClient(l *link.Link, id *auth.Identity, name string) {
	h.serve(l, id, func() { refuse(l, h.readClient(l, id, name)) })
}

func (h *Hub) readClient(l *link.Link, id *auth.Identity, name string) error {
	if id != nil {
		release, err := h.admit(id.User)
		if err != nil {
			return err
		}
		defer release()
		h.stats.clients.Add(1)
		defer h.stats.clients.Add(-1)
	}
	c := &client{link: l, id: id, machine: h.connected(name), channels: map[uint32]*channel{}}
	if c.machine == nil || !c.machine.addClient(c) {
		return errOffline(name)
	}
	defer c.leave()

	_ = l.Send(0, hello())
	for {
		f, err := l.Recv()
		switch {
		case err != nil:
			return err
		case f.Channel == 0:
		case f.Type == protocol.TypeOpen:
			if err := c.open(f); err != nil {
				return err
			}
		default:
			c.toMachine(f)
		}
	}
}

func (m *machine) addClient(c *client) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.online {
		if m.clients == nil {
			m.clients = map[*client]struct{}{}
		}
		m.clients[c] = struct{}{}
	}
	return m.online
}

// leave closes the channels of a client whose link has ended. The error tells
// a holder that this is no detach, and that the client may be back.
func (c *client) leave() {
	m := c.machine
	m.mu.Lock()
	delete(m.clients, c)
	channels := m.unlinkAllLocked(c.channels)
	m.mu.Unlock()
	for _, ch := range channels {
		_ = ch.lane.link.Send(ch.remote, protocol.Close{Error: protocol.Errorf(protocol.CodeUnavailable, "the client's link broke")})
	}
}

// toMachine passes on a client's frame. Waiting for room holds up only this client.
func (c *client) toMachine(f protocol.Frame) {
	m := c.machine
	m.mu.Lock()
	ch := c.channels[f.Channel]
	if ch != nil && f.Type == protocol.TypeClose {
		m.unlinkLocked(ch)
	}
	m.mu.Unlock()
	switch {
	case ch == nil:
		return
	case !ch.write && f.Type != protocol.TypeAck && f.Type != protocol.TypeClose:
		return
	case f.Type == protocol.TypeSignal:
		c.auditSignal(ch, f)
	}
	// A keystroke need not wait behind another client's bulk, but a flood of them must.
	if f.Size() > smallFrame || ch.lane.link.Queued() > protocol.MaxFrame {
		_ = ch.lane.link.WaitRoom(m.hub.life)
	}
	m.hub.stats.toMachines.Add(int64(f.Size()))
	if err := ch.lane.link.Forward(ch.remote, f); protocol.HasCode(err, protocol.CodeLimit) {
		c.link.Refuse(err) // other failures are the lane's, whose reader closes its channels
	}
	if ch.terminal {
		m.hub.typing.Note(f)
	}
}

const smallFrame = 256

// toClient passes on a runner's frame, and never waits: the lane is shared.
func (m *machine) toClient(ln *lane, f protocol.Frame) {
	m.mu.Lock()
	ch := ln.channels[f.Channel]
	if ch == nil {
		m.mu.Unlock()
		return
	}
	c := ch.client
	limit := 2*c.windows + queueSpare
	var err error
	if f.Type != protocol.TypeData && f.Type != protocol.TypeAck {
		err = m.observeLocked(ch, f)
	}
	m.mu.Unlock()

	switch {
	case err != nil:
		ln.link.Refuse(err)
	case c.link.Queued() > limit:
		if c.link.Err() == nil {
			m.hub.stats.slowClients.Add(1)
			c.link.Abort(errSlowClient)
		}
	case f.Type == protocol.TypeClose && ch.op != "" && m.hub.store.Postgres():
		m.closeOnceIndexed(ch, f)
	default:
		m.hub.stats.toClients.Add(int64(f.Size()))
		if err := c.link.Forward(ch.number, f); protocol.HasCode(err, protocol.CodeLimit) {
			c.link.Refuse(err)
		}
	}
}

// closeOnceIndexed ends a query only when the store shows what it did, since
// the client's next request may reach another node.
func (m *machine) closeOnceIndexed(ch *channel, f protocol.Frame) {
	var closing protocol.Close
	if err := f.Decode(&closing); err != nil {
		closing.Error = protocol.AsError(badFrame(err))
	}
	m.hub.spawn(func() {
		_ = m.hub.index.flush(m.hub.life)
		_ = ch.client.link.Send(ch.number, closing)
	})
}

// observeLocked learns from a channel's frames what a Report will also say. A
// client may hear it first, and expects its next listing to agree.
func (m *machine) observeLocked(ch *channel, f protocol.Frame) error {
	switch f.Type {
	case protocol.TypeOpened:
		var opened protocol.Opened
		if f.Decode(&opened) != nil || opened.Session == nil || opened.Session.ID != ch.session {
			m.recordLocked(ch, nil)
			return nil
		}
		ch.opened = opened.Session
		var failure *protocol.Error
		if ch.starts && ch.opened.Exit != nil {
			failure = ch.opened.Exit.Error
		}
		m.recordLocked(ch, failure)
		if m.live[ch.session].reserved {
			return m.noteLocked(ch.opened)
		}
	case protocol.TypeExit:
		var exit protocol.Exit
		if _, live := m.live[ch.session]; live && ch.opened != nil && f.Decode(&exit) == nil {
			return m.noteLocked(ended(*ch.opened, exit))
		}
	case protocol.TypeClose:
		var closing protocol.Close
		_ = f.Decode(&closing)
		m.recordLocked(ch, closing.Error)
		m.unlinkLocked(ch)
		if ch.op == protocol.OpRemove && (closing.Error == nil || closing.Error.Code == protocol.CodeNotFound) {
			return m.forgetLocked(ch.session)
		}
	}
	return nil
}

// linkLocked gives a channel its lane and its number there.
func (m *machine) linkLocked(ch *channel) {
	ln := m.laneForLocked(ch.terminal)
	for ln.last++; ln.last == 0 || ln.channels[ln.last] != nil; {
		ln.last++
	}
	if ln.channels == nil {
		ln.channels = map[uint32]*channel{}
	}
	ch.lane, ch.remote = ln, ln.last
	ln.channels[ch.remote], ch.client.channels[ch.number] = ch, ch
	m.countLocked(ch, 1)
}

// laneForLocked keeps terminals away from bulk, whose queues would delay keystrokes.
func (m *machine) laneForLocked(terminal bool) *lane {
	first, second := m.lanes[0], m.lanes[1]
	switch {
	case second == nil:
		return first
	case terminal && first.bulk <= second.bulk, !terminal && first.terminals < second.terminals:
		return first
	}
	return second
}

func (m *machine) unlinkLocked(ch *channel) {
	delete(ch.lane.channels, ch.remote)
	delete(ch.client.channels, ch.number)
	m.countLocked(ch, -1)
	m.recordLocked(ch, nil) // unanswered, it may still have happened
	if ch.starts && m.live[ch.session].reserved {
		delete(m.live, ch.session)
	}
}

func (m *machine) unlinkAllLocked(channels map[uint32]*channel) (all []*channel) {
	for _, ch := range channels {
		m.unlinkLocked(ch)
		all = append(all, ch)
	}
	return all
}

func (m *machine) countLocked(ch *channel, n int) {
	switch {
	case ch.terminal:
		ch.lane.terminals += n
	case ch.client.id != nil: // the relay's own channels last long and carry little
		ch.lane.bulk += n
	}
	ch.client.windows += n * ch.window
	m.hub.stats.channels.Add(int64(n))
}
