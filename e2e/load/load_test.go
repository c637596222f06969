package load

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/farhand/farhand/e2e/internal/harness"
	"github.com/farhand/farhand/e2e/testkit"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/client"
)

const realMachine = "real"

// The goals, which only the full size is held to.
const (
	maxMemoryPerRunner = 60_000
	maxReturn          = 30 * time.Second
)

type size struct {
	runners  []int
	sessions int
	echoes   int
	watch    time.Duration // for which idle CPU is measured: several heartbeats
}

func TestLoad(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the relay reports its resident memory on Linux")
	}
	size := size{runners: []int{5, 20}, sessions: 4, echoes: 20}
	if testkit.Soak() {
		size.runners, size.sessions, size.echoes, size.watch = []int{1000, 10_000}, 1000, 5000, 28*time.Second
	}
	address := harness.OwnAddress(t)
	relay := harness.StartRelay(t, "--listen", address, "--url", "https://"+address, "--max-requests", "100000")
	relay.Admin.Enroll(t, realMachine, harness.Policy(fmt.Sprintf("[limits]\nsessions = %d", size.sessions+10)))
	f := newFleet(t, relay.Admin.Token)
	probe := openTerminal(t, f.admin)
	empty := measure(t, f.admin)

	fmt.Printf("%8s %10s %12s %12s %12s %10s %10s\n", "runners", "memory MB", "KB a runner", "idle CPU %", "all back s", "echo p50", "echo p99")
	for _, runners := range size.runners {
		f.grow(t, runners)
		testkit.Eventually(t, "the fleet to be online", f.online)

		// Measured after the restart, so that memory is what the rush of dials leaves.
		relay.Kill()
		killed := time.Now()
		testkit.Eventually(t, "the fleet to notice", func() bool { return f.greeted.Load() == 0 })
		relay.Start(t)
		testkit.Eventually(t, "the fleet to be back", f.online)
		back := time.Since(killed)

		before := measure(t, f.admin)
		time.Sleep(size.watch)
		after := measure(t, f.admin)
		testkit.Eventually(t, "the fleet to be online still", f.online)
		perRunner := (max(before.memory, after.memory) - empty.memory) / float64(runners)
		p50, p99 := echoes(t, []*terminal{probe}, size.echoes)
		fmt.Printf("%8d %10.0f %12.1f %12.2f %12.1f %10s %10s\n", runners, after.memory/1e6, perRunner/1e3,
			100*(after.cpu-before.cpu)/after.at.Sub(before.at).Seconds(), back.Seconds(), p50, p99)
		if testkit.Soak() && runners == slices.Max(size.runners) {
			assert.LessOrEqual(t, perRunner, float64(maxMemoryPerRunner), "bytes of relay memory for each runner")
			assert.LessOrEqual(t, back, maxReturn, "from the restart until all are back")
		}
	}

	before := measure(t, f.admin)
	terminals := make([]*terminal, size.sessions)
	var group errgroup.Group
	group.SetLimit(4)
	for i := range terminals {
		group.Go(func() (err error) {
			terminals[i], err = tryTerminal(t, f.admin)
			return err
		})
	}
	require.NoError(t, group.Wait())
	p50, p99 := echoes(t, terminals, size.echoes)
	after := measure(t, f.admin)
	live, err := f.admin.Sessions(testkit.Context(t), false)
	require.NoError(t, err)
	require.Len(t, live, size.sessions+1)
	fmt.Printf("%d live sessions beside them, each with its own client: %.1f KB of relay memory a session, echo p50 %s, p99 %s\n",
		size.sessions, (after.memory-before.memory)/float64(size.sessions)/1e3, p50, p99)
}

// usage is what the relay's own metrics say of its process.
type usage struct {
	memory, cpu float64 // resident bytes, and seconds
	at          time.Time
}

func measure(t *testing.T, admin *client.Client) usage {
	t.Helper()
	var page []byte
	testkit.Eventually(t, "the relay's metrics", func() bool { // a kept connection may be to the relay's last life
		response, err := admin.Request(testkit.Context(t), http.MethodGet, "/metrics", nil)
		if err == nil {
			defer response.Body.Close()
			page, err = io.ReadAll(response.Body)
		}
		return err == nil
	})
	value := func(name string) float64 {
		found := regexp.MustCompile(`(?m)^` + name + ` (\S+)$`).FindSubmatch(page)
		require.NotNil(t, found, name)
		number, err := strconv.ParseFloat(string(found[1]), 64)
		require.NoError(t, err)
		return number
	}
	return usage{value("process_resident_memory_bytes"), value("process_cpu_seconds_total"), time.Now()}
}

// terminal is a real session, in which cat sends back each key.
type terminal struct {
	attachment *client.Attachment
	shown      chan byte
}

func (term *terminal) Write(p []byte) (int, error) {
	for _, b := range p {
		term.shown <- b
	}
	return len(p), nil
}

func openTerminal(t *testing.T, c *client.Client) *terminal {
	term, err := tryTerminal(t, c)
	require.NoError(t, err)
	return term
}

func tryTerminal(t *testing.T, c *client.Client) (_ *terminal, err error) {
	term := &terminal{shown: make(chan byte, 64)}
	term.attachment, err = c.Attach(context.Background(), realMachine, client.Options{
		Start: &protocol.Start{
			Command:  []string{"sh", "-c", "stty raw -echo; printf +; exec cat"},
			Terminal: &protocol.Terminal{Term: "xterm", Size: protocol.Size{Cols: 80, Rows: 24}},
		},
		Write: true, Stdout: term,
	})
	if err != nil {
		return nil, err
	}
	t.Cleanup(term.attachment.Detach)
	select {
	case <-term.shown:
		return term, nil
	case <-time.After(testkit.Patience):
		return nil, errors.New("a session does not start")
	}
}

// echoes types in each terminal in turn, and times the answers.
func echoes(t *testing.T, terminals []*terminal, n int) (p50, p99 time.Duration) {
	t.Helper()
	var times []time.Duration
	for i := range 1 + n {
		term, key := terminals[i%len(terminals)], byte('a'+i%26)
		typed := time.Now()
		_, err := term.attachment.Write([]byte{key})
		require.NoError(t, err)
		require.Equal(t, key, testkit.Receive(t, term.shown))
		if i > 0 { // the first may wait for a reconnect
			times = append(times, time.Since(typed).Round(time.Microsecond))
		}
	}
	slices.Sort(times)
	return times[n/2], times[n*99/100]
}
