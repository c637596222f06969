// Package runner is the remote control for one machine. It dials out to its
// relays, checks each request against the policy, and joins channels to the
// holders of sessions. It keeps nothing that it cannot find again on disk, so
// stopping or upgrading it ends no session.
package runner

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/link"
	"github.com/farhand/farhand/runner/enrollment"
	"github.com/farhand/farhand/runner/internal/files"
	"github.com/farhand/farhand/runner/internal/journal"
	"github.com/farhand/farhand/runner/internal/session"
	"github.com/farhand/farhand/runner/policy"
)

// upkeepPeriod is how soon the runner notices a policy edited by hand, or a session that has expired.
const upkeepPeriod = 5 * time.Second

// Config is what a runner needs.
type Config struct {
	Dirs   enrollment.Dirs
	Host   *policy.Host // nil means policy.ThisHost
	Logger *slog.Logger
}

type runner struct {
	dirs    enrollment.Dirs
	host    policy.Host
	log     *slog.Logger
	journal journal.File
	copies  atomic.Int32 // under way
	typing  *link.Typing

	ctx     context.Context
	stop    context.CancelCauseFunc
	running sync.WaitGroup // every goroutine that Run starts
	prune   chan struct{}

	reloadMu sync.Mutex // puts readings of the policy and the enrollments in order

	mu       sync.Mutex
	relays   map[string]*relay   // by enrollment name
	sessions map[string]*entry   // by id
	live     map[*entry]struct{} // those that have not ended
	policy   *policy.Policy      // the last one that could be read
	problem  error               // why the present one cannot
	notes    noteBudget
	stoppers []net.Conn // wait to hear that another runner can start
}

// RunIfHelper does a helper's work and exits, if the runner started this process
// as one. A program that calls Run must call it first thing in main.
func RunIfHelper() {
	session.RunIfHolder()
	files.Init()
}

// JournalPath is the file in which the machine records what it ran and refused, as JSON lines.
func JournalPath(dirs enrollment.Dirs) string { return filepath.Join(dirs.State, "journal.jsonl") }

func sessionsDir(dirs enrollment.Dirs) string { return filepath.Join(dirs.State, "sessions") }

// Run serves until ctx ends or Stop is called, and then returns nil. It fails
// if no relay is left that knows this machine. The program must have called
// RunIfHelper.
func Run(ctx context.Context, config Config) error {
	if config.Host == nil {
		host, err := policy.ThisHost()
		if err != nil {
			return err
		}
		config.Host = &host
	}
	r := &runner{
		dirs: config.Dirs, host: *config.Host, log: cmp.Or(config.Logger, slog.Default()),
		journal: journal.File(JournalPath(config.Dirs)), prune: make(chan struct{}, 1), typing: link.NewTyping(),
		relays: map[string]*relay{}, sessions: map[string]*entry{}, live: map[*entry]struct{}{},
	}
	if err := os.MkdirAll(sessionsDir(r.dirs), 0o700); err != nil {
		return err
	}
	lock, err := lockRunner(r.dirs)
	if err != nil {
		return err
	}
	defer func() {
		lock.Close()
		for _, conn := range r.stoppers {
			conn.Close()
		}
	}()

	r.ctx, r.stop = context.WithCancelCause(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, func() { r.stop(errStopped) })()
	if err := r.begin(); err != nil {
		r.stop(err)
	}
	r.upkeep()
	r.running.Wait()
	if cause := context.Cause(r.ctx); cause != errStopped { //nolint:errorlint // it is never wrapped
		return cause
	}
	return nil
}

var errStopped = protocol.Errorf(protocol.CodeOffline, "the runner has stopped")

func (r *runner) begin() error {
	if enrolled, err := enrollment.List(r.dirs); len(enrolled) == 0 {
		return cmp.Or[error](err, protocol.Errorf(protocol.CodeInvalid, "this machine is not enrolled with any relay").
			WithHint("get a token with: farhand token create --machine NAME, and paste it into: farhand-runner enroll"))
	}
	if err := r.findSessions(); err != nil {
		return err
	}
	if err := r.listenForControl(); err != nil {
		return err
	}
	r.reload()
	return nil
}

func (r *runner) upkeep() {
	ticker := time.NewTicker(upkeepPeriod)
	defer ticker.Stop()
	for {
		select {
		case <-r.ctx.Done():
			return
		case <-r.prune:
		case <-ticker.C:
			_, _ = r.loadPolicy() // a problem is logged and told to the relays
			if err := r.journal.Rotate(); err != nil {
				r.log.Warn("cannot rotate the journal", "error", err)
			}
		}
		r.enforceLimits()
	}
}

// loadPolicy reads the policy afresh, and tells the relays if what they know of it has changed.
func (r *runner) loadPolicy() (*policy.Policy, error) {
	r.reloadMu.Lock()
	defer r.reloadMu.Unlock()
	p, err := policy.Load(r.host)
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil {
		r.policy = p
	} else if r.problem == nil || r.problem.Error() != err.Error() {
		r.log.Warn("the policy refuses every new session", "error", err)
	}
	r.problem = err
	for _, relay := range r.relays {
		relay.describeLocked()
	}
	return p, err
}

// reload brings the links into line with the enrollments.
func (r *runner) reload() {
	_, _ = r.loadPolicy()
	r.reloadMu.Lock()
	defer r.reloadMu.Unlock()
	enrolled, err := enrollment.List(r.dirs)
	if err != nil {
		r.log.Warn("cannot read an enrollment", "error", err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	former := r.relays
	r.relays = map[string]*relay{}
	for _, e := range enrolled {
		if old := former[e.Name]; old != nil && old.serves(e) {
			r.relays[e.Name] = old
			delete(former, e.Name)
		} else {
			r.relays[e.Name] = r.startRelay(e)
		}
	}
	for _, old := range former {
		old.stop()
	}
}
