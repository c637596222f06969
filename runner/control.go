package runner

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/unixsocket"
	"github.com/farhand/farhand/runner/enrollment"
)

// What Run and Stop return when the runner is not as they need it.
var (
	ErrRunning = protocol.Errorf(protocol.CodeConflict, "a runner is already running here").
			WithHint("see it with farhand-runner status, or end it with farhand-runner stop")
	ErrNotRunning = protocol.Errorf(protocol.CodeNotFound, "no runner is running here").
			WithHint("start it with farhand-runner start, or for good with farhand-runner service install")
)

// controlTimeout bounds one exchange on the control socket.
const controlTimeout = time.Minute

// The control socket takes one of these as a JSON string, and answers with a Report.
const (
	commandStatus = "status"
	commandReload = "reload"
	commandStop   = "stop"
)

// Report is the state of this machine's runner and sessions.
type Report struct {
	PID      int                `json:"pid"` // 0 if no runner is running
	Version  string             `json:"version"`
	Links    []Link             `json:"links"`
	Sessions []protocol.Session `json:"-"` // oldest first
	// Goroutines and HeapBytes help to find a leak.
	Goroutines int    `json:"goroutines"`
	HeapBytes  uint64 `json:"heap_bytes"`
}

// Link is the state of the connection to one relay.
type Link struct {
	URL       string `json:"url"`
	Machine   string `json:"machine"`
	Connected bool   `json:"connected"`
	Problem   string `json:"problem,omitempty"`
}

func controlPath(dirs enrollment.Dirs) string { return filepath.Join(dirs.State, "runner.socket") }

// lockRunner makes this process the only runner of dirs. A record lock, unlike
// flock, is not shared with a child that is about to become a holder.
func lockRunner(dirs enrollment.Dirs) (*os.File, error) {
	f, err := os.OpenFile(filepath.Join(dirs.State, "runner.lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err = syscall.FcntlFlock(f.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_WRLCK}); err == nil {
		return f, nil
	}
	f.Close()
	if errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.EACCES) {
		return nil, ErrRunning
	}
	return nil, fmt.Errorf("lock %s: %w", f.Name(), err)
}

func (r *runner) listenForControl() error {
	listener, err := unixsocket.Listen(controlPath(r.dirs))
	if err != nil {
		return err
	}
	context.AfterFunc(r.ctx, func() { listener.Close() })
	r.running.Go(func() {
		for r.ctx.Err() == nil {
			if conn, err := listener.Accept(); err == nil {
				r.running.Go(func() { r.serveControl(conn) })
			} else if !errors.Is(err, net.ErrClosed) {
				time.Sleep(100 * time.Millisecond) // out of descriptors, for now
			}
		}
	})
	return nil
}

func (r *runner) serveControl(conn net.Conn) {
	_ = conn.SetDeadline(time.Now().Add(controlTimeout))
	var command string
	_ = json.NewDecoder(io.LimitReader(conn, 1<<10)).Decode(&command)
	if command == commandReload {
		r.reload()
	}
	_ = json.NewEncoder(conn).Encode(r.status())
	if command != commandStop {
		conn.Close()
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stoppers = append(r.stoppers, conn)
	r.stop(errStopped)
}

func (r *runner) status() Report {
	report := Report{PID: os.Getpid(), Version: protocol.Version(), Goroutines: runtime.NumGoroutine()}
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	report.HeapBytes = memory.HeapAlloc

	r.mu.Lock()
	defer r.mu.Unlock()
	for _, rl := range r.relays {
		l := Link{URL: rl.URL, Machine: rl.Machine, Connected: rl.connected}
		if rl.problem != nil {
			l.Problem = explain(rl.problem)
		}
		report.Links = append(report.Links, l)
	}
	slices.SortFunc(report.Links, func(a, b Link) int { return cmp.Compare(a.URL, b.URL) })
	return report
}

// ask gives the runner a command, and waits until it has hung up.
func ask(ctx context.Context, dirs enrollment.Dirs, command string) (*Report, error) {
	conn, err := unixsocket.Dial(controlPath(dirs))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) {
		return nil, ErrNotRunning
	}
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	_ = conn.SetDeadline(time.Now().Add(controlTimeout))
	var answer []byte
	if err = json.NewEncoder(conn).Encode(command); err == nil {
		answer, err = io.ReadAll(conn)
	}
	switch {
	case errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE), err == nil && len(answer) == 0:
		return nil, ErrNotRunning // it was on its way out
	case err != nil:
		return nil, fmt.Errorf("the runner does not answer: %w", err)
	}
	report := new(Report)
	return report, json.Unmarshal(answer, report)
}

// Status reports on the runner, and lists the sessions whether or not it runs.
func Status(ctx context.Context, dirs enrollment.Dirs) (*Report, error) {
	report, err := ask(ctx, dirs, commandStatus)
	if errors.Is(err, ErrNotRunning) {
		report, err = &Report{}, nil
		enrolled, _ := enrollment.List(dirs)
		for _, e := range enrolled {
			report.Links = append(report.Links, Link{URL: e.URL, Machine: e.Machine})
		}
	}
	if err != nil {
		return nil, err
	}
	all, _ := folders(dirs) // there are none before the first start
	for _, folder := range all {
		held := folder.Held() // first, since a holder saves its end before it lets go
		if rec, err := folder.Load(); err == nil {
			if !held && !rec.Session.State.Ended() {
				rec.Session.State = protocol.Lost
			}
			report.Sessions = append(report.Sessions, rec.Session)
		}
	}
	slices.SortFunc(report.Sessions, func(a, b protocol.Session) int { return cmp.Compare(a.StartedAt, b.StartedAt) })
	return report, nil
}

// Reload has the runner read its enrollments and policy again, if one is running.
func Reload(ctx context.Context, dirs enrollment.Dirs) error {
	if _, err := ask(ctx, dirs, commandReload); !errors.Is(err, ErrNotRunning) {
		return err
	}
	return nil
}

// Stop ends the runner and waits for that. Sessions go on, unless all is set:
// then they end whether or not a runner is running.
func Stop(ctx context.Context, dirs enrollment.Dirs, all bool) error {
	if !all {
		_, err := ask(ctx, dirs, commandStop)
		return err
	}
	// While the runner is up, clients and relays hear how the sessions end.
	_ = killAll(ctx, dirs)
	if _, err := ask(ctx, dirs, commandStop); err != nil && !errors.Is(err, ErrNotRunning) {
		return err
	}
	return killAll(ctx, dirs) // any that started meanwhile
}

func killAll(ctx context.Context, dirs enrollment.Dirs) error {
	ctx, cancel := context.WithTimeout(ctx, controlTimeout)
	defer cancel()
	all, _ := folders(dirs)
	failures := make([]error, len(all))
	var kills sync.WaitGroup
	for i, folder := range all {
		if folder.Held() {
			kills.Go(func() {
				if err := folder.Kill(ctx); err != nil {
					failures[i] = fmt.Errorf("end session %s: %w", filepath.Base(string(folder)), err)
				}
			})
		}
	}
	kills.Wait()
	return errors.Join(failures...)
}
