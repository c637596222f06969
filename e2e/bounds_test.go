package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/e2e/internal/harness"
	"github.com/farhand/farhand/e2e/testkit"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/client"
	"github.com/farhand/farhand/runner"
	"github.com/farhand/farhand/runner/enrollment"
)

func TestAFullDiskCostsHistoryAndNoSession(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("the small disk is a tmpfs")
	}
	w := harness.New(t)
	m := w.Machine
	harness.Must(t, m.Runner(t, "stop"))
	disk := filepath.Join(m.Dir, "sessions")
	cmd := m.Runner(t, "start")
	cmd.Path = testkit.Need(t, "bwrap")
	cmd.Args = append([]string{"bwrap", "--dev-bind", "/", "/", "--unshare-pid", "--proc", "/proc", "--die-with-parent",
		"--size", strconv.Itoa(1 << 20), "--tmpfs", disk}, cmd.Args...)
	m.Process = harness.Start(t, cmd)
	m.Expect(t, "connected")
	m.WaitOnline(t, true)

	bystander := converse(t, w.User)
	filler := filepath.Join(disk, "filler")
	sweeper := w.Must(t, "run", "-d", "m", "--", "sh", "-c", `until [ -e sweep ]; do sleep 0.1; done; rm "$0"`, filler)
	flood := w.Run(t, "run", "m", "--name", "flood", "--", "sh", "-c", `cat /dev/zero > "$0" 2>/dev/null; seq 1000000; exit 9`, filler)
	require.Equal(t, 9, flood.Status)
	require.Equal(t, 1000000, strings.Count(flood.Stdout, "\n"))
	require.Contains(t, flood.Stderr, "older output is dropped")
	bystander.say(t, strings.Repeat("more than its log's last block holds ", 300))
	bystander.exchange(t, "still here")

	newestIsKept := func() {
		logs := w.Run(t, "logs", "flood")
		require.Contains(t, logs.Stderr, "missing")
		require.True(t, logs.Stdout != "" && strings.HasSuffix(flood.Stdout, logs.Stdout))
		require.Equal(t, 9, w.Run(t, "wait", "flood").Status)
	}
	newestIsKept()
	refused := w.Run(t, "run", "m", "true")
	require.Equal(t, protocol.StatusFailed, refused.Status)
	require.Contains(t, refused.Stderr, "no space left")

	w.Must(t, "rm", "flood")
	harness.WriteFile(t, filepath.Join(m.Project, "sweep"), "")
	w.Must(t, "wait", sweeper)
	require.Equal(t, "room again", w.Must(t, "run", "m", "echo", "room again"))
	bystander.finish(t)
}

// footprint is what a process holds.
type footprint struct{ Goroutines, Descriptors, HeapKiB int }

// within allows for a second lane and pooled connections, but for less than one thing left by each round.
func (f footprint) within(start footprint, heapKiB int) bool {
	const spare = 14
	return f.Goroutines <= start.Goroutines+spare && f.Descriptors <= start.Descriptors+spare && f.HeapKiB <= start.HeapKiB+heapKiB
}

func descriptorsOf(t *testing.T, pid int) int {
	open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
	require.NoError(t, err)
	return len(open)
}

func runnerFootprint(t *testing.T, m *harness.Machine) footprint {
	status, err := runner.Status(t.Context(), enrollment.Dirs{Config: m.Dir, State: m.Dir})
	require.NoError(t, err)
	return footprint{status.Goroutines, descriptorsOf(t, m.Pid()), int(status.HeapBytes >> 10)}
}

func relayFootprint(t *testing.T, relay *harness.Relay, c *client.Client) footprint {
	response, err := c.Request(t.Context(), http.MethodGet, "/metrics", nil)
	require.NoError(t, err)
	defer response.Body.Close()
	metrics, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	metric := func(name string) int {
		value, err := strconv.ParseFloat(string(regexp.MustCompile(`(?m)^` + name + ` (\S+)`).FindSubmatch(metrics)[1]), 64)
		require.NoError(t, err)
		return int(value)
	}
	return footprint{metric("go_goroutines"), descriptorsOf(t, relay.Pid()), metric("go_memstats_heap_alloc_bytes") >> 10}
}

func TestSessionsLeaveNothingInRelayOrRunner(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("descriptors are counted in /proc")
	}
	w := harness.New(t)
	c := w.Client(t)
	// Each round is a command that ends, one that is refused, and a terminal whose client dies.
	round := func() {
		require.Equal(t, 3, w.Run(t, "run", "m", "--name", "short", "--", "sh", "-c", "seq 1000; exit 3").Status)
		require.Equal(t, protocol.StatusNotFound, w.Run(t, "run", "m", "no-such-program").Status)
		id := w.Must(t, "run", "-d", "-t", "m", "--", "sh", "-c", "echo ready; exec sleep 999")
		dying := harness.Start(t, w.Farhand(t, "attach", id))
		dying.Expect(t, "ready")
		dying.Kill()
		w.Must(t, "kill", id)
		require.Equal(t, "ready", w.Must(t, "logs", id))
	}
	round()
	relayAtStart, runnerAtStart := relayFootprint(t, w.Relay, c), runnerFootprint(t, w.Machine)

	sessions := 30
	if testkit.Soak() {
		sessions = 1000
	}
	for range sessions / 2 {
		round()
	}
	var relayNow, runnerNow footprint
	defer func() {
		t.Logf("after %d sessions: relay %+v → %+v, runner %+v → %+v", sessions, relayAtStart, relayNow, runnerAtStart, runnerNow)
	}()
	testkit.Eventually(t, "relay and runner to be as they were", func() bool {
		relayNow, runnerNow = relayFootprint(t, w.Relay, c), runnerFootprint(t, w.Machine)
		// The relay's figure includes garbage, and the runner remembers each session until it expires.
		return relayNow.within(relayAtStart, 8<<10) && runnerNow.within(runnerAtStart, 1<<10+sessions)
	})
	testkit.Eventually(t, "no holder to be left, living or dead", func() bool {
		return harness.Run(t, exec.Command("ps", "-o", "pid=", "--ppid", strconv.Itoa(w.Machine.Pid()))).Stdout == ""
	})
}
