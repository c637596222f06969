package e2e

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"hash"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/e2e/internal/faultproxy"
	"github.com/farhand/farhand/e2e/internal/harness"
	"github.com/farhand/farhand/e2e/testkit"
	"github.com/farhand/farhand/protocol"
)

// tally is a count and checksum of bytes.
type tally struct {
	sum   hash.Hash
	count atomic.Int64
}

func (t *tally) Write(p []byte) (int, error) {
	defer t.count.Add(int64(len(p)))
	return t.sum.Write(p)
}

// roundTrip is a farhand run that is sent random bytes and gives them back, until it is stopped.
type roundTrip struct {
	*harness.Process
	sent, received tally
	stop           chan struct{}
	fed            chan struct{}
	input          *os.File
}

// startRoundTrip runs script, which must print one byte and then echo its input.
func startRoundTrip(t *testing.T, user *harness.User, seed uint64, mode, script string, pieceSize int) *roundTrip {
	r := &roundTrip{stop: make(chan struct{}), fed: make(chan struct{})}
	r.sent.sum, r.received.sum = sha256.New(), sha256.New()
	stdin, input, err := os.Pipe()
	require.NoError(t, err)
	defer stdin.Close()
	cmd := user.Farhand(t, "run", mode, "m", "--name", "trip"+mode, "--", "sh", "-c", script)
	cmd.Stdin, cmd.Stdout, r.input = stdin, &r.received, input
	r.Process = harness.Start(t, cmd)
	_, _ = r.sent.Write([]byte("!"))
	r.awaitEcho(t)
	go func() {
		defer close(r.fed)
		random, piece := rand.NewChaCha8([32]byte{byte(seed), mode[1]}), make([]byte, pieceSize)
		for {
			select {
			case <-r.stop:
				return
			case <-t.Context().Done():
				return
			case <-time.After(20 * time.Millisecond):
			}
			some := piece[:1+random.Uint64()%uint64(len(piece))]
			_, _ = random.Read(some)
			if mode == "-t" { // the holder would answer what happens to be a query
				some = bytes.ReplaceAll(some, []byte("\x1b"), nil)
			}
			if _, err := io.MultiWriter(&r.sent, input).Write(some); err != nil {
				return
			}
		}
	}()
	return r
}

// awaitEcho waits until all that has been sent so far has come back.
func (r *roundTrip) awaitEcho(t *testing.T) {
	t.Helper()
	sent := r.sent.count.Load()
	testkit.Eventually(t, "the stream to flow", func() bool {
		require.False(t, r.Ended(), "the client gave up: %s", r.Stderr.String())
		return r.received.count.Load() >= sent
	})
}

// finish has end stop the command, and compares the two directions.
func (r *roundTrip) finish(t *testing.T, end func()) {
	t.Helper()
	close(r.stop)
	testkit.Receive(t, r.fed)
	r.awaitEcho(t)
	end()
	r.Wait(t)
	require.Equal(t, r.sent.count.Load(), r.received.count.Load())
	require.Equal(t, r.sent.sum.Sum(nil), r.received.sum.Sum(nil))
}

// startOverAndOver runs short commands until stop is closed, and returns how often each must have run.
func startOverAndOver(t *testing.T, user *harness.User, worker int, stop <-chan struct{}) map[string]int {
	runs := map[string]int{}
	for i := 0; ; i++ {
		select {
		case <-stop:
			return runs
		case <-t.Context().Done():
			return runs
		case <-time.After(250 * time.Millisecond):
		}
		name := fmt.Sprintf("%d-%d", worker, i)
		cmd := user.Farhand(t, "run", "m", "--", "sh", "-c", `echo $0 >> starts; cat; exit 3`, name)
		var stdout, stderr bytes.Buffer
		cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(name), &stdout, &stderr
		_ = cmd.Run()
		if cmd.ProcessState.ExitCode() == protocol.StatusFailed && stdout.Len() == 0 {
			continue // it found the relay or the machine down, and so must not have run
		}
		runs[name] = 1
		assert.Equal(t, []any{3, name}, []any{cmd.ProcessState.ExitCode(), stdout.String()}, stderr.String())
	}
}

// FARHAND_SEED picks another order of faults.
func TestFaultsLoseNothingDoubleNothingAndStartNothingTwice(t *testing.T) {
	t.Parallel()
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("FARHAND_SEED"), "1"), 10, 64)
	require.NoError(t, err)
	random := rand.New(rand.NewPCG(seed, 0))
	pause := func() { time.Sleep(time.Duration(random.IntN(300)) * time.Millisecond) }

	relay := harness.StartRelay(t)
	user, near := behindProxy(t, relay)
	far := faultproxy.New(t, relay.Address)
	m := relay.Admin.Enroll(t, "m", harness.Via(proxiedURL(relay, far)))
	terminal := startRoundTrip(t, user, seed, "-t", "stty raw -echo; printf !; exec cat", 2<<10)
	// The log is smaller than the window, so on pipes only back-pressure keeps output from being lost.
	m.SetPolicy(t, "log", "[limits]\nlog = \"64KiB\"")
	pipes := startRoundTrip(t, user, seed, "-T", "printf !; exec cat", 64<<10)

	stop := make(chan struct{})
	var starters sync.WaitGroup
	runs := make([]map[string]int, 2)
	for worker := range runs {
		starters.Go(func() { runs[worker] = startOverAndOver(t, user, worker, stop) })
	}
	t.Cleanup(starters.Wait)

	faults := []func(){
		func() { relay.Kill(); pause(); relay.Start(t) },
		func() { m.Kill(); pause(); m.Start(t) },
	}
	for _, network := range []*faultproxy.Proxy{near, far} {
		faults = append(faults,
			network.Cut,
			func() { network.Stall(true); pause(); network.Stall(false) },
			func() { network.Stall(true); pause(); network.Cut(); network.Stall(false) },
			func() { network.BlackHole(); pause(); network.HalfCut() },
		)
	}
	total := 2 * len(faults)
	if testkit.Soak() {
		total = 1000
	}
	began := time.Now()
	for done := 0; done < total; {
		for _, i := range random.Perm(len(faults)) {
			if done++; done%250 == 0 { // left to the heartbeat, which takes half a minute
				near.BlackHole()
				far.BlackHole()
			} else {
				faults[i]()
			}
			pause()
			if random.IntN(3) > 0 { // otherwise the next fault meets the recovery from this one
				terminal.awaitEcho(t)
				pipes.awaitEcho(t)
			}
		}
	}

	close(stop)
	starters.Wait()
	pipes.finish(t, func() { pipes.input.Close() })
	terminal.finish(t, func() { user.Must(t, "kill", "trip-t") })
	starts, _ := os.ReadFile(filepath.Join(m.Project, "starts"))
	want, got := map[string]int{}, map[string]int{}
	for _, some := range runs {
		maps.Copy(want, some)
	}
	for _, name := range strings.Fields(string(starts)) {
		got[name]++
	}
	require.Equal(t, want, got)
	t.Logf("seed %d: %d faults in %v; %d bytes each way on pipes and %d on a pty; %d commands, each started once",
		seed, total, time.Since(began).Round(time.Second), pipes.sent.count.Load(), terminal.sent.count.Load(), len(got))
}
