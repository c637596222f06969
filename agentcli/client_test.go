package agentcli

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/e2e/mockmodel"
	"github.com/farhand/farhand/e2e/testkit"
	"github.com/farhand/farhand/protocol/agent"
)

// desk is a scratch home and project in which a real agent talks to a mock model.
type desk struct {
	agent, home, project string
	env                  []string
	model                *mockmodel.Server
}

func newDesk(t *testing.T, name string) *desk {
	top := testkit.TempDir(t)
	d := &desk{agent: name, home: filepath.Join(top, "home"), project: filepath.Join(top, "project"), model: mockmodel.Start(t)}
	for _, dir := range []string{d.home, d.project, filepath.Join(top, "tmp")} {
		require.NoError(t, os.Mkdir(dir, 0o700))
	}
	d.env = append(d.model.Configure(t, d.home),
		"HOME="+d.home, "TMPDIR="+filepath.Join(top, "tmp"), "PATH="+os.Getenv("PATH"), "FARHAND_"+strings.ToUpper(name)+"="+testkit.Need(t, name))
	d.describeBox("network")
	return d
}

// describeBox claims a box, so that codex does not build its own. The tests in e2e have real ones.
func (d *desk) describeBox(withheld string) {
	d.env = append(d.env, `FARHAND_SANDBOX={"backend":"bubblewrap","project":"`+d.project+`","grants":[{"name":"`+withheld+`","when":"request"}]}`)
}

func (d *desk) path(name string) string { return filepath.Join(d.project, name) }

func writeFile(t *testing.T, path, content string) {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o755))
}

func (d *desk) start(t *testing.T, options agent.Options) *client {
	options.Agent = d.agent
	return startClient(t, Config{Options: options, Dir: d.project, Env: d.env})
}

func eachAgent(t *testing.T, test func(t *testing.T, d *desk)) {
	t.Parallel()
	for _, name := range []string{agent.Claude, agent.Codex} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newDesk(t, name))
		})
	}
}

// client is the caller's end of a session.
type client struct {
	t      *testing.T
	input  *io.PipeWriter
	events chan agent.Event
	seen   []agent.Event
	stop   context.CancelFunc
	wait   func() error
}

func startClient(t *testing.T, config Config) *client {
	return newClient(t, func(ctx context.Context, in io.Reader, out io.Writer) error {
		config.Stdin, config.Stdout = in, out
		return Run(ctx, config)
	})
}

func newClient(t *testing.T, run func(context.Context, io.Reader, io.Writer) error) *client {
	ctx, stop := context.WithCancel(context.Background())
	stdin, input := io.Pipe()
	c := &client{t: t, input: input, events: make(chan agent.Event, 10000), stop: stop}
	done := make(chan error, 1)
	go func() {
		done <- run(ctx, stdin, c)
		stdin.Close()
		close(c.events)
	}()
	c.wait = sync.OnceValue(func() error { return testkit.Receive(t, done) })
	t.Cleanup(func() {
		stop()
		_ = c.wait()
	})
	return c
}

// Write takes one event, as the session writes them.
func (c *client) Write(line []byte) (int, error) {
	event, ok := agent.ParseEvent(line)
	if !ok {
		return 0, errors.New("not an event: " + string(line))
	}
	c.events <- event
	return len(line), nil
}

func (c *client) send(in agent.Input) { _, _ = c.input.Write(in.Line()) }

func (c *client) prompt(text string) { c.send(agent.Input{Type: agent.TypePrompt, Text: text}) }

func (c *client) decide(request agent.Event, decision agent.Decision, reason string) {
	c.send(agent.Input{Type: agent.TypeDecision, RequestID: request.RequestID, Decision: decision, Reason: reason, By: "alice"})
}

// next skips to an event of the wanted type. Passing a question or a turn's end on the way is a failure.
func (c *client) next(want agent.Type) agent.Event {
	c.t.Helper()
	for {
		event := testkit.Receive(c.t, c.events)
		c.seen = append(c.seen, event)
		switch event.Type {
		case want:
			return event
		case "", agent.TypeApprovalRequested, agent.TypeResult:
			c.t.Fatalf("waiting for %s, got:\n%s", want, c.log())
		}
	}
}

func (c *client) log() string {
	var out strings.Builder
	for _, e := range c.seen[max(0, len(c.seen)-15):] {
		out.WriteString(string(e.Type) + " " + e.Text + e.Summary + e.Output + e.Message + "\n")
	}
	return out.String()
}

// turn runs a prompt that asks nothing, and returns its result.
func (c *client) turn(text string) agent.Event {
	c.t.Helper()
	c.prompt(text)
	return c.next(agent.TypeResult)
}

// asked runs a prompt that asks once, and returns the question and the turn's result.
func (c *client) asked(text string, decision agent.Decision) (request, result agent.Event) {
	c.t.Helper()
	c.prompt(text)
	request = c.next(agent.TypeApprovalRequested)
	c.decide(request, decision, "")
	return request, c.next(agent.TypeResult)
}

// end closes the input, and reads all that is left.
func (c *client) end() error {
	c.input.Close()
	err := c.wait()
	for event := range c.events {
		c.seen = append(c.seen, event)
	}
	return err
}

func (c *client) all(kind agent.Type) (events []agent.Event) {
	for _, event := range c.seen {
		if event.Type == kind {
			events = append(events, event)
		}
	}
	return events
}

func (c *client) last(kind agent.Type) agent.Event {
	c.t.Helper()
	events := c.all(kind)
	require.NotEmpty(c.t, events, "no %s in:\n%s", kind, c.log())
	return events[len(events)-1]
}
