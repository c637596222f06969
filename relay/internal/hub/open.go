package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/relay/internal/auth"
	"github.com/farhand/farhand/relay/internal/compose"
)

const storeTimeout = 30 * time.Second

// open answers a refused Open on its channel. An error ends the client's link.
func (c *client) open(f protocol.Frame) error {
	m, h := c.machine, c.machine.hub
	var open protocol.Open
	if err := f.Decode(&open); err != nil {
		return badFrame(err)
	}
	m.mu.Lock()
	taken := c.channels[f.Channel] != nil
	m.mu.Unlock()
	if taken {
		return badFrame(fmt.Errorf("channel %d is already open", f.Channel))
	}

	h.stats.opens.Add(1)
	ch := &channel{client: c, number: f.Channel, session: open.Session, starts: open.Start != nil}
	err := open.Check()
	if err == nil && c.id != nil {
		ch.event = describe(c.id, m.name, &open)
		err = c.permit(&open)
	}
	if err == nil {
		err = c.pass(ch, &open)
	}
	if err != nil {
		refusal, ok := errors.AsType[*protocol.Error](err)
		if !ok {
			h.log.Error("cannot check an open", "machine", m.name, "error", err)
			refusal = protocol.Errorf(protocol.CodeUnavailable, "the relay cannot reach its database").WithHint("try again in a moment")
		}
		h.stats.refusals.Add(1)
		m.mu.Lock()
		m.recordLocked(ch, refusal)
		m.mu.Unlock()
		_ = c.link.Send(f.Channel, protocol.Close{Error: refusal})
	}
	return nil
}

// permit is authorize within the caller's limits, since each Open is a row in the audit log.
func (c *client) permit(open *protocol.Open) error {
	limits := c.machine.hub.limits
	if err := limits.Request(c.id); err != nil {
		return err
	}
	err := c.authorize(open)
	if refusal, ok := errors.AsType[*protocol.Error](err); ok && !refusal.Temporary() {
		return cmp.Or(limits.Refusal(c.id), refusal)
	}
	return err
}

// authorize checks an Open against the caller's rights, and rewrites all in it
// that the machine takes on the relay's word. The machine's policy comes after.
func (c *client) authorize(open *protocol.Open) error {
	m, id := c.machine, c.id
	open.Caller = protocol.Caller{User: id.User, Owner: id.User == m.owner, Write: true}
	isQuery := func(op protocol.Op) bool { return open.Kind == protocol.KindQuery && open.Query.Op == op }
	switch {
	case isQuery(protocol.OpDecide):
		return protocol.Errorf(protocol.CodeForbidden, "grants are not decided on a link").WithHint("use farhand approve or farhand deny")
	case isQuery(protocol.OpStart) && open.Start == nil, open.Start != nil && open.Kind != protocol.KindAttach && !isQuery(protocol.OpStart):
		return protocol.Errorf(protocol.CodeInvalid, "a start goes with an attachment, or with the query start")
	case open.Start != nil:
		open.Start = compose.Command(*open.Start)
		return id.UseMachine(m.name)
	case open.Kind == protocol.KindCopy:
		open.Session = ""
		return id.UseMachine(m.name)
	}

	ctx, cancel := context.WithTimeout(m.hub.life, storeTimeout)
	defer cancel()
	session, err := m.session(ctx, open.Session)
	if err != nil {
		return err
	}
	access, err := m.hub.auth.SessionAccess(ctx, id, auth.Session{ID: open.Session, User: session.user, Machine: m.name, Owner: m.owner})
	if err != nil {
		return err
	}
	need := auth.Own
	switch {
	case open.Kind == protocol.KindAttach, isQuery(protocol.OpScreen), isQuery(protocol.OpExport):
		need = auth.View
	case isQuery(protocol.OpKill), isQuery(protocol.OpSignal):
		need = auth.Write
	}
	if err := require(access, need, open.Session); err != nil {
		return err
	}
	open.Caller.Write = access >= auth.Write
	open.Caller.Shared = access < auth.Own
	open.Caller.Owner = open.Caller.Owner && access == auth.Own
	if open.Kind != protocol.KindAttach {
		return nil
	}
	if session.agent && open.Attach.Writer != "" {
		return errRawInput(open.Session)
	}
	if session.agent || !open.Caller.Write {
		open.Caller.Write = false
		open.Attach.Writer, open.Attach.Foreground, open.Attach.Size = "", false, nil
	}
	return nil
}

func errRawInput(session string) error {
	return protocol.Errorf(protocol.CodeForbidden, "session %s runs an agent, and takes no raw input", session).
		WithHint("use farhand prompt %s TEXT", session)
}

// session finds one of the machine's sessions, running or not.
func (m *machine) session(ctx context.Context, id string) (liveSession, error) {
	m.mu.Lock()
	live, ok := m.live[id]
	m.mu.Unlock()
	if ok && !live.reserved {
		return live, nil
	}
	s, err := m.hub.Session(ctx, id)
	if err == nil && s.Machine != m.name {
		err = errNoSession(id)
	}
	return liveSession{user: s.User, agent: s.Agent != ""}, err
}

// pass sends an Open on to the machine.
func (c *client) pass(ch *channel, open *protocol.Open) error {
	m := c.machine
	open.Window = min(max(open.Window, 0), protocol.MaxWindow)
	if open.Start != nil {
		m.hub.sealer.Seal(m.name, open)
	}
	if open.Kind == protocol.KindQuery {
		ch.op = open.Query.Op
	}
	ch.window, ch.write = open.Window, open.Caller.Write

	m.mu.Lock()
	err := m.admitLocked(ch, open)
	m.mu.Unlock()
	if err != nil {
		return err
	}
	_ = ch.lane.link.WaitRoom(m.hub.life)
	if err = ch.lane.link.Send(ch.remote, *open); err == nil {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if c.channels[ch.number] != ch {
		return nil // the lane's reader has closed it
	}
	m.unlinkLocked(ch)
	if protocol.HasCode(err, protocol.CodeLimit) {
		return err
	}
	return protocol.Errorf(protocol.CodeUnavailable, "the link to %s broke", m.name)
}

func (m *machine) admitLocked(ch *channel, open *protocol.Open) error {
	if !m.online {
		return errOffline(m.name)
	}
	if len(ch.client.channels) >= maxLinkChannels {
		return protocol.Errorf(protocol.CodeLimit, "this link has %d open channels, which is the limit", maxLinkChannels)
	}
	live, known := m.live[open.Session]
	if start := open.Start; start != nil {
		agent := start.Labels[compose.LabelAgent] != ""
		switch {
		// Starting it "again" must not be a way to write to an agent.
		case known && (live.agent != agent || live.user != open.Caller.User):
			return protocol.Errorf(protocol.CodeConflict, "another session has the id %s", open.Session)
		case known && !live.reserved:
			ch.event = nil // a reconnect
		case !known:
			live = liveSession{user: open.Caller.User, agent: agent, terminal: start.Terminal != nil, reserved: true}
			if err := m.setLiveLocked(open.Session, live); err != nil {
				return err
			}
		}
	}
	ch.terminal = open.Kind == protocol.KindAttach && live.terminal
	m.linkLocked(ch)
	return nil
}
