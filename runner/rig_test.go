package runner_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/e2e/testkit"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/client"
	"github.com/farhand/farhand/protocol/home"
	"github.com/farhand/farhand/protocol/link"
	"github.com/farhand/farhand/runner"
	"github.com/farhand/farhand/runner/enrollment"
	"github.com/farhand/farhand/runner/internal/session"
	"github.com/farhand/farhand/runner/policy"
)

func TestMain(m *testing.M) {
	runner.RunIfHelper()
	os.Setenv("GORACE", "atexit_sleep_ms=0") // for the holders, which are this program too
	testkit.MainWithoutLeaks(m)
}

// rig is a runner in this process, with real holders, behind a stand-in for a relay.
type rig struct {
	*testing.T
	*mockRelay
	ctx     context.Context
	dirs    enrollment.Dirs
	host    policy.Host
	project string
	stopped chan error
}

const basePolicy = `allow = ["sh", "cat", "true", "seq", "sleep", "./*"]
[[projects]]
name = "work"
root = %q
[sandbox]
backend = "off"
`

// newRig starts a runner whose policy lets alice, the owner, and bob use it. extra is a policy.d file.
func newRig(t *testing.T, extra string) *rig {
	t.Parallel()
	// The long name puts every socket beyond what an address can hold.
	state := filepath.Join(t.TempDir(), strings.Repeat("long", 30))
	r := &rig{T: t, ctx: testkit.Context(t), dirs: enrollment.Dirs{Config: state, State: state}, project: t.TempDir()}
	r.host = policy.Host{
		Dir: state, Stores: filepath.Join(state, "projects"), Own: []string{state}, Home: t.TempDir(), User: "test", Environ: os.Environ(),
	}
	require.NoError(t, os.MkdirAll(filepath.Join(state, "policy.d"), 0o700))
	r.write("policy.toml", fmt.Sprintf(basePolicy, r.project))
	r.write("policy.d/users.toml", `users = ["me", "bob"]`)
	r.write("policy.d/extra.toml", extra)
	r.mockRelay = r.enroll()
	r.startRunner()
	t.Cleanup(func() {
		assert.NoError(t, runner.Stop(context.Background(), r.dirs, true))
		_ = testkit.Receive(t, r.stopped)
		folders, _ := filepath.Glob(filepath.Join(state, "sessions", "*"))
		for _, folder := range folders {
			testkit.Eventually(t, "a holder exits", func() bool { return !session.Folder(folder).Held() })
			complaints, _ := os.ReadFile(filepath.Join(folder, "stderr"))
			assert.Empty(t, string(complaints), "a holder's stderr")
		}
	})
	return r
}

// write replaces a file in one step, since the runner may read it at any moment.
func (r *rig) write(name, content string) {
	require.NoError(r, home.WriteFile(filepath.Join(r.dirs.Config, name), []byte(content)))
}

func (r *rig) startRunner() {
	stopped := make(chan error, 1)
	r.stopped = stopped
	go func() {
		defer close(stopped)
		stopped <- runner.Run(context.Background(), runner.Config{Dirs: r.dirs, Host: &r.host, Logger: slog.New(slog.DiscardHandler)})
	}()
	r.awaitRunner(r.T)
}

func (r *rig) stopRunner() {
	require.NoError(r, runner.Stop(r.ctx, r.dirs, false))
	require.NoError(r, testkit.Receive(r, r.stopped))
	testkit.Eventually(r, "the relay sees the runner go", func() bool { return r.lane() == nil })
}

func (r *rig) folder(id string) string { return filepath.Join(r.dirs.State, "sessions", id) }

func (r *rig) exists(name string) bool {
	_, err := os.Stat(filepath.Join(r.project, name))
	return err == nil
}

func (r *rig) awaitFile(name string) {
	testkit.Eventually(r, name+" appears", func() bool { return r.exists(name) })
}

func (r *rig) touch(name string) {
	require.NoError(r, os.WriteFile(filepath.Join(r.project, name), nil, 0o600))
}

func (r *rig) journal() string {
	content, err := os.ReadFile(runner.JournalPath(r.dirs))
	require.NoError(r, err)
	return string(content)
}

func shell(script string) protocol.Start {
	return protocol.Start{Command: []string{"sh", "-c", script}}
}

func onTerminal(start protocol.Start) protocol.Start {
	start.Terminal = &protocol.Terminal{Term: "xterm", Size: protocol.Size{Cols: 80, Rows: 24}}
	return start
}

// detached starts a session as alice, and returns its id.
func (r *rig) detached(start protocol.Start) string {
	info, err := r.as(alice).Start(r.ctx, "m", protocol.NewID(), start)
	require.NoError(r, err)
	return info.ID
}

func (r *rig) query(caller protocol.Caller, id string, q protocol.Query) (string, error) {
	var out bytes.Buffer
	_, err := r.as(caller).Query(r.ctx, "m", id, q, &out)
	return out.String(), err
}

func (r *rig) awaitState(id string, state protocol.SessionState) {
	testkit.Eventually(r, "the session is "+string(state), func() bool { return r.reported(id).State == state })
}

// viewer is an attachment, and all that it has been sent.
type viewer struct {
	*client.Attachment
	t *testing.T

	mu     sync.Mutex
	out    bytes.Buffer
	frames []protocol.Message
}

func (r *rig) attach(caller protocol.Caller, options client.Options) *viewer {
	v := &viewer{t: r.T}
	if options.Stdout == nil {
		options.Stdout = v.writer()
	}
	options.OnFrame = func(m protocol.Message) {
		v.mu.Lock()
		defer v.mu.Unlock()
		v.frames = append(v.frames, m)
	}
	var err error
	v.Attachment, err = r.as(caller).Attach(r.ctx, "m", options)
	require.NoError(r, err)
	r.Cleanup(func() {
		v.Detach()
		<-v.Done()
	})
	return v
}

// run starts a session in the foreground, as farhand run does.
func (r *rig) run(start protocol.Start) *viewer {
	return r.attach(alice, client.Options{Start: &start, Write: true, Attach: protocol.Attach{Foreground: true}})
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func (v *viewer) writer() writerFunc {
	return func(p []byte) (int, error) {
		v.mu.Lock()
		defer v.mu.Unlock()
		return v.out.Write(p)
	}
}

func (v *viewer) output() string {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.out.String()
}

func (v *viewer) await(text string) {
	v.t.Helper()
	testkit.Eventually(v.t, fmt.Sprintf("output %q", text), func() bool { return strings.Contains(v.output(), text) })
}

func (v *viewer) say(text string) {
	_, err := v.Write([]byte(text))
	require.NoError(v.t, err)
}

func (v *viewer) exit() protocol.Exit {
	v.t.Helper()
	exit, err := v.Wait()
	require.NoError(v.t, err)
	return *exit
}

func framesOf[T protocol.Message](v *viewer) (found []T) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, m := range v.frames {
		if typed, ok := m.(T); ok {
			found = append(found, typed)
		}
	}
	return found
}

var (
	alice = protocol.Caller{User: "alice", Owner: true, Write: true}
	bob   = protocol.Caller{User: "bob", Write: true}
)

// mockRelay takes a runner's main lane, and passes on whatever a client sends.
type mockRelay struct {
	mu       sync.Mutex
	main     *link.Link // once its reports are complete
	refusal  *protocol.Error
	machine  protocol.Machine
	sessions map[string]protocol.Session
	routes   map[uint32]route
	last     uint32
}

type route struct {
	client  *link.Link
	channel uint32
}

func (r *rig) enroll() *mockRelay {
	m := &mockRelay{routes: map[uint32]route{}}
	server := httptest.NewServer(m)
	r.Cleanup(server.Close)
	e := enrollment.Enrollment{URL: server.URL, Machine: "m", Owner: "alice", Credential: "secret"}
	require.NoError(r, e.Save(r.dirs))
	return m
}

func (m *mockRelay) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	l, err := link.Accept(w, req)
	if err != nil {
		return
	}
	m.mu.Lock()
	if m.refusal != nil {
		l.Refuse(m.refusal)
	}
	m.mu.Unlock()
	_ = l.Send(0, protocol.Hello{})
	sessions := map[string]protocol.Session{}
	for err == nil {
		var f protocol.Frame
		f, err = l.Recv()
		m.mu.Lock()
		var report protocol.Report
		switch to, routed := m.routes[f.Channel]; {
		case err != nil && m.main == l:
			m.main = nil
			m.cutClientsLocked()
		case routed:
			_ = to.client.Forward(to.channel, f)
		case f.Type == protocol.TypeMachine:
			m.machine = protocol.Machine{}
			_ = f.Decode(&m.machine)
		case f.Decode(&report) == nil:
			for _, s := range report.Sessions {
				sessions[s.ID] = s
			}
			for _, id := range report.Removed {
				delete(sessions, id)
			}
			if report.Complete {
				m.main, m.sessions = l, sessions
			}
		}
		m.mu.Unlock()
	}
}

func (m *mockRelay) cutClientsLocked() {
	for _, route := range m.routes {
		route.client.Abort(nil)
	}
}

func (m *mockRelay) cutClients() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.cutClientsLocked()
}

func (m *mockRelay) lane() *link.Link {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.main
}

func (m *mockRelay) awaitRunner(t *testing.T) {
	testkit.Eventually(t, "the runner connects", func() bool { return m.lane() != nil })
}

func (m *mockRelay) reported(id string) protocol.Session {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.sessions[id]
}

func (m *mockRelay) as(caller protocol.Caller) *client.Client {
	return client.Local(func(context.Context, string) (*link.Link, error) { return m.dial(caller) })
}

// dial returns a client's link, which carries one channel.
func (m *mockRelay) dial(caller protocol.Caller) (*link.Link, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	lane := m.main
	if lane == nil {
		return nil, protocol.Errorf(protocol.CodeOffline, "offline")
	}
	m.last++
	number := m.last
	near, far := link.Pipe()
	go func() {
		for {
			f, err := far.Recv()
			var open protocol.Open
			switch {
			case err != nil:
				_ = lane.Send(number, protocol.Close{Error: protocol.Errorf(protocol.CodeUnavailable, "cut")})
				return
			case f.Channel == 0:
			case f.Decode(&open) == nil:
				m.mu.Lock()
				m.routes[number] = route{far, f.Channel}
				m.mu.Unlock()
				open.Caller = caller
				if lane.Send(number, open) != nil {
					far.Abort(nil)
				}
			default:
				_ = lane.Forward(number, f)
			}
		}
	}()
	return near, nil
}
