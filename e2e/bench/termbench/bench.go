package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"time"
)

// A bench takes one sample of each of its metrics on one target.
type bench struct {
	name    string
	metrics []metric
	run     func(config, target) ([]float64, error)
}

type metric struct{ name, unit string }

var benches = []bench{
	{"echo", []metric{{"echo p50", "us"}, {"echo p99", "us"}}, benchEcho},
	{"down", []metric{{"pipe down", "MB/s"}}, benchDown},
	{"up", []metric{{"pipe up", "MB/s"}}, benchUp},
	{"text", []metric{{"pty text", "MB/s"}}, benchText},
	{"start", []metric{{"cold start", "ms"}}, benchStart},
	{"ctrlc", []metric{{"ctrl-c to exit", "ms"}}, benchCtrlC},
	{"loaded", []metric{{"loaded echo p50", "us"}, {"loaded echo p99", "us"}, {"loaded bulk", "MB/s"}}, benchLoaded},
	{"far-down", []metric{{"far pipe down", "MB/s"}}, far(benchDown)},
	{"far-up", []metric{{"far pipe up", "MB/s"}}, far(benchUp)},
	{"idle", []metric{{"idle memory", "KiB/session"}, {"idle CPU", "us/s/session"}}, benchIdle},
}

// far runs a bench on the target's far link, with a quarter of the bytes.
func far(run func(config, target) ([]float64, error)) func(config, target) ([]float64, error) {
	return func(cfg config, t target) ([]float64, error) {
		cfg.pipeBytes, t.pipe = cfg.pipeBytes/4, t.far
		return run(cfg, t)
	}
}

func mbPerSecond(n int64, d time.Duration) float64 { return float64(n) / 1e6 / d.Seconds() }

// benchEcho times keystrokes from the user's terminal to a remote program and
// back.
func benchEcho(cfg config, t target) ([]float64, error) {
	s, err := openPTY(cfg, t, "echo", 0)
	if err != nil {
		return nil, err
	}
	values, err := typeKeys(cfg, s)
	if err != nil {
		return nil, s.abort(err)
	}
	return values, s.quit()
}

// typeKeys returns the median and 99th percentile round trip in microseconds.
func typeKeys(cfg config, s *session) ([]float64, error) {
	const warmup = 5
	if err := s.send(goKey); err != nil {
		return nil, err
	}
	var rtts []float64
	reply := make([]byte, 1)
	deadline := time.Now().Add(cfg.keyBudget)
	for i := 0; i < warmup+cfg.keys && (len(rtts) == 0 || time.Now().Before(deadline)); i++ {
		time.Sleep(cfg.keyGap)
		letter := byte(i % 26)
		start := time.Now()
		if err := s.send('a' + letter); err != nil {
			return nil, err
		}
		if _, err := io.ReadFull(s.out, reply); err != nil {
			return nil, err
		}
		rtt := time.Since(start)
		if reply[0] != 'A'+letter {
			return nil, fmt.Errorf("key %q was answered with %q", 'a'+letter, reply[0])
		}
		if i >= warmup {
			rtts = append(rtts, rtt.Seconds()*1e6)
		}
	}
	return []float64{quantile(rtts, 0.5), quantile(rtts, 0.99)}, nil
}

// receive starts the far end's output, and times and verifies it.
func receive(s *session, want digest) ([]float64, error) {
	start := time.Now()
	if err := s.send(goKey); err != nil {
		return nil, err
	}
	got, err := digestOf(s.out, want.n)
	elapsed := time.Since(start)
	if err != nil {
		return nil, err
	}
	if got != want {
		return nil, fmt.Errorf("data corrupted: got %v, want %v", got, want)
	}
	return []float64{mbPerSecond(want.n, elapsed)}, nil
}

// benchDown streams incompressible data from the remote command's stdout.
func benchDown(cfg config, t target) ([]float64, error) {
	var want digest
	_ = repeat(&want, randomBlock(), cfg.pipeBytes)
	s, err := openPipe(cfg, t, "source", cfg.pipeBytes)
	if err != nil {
		return nil, err
	}
	values, err := receive(s, want)
	if err != nil {
		return nil, s.abort(err)
	}
	s.in.Close()
	return values, s.finish()
}

// benchUp streams incompressible data to the remote command's stdin. The clock
// stops when the far end's checksum comes back.
func benchUp(cfg config, t target) ([]float64, error) {
	block := randomBlock()
	var want digest
	_ = repeat(&want, block, cfg.pipeBytes)
	s, err := openPipe(cfg, t, "sink", cfg.pipeBytes)
	if err != nil {
		return nil, err
	}
	start := time.Now()
	if err := s.send(goKey); err != nil {
		return nil, s.abort(err)
	}
	if err := repeat(s.in, block, cfg.pipeBytes); err != nil {
		return nil, s.abort(err)
	}
	s.in.Close()
	got, err := bufio.NewReader(s.out).ReadString('\n')
	elapsed := time.Since(start)
	if err != nil {
		return nil, s.abort(err)
	}
	if got = strings.TrimSpace(got); got != want.String() {
		return nil, s.abort(fmt.Errorf("data corrupted: got %v, want %v", got, want))
	}
	return []float64{mbPerSecond(want.n, elapsed)}, s.finish()
}

// crlf translates newlines as a terminal's ONLCR flag does.
type crlf struct{ w io.Writer }

func (c crlf) Write(p []byte) (int, error) {
	_, err := c.w.Write(bytes.ReplaceAll(p, []byte("\n"), []byte("\r\n")))
	return len(p), err
}

// benchText streams lines of text through the pty, as cat of a log would. It
// needs every byte, so it fails on clients that send screens and not streams.
func benchText(cfg config, t target) ([]float64, error) {
	var want digest
	_ = repeat(crlf{&want}, textBlock(), cfg.ptyBytes)
	s, err := openPTY(cfg, t, "text", cfg.ptyBytes)
	if err != nil {
		return nil, err
	}
	values, err := receive(s, want)
	if err != nil {
		return nil, s.abort(err)
	}
	return values, s.quit()
}

// benchStart times a whole client run of "true".
func benchStart(cfg config, t target) ([]float64, error) {
	var times []float64
	for range cfg.starts {
		start := time.Now()
		s, err := startPipe(cfg, t, "true")
		if err != nil {
			return nil, err
		}
		s.in.Close()
		if err := s.finish(); err != nil {
			return nil, err
		}
		times = append(times, time.Since(start).Seconds()*1e3)
	}
	return []float64{quantile(times, 0.5)}, nil
}

// benchCtrlC floods a slow terminal, presses Ctrl-C, and times how long it is
// until the client has exited and the terminal has shown the last byte. That is
// in effect the size of every buffer on the path divided by the terminal's rate.
func benchCtrlC(cfg config, t target) ([]float64, error) {
	const ctrlC = 3
	s, err := openPTY(cfg, t, "flood", 0)
	if err != nil {
		return nil, err
	}
	if err := s.send(goKey); err != nil {
		return nil, s.abort(err)
	}
	var pressed time.Time
	buf := make([]byte, 1024)
	start := time.Now()
	for due := start; ; {
		n, err := s.out.Read(buf)
		if err != nil {
			break
		}
		// Pace by a running deadline, so that oversleeping is made up for, but
		// let a stall earn only a little credit.
		if floor := time.Now().Add(-10 * time.Millisecond); due.Before(floor) {
			due = floor
		}
		due = due.Add(time.Duration(n) * time.Second / time.Duration(cfg.termRate))
		time.Sleep(time.Until(due))
		if pressed.IsZero() && time.Since(start) >= cfg.flood {
			pressed = time.Now()
			if err := s.send(ctrlC); err != nil {
				return nil, s.abort(err)
			}
		}
	}
	if pressed.IsZero() {
		return nil, s.abort(errors.New("the flood ended before Ctrl-C"))
	}
	_ = s.reap() // clients differ in how they report a signal, so any status will do
	return []float64{time.Since(pressed).Seconds() * 1e3}, s.explain(nil)
}

// benchLoaded is benchEcho while a second session downloads at full speed. It
// reports the download's rate too, since starving it would flatter the echo.
func benchLoaded(cfg config, t target) ([]float64, error) {
	s, err := openPTY(cfg, t, "echo", 0)
	if err != nil {
		return nil, err
	}
	bulk, err := openPipe(cfg, t, "source", math.MaxInt64)
	if err != nil {
		return nil, s.abort(err)
	}
	if err := bulk.send(goKey); err != nil {
		return nil, s.abort(bulk.abort(err))
	}
	start := time.Now()
	received := make(chan int64, 1)
	go func() {
		d, _ := digestOf(bulk.out, math.MaxInt64) // until the client is killed
		received <- d.n
	}()

	values, err := typeKeys(cfg, s)
	elapsed := time.Since(start)
	if err == nil && len(received) > 0 {
		err = errors.New("the bulk transfer ended early")
	}
	if err = bulk.abort(err); err != nil {
		return nil, s.abort(err)
	}
	return append(values, mbPerSecond(<-received, elapsed)), s.quit()
}
