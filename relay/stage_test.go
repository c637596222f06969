package relay_test

import (
	"bytes"
	"context"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/e2e/postgres"
	"github.com/farhand/farhand/e2e/testkit"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/client"
	"github.com/farhand/farhand/protocol/link"
	"github.com/farhand/farhand/relay"
	"github.com/farhand/farhand/relay/internal/store/storetest"
)

// stage is a relay on which a test plays both the client and the runner, frame
// by frame, to do what the real ones never would or only by chance. On
// PostgreSQL it has two nodes, and each runner is at the one that clients are not.
type stage struct {
	admin     *client.Client
	runnerURL string
}

func serveNode(t *testing.T, database string) *relay.Server {
	t.Helper()
	server, err := relay.New(t.Context(), relay.Config{Listen: "127.0.0.1:0", Database: database}, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	ctx, stop := context.WithCancel(context.Background())
	served := make(chan error, 1)
	go func() { served <- server.Serve(ctx) }()
	t.Cleanup(func() {
		stop()
		require.NoError(t, testkit.Receive(t, served))
	})
	return server
}

// onStages plays each scene on SQLite, and on a cluster.
func onStages(t *testing.T, scenes map[string]func(*testing.T, *scene)) {
	for _, kind := range []string{"sqlite", "cluster"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			var front, back *relay.Server
			if kind == "sqlite" {
				front = serveNode(t, storetest.Path(t))
				back = front
			} else {
				database := postgres.URL(t)
				front, back = serveNode(t, database), serveNode(t, database)
			}
			token, err := front.FirstToken(t.Context(), "root")
			require.NoError(t, err)
			s := &stage{admin: clientOf(t, token), runnerURL: back.URL()}
			for name, play := range scenes {
				t.Run(name, func(t *testing.T) { play(t, s.newScene(t)) })
			}
		})
	}
}

func clientOf(t *testing.T, token string) *client.Client {
	t.Helper()
	c, err := client.FromToken(token)
	require.NoError(t, err)
	t.Cleanup(c.Close)
	return c
}

// actor is a new user.
type actor struct {
	*client.Client
	name, tokenID string
	login         link.Relay
}

func (s *stage) newActor(t *testing.T, role api.Role) *actor {
	t.Helper()
	name := "u" + protocol.NewID()
	token, err := s.admin.CreateToken(testkit.Context(t), api.TokenRequest{User: name, Role: role})
	require.NoError(t, err)
	login, err := client.ParseLogin(token.Token)
	require.NoError(t, err)
	return &actor{Client: clientOf(t, token.Token), name: name, tokenID: token.ID, login: login}
}

// scene is a new user's new machine, online.
type scene struct {
	*stage
	ctx        context.Context
	owner      *actor
	machine    string
	credential link.Relay
	runner     *puppet
}

func (s *stage) newScene(t *testing.T) *scene {
	t.Helper()
	sc := &scene{stage: s, ctx: testkit.Context(t), owner: s.newActor(t, api.RoleOperator), machine: "m" + protocol.NewID()}
	token, err := sc.owner.CreateToken(sc.ctx, api.TokenRequest{Machine: sc.machine})
	require.NoError(t, err)
	parsed, err := protocol.ParseToken(token.Token, protocol.EnrollToken)
	require.NoError(t, err)
	enroller := client.New(link.Relay{URL: s.runnerURL, Secret: parsed.Secret})
	defer enroller.Close()
	var enrolled api.Enrollment
	require.NoError(t, enroller.Do(sc.ctx, http.MethodPost, "/v1/enroll", api.EnrollRequest{PublicKey: make([]byte, 32)}, &enrolled))
	sc.credential = link.Relay{URL: s.runnerURL, Secret: enrolled.Credential}
	sc.connect(t)
	return sc
}

// connect gives the machine a new first lane, on which it lists these sessions.
func (s *scene) connect(t *testing.T, sessions ...protocol.Session) {
	t.Helper()
	version := protocol.NewID()
	s.runner = dialPuppet(t, s.credential, api.RunnerPath, protocol.Hello{Version: version})
	s.runner.send(t, 0, protocol.Machine{OS: "linux", Users: []string{s.owner.name}, Grants: []string{"git"}})
	s.runner.send(t, 0, protocol.Report{Sessions: sessions, Complete: true})
	testkit.Eventually(t, "the machine to be online", func() bool {
		m, err := s.owner.Machine(s.ctx, s.machine)
		return err == nil && m.Online && m.Version == version
	})
}

func (s *scene) disconnect(t *testing.T) {
	t.Helper()
	s.runner.link.Abort(nil)
	testkit.Eventually(t, "the machine to be offline", func() bool {
		m, err := s.owner.Machine(s.ctx, s.machine)
		return err == nil && !m.Online
	})
}

func (s *scene) dial(t *testing.T, who *actor) *puppet {
	t.Helper()
	return dialPuppet(t, who.login, api.LinkPath(s.machine), protocol.Hello{})
}

// accept answers the next Open, which starts a session with nobody attached, as a runner would.
func (s *scene) accept(t *testing.T, change func(*protocol.Session)) protocol.Session {
	t.Helper()
	var open protocol.Open
	channel := s.runner.expect(t, &open)
	session := protocol.Session{
		ID: open.Session, Name: open.Start.Name, User: open.Caller.User, Command: open.Start.Command, Labels: open.Start.Labels,
		Grants: open.Start.Grants, Mode: protocol.ModePipes, State: protocol.Running, StartedAt: 1,
	}
	if change != nil {
		change(&session)
	}
	s.runner.send(t, channel, protocol.Opened{Session: &session})
	s.runner.send(t, channel, protocol.Close{})
	return session
}

func (s *scene) start(t *testing.T, who *actor, id string, start protocol.Start, change func(*protocol.Session)) protocol.Session {
	t.Helper()
	wait := meanwhile(func() (*protocol.Session, error) { return who.Start(s.ctx, s.machine, id, start) })
	session := s.accept(t, change)
	_, err := wait(t)
	require.NoError(t, err)
	return session
}

// report sends a change, and waits until the owner sees it.
func (s *scene) report(t *testing.T, session protocol.Session) {
	t.Helper()
	s.runner.send(t, 0, protocol.Report{Sessions: protocol.Sessions{session}})
	testkit.Eventually(t, "the report to be indexed", func() bool {
		listed, err := s.owner.Session(s.ctx, session.ID)
		return err == nil && listed.State == session.State
	})
}

func (s *scene) awaitAudit(t *testing.T, action string, matches func(api.AuditEvent) bool) {
	t.Helper()
	testkit.Eventually(t, "an audit event "+action, func() bool {
		events, err := s.admin.Audit(s.ctx, url.Values{"machine": {s.machine}})
		return err == nil && slices.ContainsFunc(events, func(e api.AuditEvent) bool { return e.Action == action && matches(e) })
	})
}

// meanwhile makes a call that needs the runner's answer, and returns a wait for its result.
func meanwhile[T any](call func() (T, error)) func(*testing.T) (T, error) {
	var result T
	failure := make(chan error, 1)
	go func() {
		var err error
		result, err = call()
		failure <- err
	}()
	return func(t *testing.T) (T, error) {
		t.Helper()
		err := testkit.Receive(t, failure)
		return result, err
	}
}

func requireCode(t *testing.T, err error, code protocol.Code) {
	t.Helper()
	require.Error(t, err)
	require.Equal(t, code, protocol.AsError(err).Code, "%v", err)
}

// puppet is one end of a link.
type puppet struct {
	link   *link.Link
	frames chan protocol.Frame // those on channels; closed when the link has ended
}

func dialPuppet(t *testing.T, as link.Relay, path string, hello protocol.Hello) *puppet {
	t.Helper()
	l, err := as.Dial(testkit.Context(t), path)
	require.NoError(t, err)
	p := &puppet{link: l, frames: make(chan protocol.Frame, 4096)}
	go func() {
		defer close(p.frames)
		for {
			f, err := l.Recv()
			if err != nil {
				return
			}
			if f.Channel != 0 {
				f, _ = protocol.ParseFrame(bytes.Clone(f.Renumbered(f.Channel)))
				p.frames <- f
			}
		}
	}()
	t.Cleanup(func() {
		l.Abort(nil)
		_ = p.end(t)
	})
	p.send(t, 0, hello)
	return p
}

func (p *puppet) send(t *testing.T, channel uint32, m protocol.Message) {
	t.Helper()
	require.NoError(t, p.link.Send(channel, m))
}

// next returns the next frame of a type, and skips only Acks and Closes before it.
func (p *puppet) next(t *testing.T, kind protocol.Type) protocol.Frame {
	t.Helper()
	for {
		f := testkit.Receive(t, p.frames)
		require.NotZero(t, f.Channel, "the link has ended: %v", p.link.Err())
		if f.Type == kind || f.Type != protocol.TypeAck && f.Type != protocol.TypeClose {
			require.Equal(t, kind, f.Type)
			return f
		}
	}
}

func (p *puppet) expect(t *testing.T, m protocol.Message) (channel uint32) {
	t.Helper()
	f := p.next(t, m.Type())
	require.NoError(t, f.Decode(m))
	return f.Channel
}

// refused sends an Open, and returns the error that closes it.
func (p *puppet) refused(t *testing.T, open protocol.Open) error {
	t.Helper()
	p.send(t, 99, open)
	var closing protocol.Close
	require.EqualValues(t, 99, p.expect(t, &closing))
	require.NotNil(t, closing.Error)
	return closing.Error
}

// end waits for the link to end, and says why it did.
func (p *puppet) end(t *testing.T) error {
	t.Helper()
	for testkit.Receive(t, p.frames).Channel != 0 {
	}
	return p.link.Err()
}
