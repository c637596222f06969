package hub

import (
	"net/http"
	"sync"
	"time"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/link"
	"github.com/farhand/farhand/relay/internal/auth"
	"github.com/farhand/farhand/relay/internal/compose"
	"github.com/farhand/farhand/relay/internal/store"
)

const (
	greetingTimeout = time.Minute // for a runner to say who it is and list its sessions
	maxProfile      = 256 << 10
)

var errReplaced = protocol.Errorf(protocol.CodeUnavailable, "a newer link of this machine has replaced this one").
	WithHint("if this keeps happening, two runners share one enrollment: enroll each under its own name")

// machine is a runner for as long as its first lane lasts.
type machine struct {
	hub         *Hub
	name, owner string

	mu      sync.Mutex // also guards the lanes' and clients' channels
	lanes   [2]*lane
	clients map[*client]struct{}
	// live is every session that has not ended, so that most Opens need no database.
	live    map[string]liveSession
	profile store.Profile
	listed  map[string]bool // the sessions reported so far, until the list is complete
	online  bool
	gone    bool
}

type liveSession struct {
	user     string
	agent    bool
	terminal bool
	reserved bool // its start is under way
}

// lane is one of a runner's links.
type lane struct {
	link            *link.Link
	channels        map[uint32]*channel
	last            uint32
	terminals, bulk int
}

// ServeRunner answers a runner's request for a link. Its second lane goes to
// the node that has the first.
func (h *Hub) ServeRunner(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	serve := func(l *link.Link) { h.serve(l, id, func() { refuse(l, h.readRunner(l, id)) }) }
	switch {
	case h.Draining():
		return errDraining
	case r.URL.Query().Get("lane") == "1":
		return h.route(w, r, id, id.Machine, serve)
	}
	return accept(w, r, serve)
}

func (h *Hub) readRunner(l *link.Link, id *auth.Identity) error {
	late := time.AfterFunc(greetingTimeout, func() {
		l.Refuse(protocol.Errorf(protocol.CodeUnavailable, "the runner did not list its sessions within %s", greetingTimeout))
	})
	defer late.Stop()
	_ = l.Send(0, hello())
	var greeting protocol.Hello
	f, err := l.Recv()
	if err != nil {
		return err
	}
	if err := f.Decode(&greeting); err != nil {
		return badFrame(err)
	}

	ln := &lane{link: l}
	var m *machine
	switch greeting.Lane {
	case 0:
		m = h.connect(id, ln, greeting.Version)
	case 1:
		if m = h.connected(id.Machine); m == nil || !m.addLane(ln) {
			return protocol.Errorf(protocol.CodeUnavailable, "the machine's first lane is not at this relay")
		}
		late.Stop()
	default:
		return protocol.Errorf(protocol.CodeUnsupported, "this relay takes lanes 0 and 1, not %d", greeting.Lane)
	}
	defer m.dropLane(ln)

	for {
		f, err := l.Recv()
		switch {
		case err != nil:
			return err
		case f.Channel != 0:
			m.toClient(ln, f)
		case greeting.Lane == 0:
			online, err := m.hear(f)
			if err != nil {
				h.log.Warn("runner dropped", "machine", m.name, "error", err)
				return err
			}
			if online {
				late.Stop()
			}
		}
	}
}

func badFrame(err error) error {
	return protocol.Errorf(protocol.CodeInvalid, "bad frame: %v", err).WithHint("see docs/protocol.md")
}

// connect makes ln the machine's first lane, in place of any earlier one.
func (h *Hub) connect(id *auth.Identity, ln *lane, version string) *machine {
	m := &machine{hub: h, name: id.Machine, owner: id.User, lanes: [2]*lane{ln}, listed: map[string]bool{}}
	m.profile.Version = version[:min(len(version), 64)]
	h.mu.Lock()
	stale := h.machines[m.name]
	h.machines[m.name] = m
	h.mu.Unlock()
	if stale != nil {
		stale.end(errReplaced)
	}
	return m
}

func (m *machine) addLane(ln *lane) bool {
	m.mu.Lock()
	stale, gone := m.lanes[1], m.gone
	if !gone {
		m.lanes[1] = ln
	}
	m.mu.Unlock()
	if stale != nil {
		stale.link.Refuse(errReplaced)
	}
	return !gone
}

// dropLane closes the channels of a lane that has ended.
func (m *machine) dropLane(ln *lane) {
	broken := protocol.Errorf(protocol.CodeUnavailable, "the link to %s broke", m.name)
	m.mu.Lock()
	first := m.lanes[0] == ln
	if m.lanes[1] == ln {
		m.lanes[1] = nil
	}
	channels := m.unlinkAllLocked(ln.channels)
	m.mu.Unlock()
	for _, ch := range channels {
		_ = ch.client.link.Send(ch.number, protocol.Close{Error: broken})
	}
	if first {
		m.hub.log.Debug("runner left", "machine", m.name, "cause", ln.link.Err())
		m.end(broken)
	}
}

// end cuts the runner's links and its clients', since it may return at another node.
func (m *machine) end(cause error) {
	h := m.hub
	m.mu.Lock()
	var links []*link.Link
	if !m.gone {
		for _, ln := range m.lanes {
			if ln != nil {
				links = append(links, ln.link)
			}
		}
		for c := range m.clients {
			links = append(links, c.link)
		}
	}
	m.gone, m.online = true, false
	m.mu.Unlock()

	h.mu.Lock()
	if h.machines[m.name] == m {
		delete(h.machines, m.name)
		h.index.release(m)
	}
	h.mu.Unlock()
	for _, l := range links {
		l.Refuse(cause)
	}
}

// hear takes what a runner says of itself, and reports whether it is now online.
func (m *machine) hear(f protocol.Frame) (online bool, err error) {
	var described protocol.Machine
	var report protocol.Report
	switch {
	case f.Type == protocol.TypeMachine && f.Size() > maxProfile:
		return false, protocol.Errorf(protocol.CodeLimit, "the machine's users, projects and grants pass the limit of 256 KiB")
	case f.Type == protocol.TypeMachine:
		err = f.Decode(&described)
	case f.Type == protocol.TypeReport:
		err = f.Decode(&report)
	}
	if err != nil {
		return false, badFrame(err)
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	if m.gone {
		return false, nil
	}
	for i := range report.Sessions {
		if err := m.noteLocked(&report.Sessions[i]); err != nil {
			return false, err
		}
	}
	for _, id := range report.Removed {
		if err := m.forgetLocked(id); err != nil {
			return false, err
		}
	}
	switch {
	case f.Type == protocol.TypeMachine:
		m.profile.Machine = described
		if m.online {
			m.hub.index.claim(m, nil)
		}
	case report.Complete && !m.online:
		m.hub.index.claim(m, m.listed)
		m.online, m.listed = true, nil
		m.hub.log.Debug("runner connected", "machine", m.name, "version", m.profile.Version)
	}
	return m.online, nil
}

// noteLocked takes a session's state into live and the index.
func (m *machine) noteLocked(reported *protocol.Session) error {
	if m.gone || !protocol.ValidID(reported.ID) {
		return nil
	}
	s := store.Session{Session: *reported, Machine: m.name, Owner: m.owner}
	if !m.hub.sealer.Genuine(m.name, reported) {
		s.User, s.Labels = m.owner, nil
	}
	if !protocol.ValidName(s.Name) {
		s.Name = ""
	}
	if agent := s.Labels[compose.LabelAgent]; protocol.ValidName(agent) {
		s.Agent = agent
	}

	if s.State.Ended() {
		delete(m.live, s.ID)
	} else if err := m.setLiveLocked(s.ID, liveSession{user: s.User, agent: s.Agent != "", terminal: s.Mode == protocol.ModePTY}); err != nil {
		return err
	}
	if s.Labels[compose.LabelErrand] != "" {
		return nil
	}
	if m.listed != nil {
		m.listed[s.ID] = true
	}
	return m.hub.index.put(m, s)
}

func (m *machine) setLiveLocked(id string, s liveSession) error {
	if _, known := m.live[id]; !known && len(m.live) >= maxLiveSessions {
		return protocol.Errorf(protocol.CodeLimit, "%s has %d running sessions, which is the relay's limit", m.name, maxLiveSessions)
	}
	if m.live == nil {
		m.live = map[string]liveSession{}
	}
	m.live[id] = s
	return nil
}

func (m *machine) forgetLocked(id string) error {
	if m.gone || !protocol.ValidID(id) {
		return nil
	}
	delete(m.live, id)
	return m.hub.index.remove(m, id)
}

func (m *machine) isOnline() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.online
}
