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
	runners  []int // the first is 0, which shows what the sessions cost
	sessions int
	echoes   int
	watch    time.Duration // for which idle CPU is measured: several heartbeats
}

func TestLoad(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the relay reports its resident memory on Linux")
	}
	size := size{runners: []int{0, 20}, sessions: 4, echoes: 20}
	if testkit.Soak() {
		size.runners, size.sessions, size.echoes, size.watch = []int{0, 1000, 10_000}, 1000, 5000, 28*time.Second
	}
	address := harness.OwnAddress(t)
	relay := harness.StartRelay(t, "--listen", address, "--url", "https://"+address, "--max-requests", "100000")
	relay.Admin.Enroll(t, realMachine, harness.Policy(fmt.Sprintf("[limits]\nsessions = %d", size.sessions+10)))
	f := newFleet(t, relay.Admin.Token)
	empty := measure(t, f.admin)
	terminals := openTerminals(t, f.admin, size.sessions)

	fmt.Printf("With %d live sessions, each with its own client:\n\n", size.sessions)
	fmt.Println("| runners | memory | for each | idle CPU | all back after a kill | CPU for that | echo, median | echo, p99 |\n|---|---|---|---|---|---|---|---|")
	var sessionsAlone float64
	for _, runners := range size.runners {
		f.grow(t, runners)
		testkit.Eventually(t, "the fleet to be online", f.online)

		// Measured after the restart, so that memory is what the rush of dials leaves.
		relay.Kill()
		killed := time.Now()
		testkit.Eventually(t, "the fleet to notice", func() bool { return f.greeted.Load() == 0 })
		relay.Start(t)
		testkit.Eventually(t, "the fleet to be back", f.online)
		echoes(t, terminals, len(terminals)) // each waits for its client to be back
		back := time.Since(killed)

		before := measure(t, f.admin)
		time.Sleep(size.watch)
		after := measure(t, f.admin)
		p50, p99 := echoes(t, terminals, size.echoes)

		memory := max(before.memory, after.memory)
		each, unit := (memory-sessionsAlone)/float64(runners), "runner"
		if runners == 0 {
			sessionsAlone, each, unit = memory, (memory-empty.memory)/float64(size.sessions), "session"
		}
		fmt.Printf("| %d | %.0f MB | %.0f KB a %s | %.1f%% | %.1f s | %.1f s | %.2f ms | %.2f ms |\n", runners, memory/1e6, each/1e3, unit,
			100*(after.cpu-before.cpu)/after.at.Sub(before.at).Seconds(), back.Seconds(), before.cpu, p50.Seconds()*1e3, p99.Seconds()*1e3)
		if testkit.Soak() && runners == slices.Max(size.runners) {
			assert.LessOrEqual(t, each, float64(maxMemoryPerRunner), "bytes of relay memory for each runner")
			assert.LessOrEqual(t, back, maxReturn, "from the kill until all are back")
		}
	}
	live, err := f.admin.Sessions(testkit.Context(t), false)
	require.NoError(t, err)
	require.Len(t, live, size.sessions)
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

func openTerminals(t *testing.T, c *client.Client, n int) []*terminal {
	terminals := make([]*terminal, n)
	var group errgroup.Group
	group.SetLimit(4)
	for i := range terminals {
		group.Go(func() (err error) {
			terminals[i], err = openTerminal(t, c)
			return err
		})
	}
	require.NoError(t, group.Wait())
	return terminals
}

func openTerminal(t *testing.T, c *client.Client) (_ *terminal, err error) {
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
	for i := range n {
		term, key := terminals[i%len(terminals)], byte('a'+i%26)
		typed := time.Now()
		_, err := term.attachment.Write([]byte{key})
		require.NoError(t, err)
		require.Equal(t, key, testkit.Receive(t, term.shown))
		times = append(times, time.Since(typed))
	}
	slices.Sort(times)
	return times[n/2], times[n*99/100]
}
