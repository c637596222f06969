package runner

import (
	"context"
	"errors"
	"reflect"
	"runtime"
	"time"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/link"
	"github.com/farhand/farhand/runner/enrollment"
)

const (
	// spareLaneLife is how long the second lane outlasts the last channel.
	spareLaneLife = 5 * time.Minute
	// reportSize is where a Report is full. One more session still fits in the frame.
	reportSize = 128 << 10
)

// relay is the runner's membership of one relay. Lane 0 is always dialled. Lane
// 1 is dialled while there is work, so that a bulk transfer and a terminal need
// not share a socket. The runner's lock guards the fields.
type relay struct {
	enrollment.Enrollment
	runner *runner
	ctx    context.Context
	stop   context.CancelFunc

	main      *link.Link // lane 0, while it is up
	described *protocol.Machine
	connected bool  // the relay has answered on lane 0
	problem   error // why it has not
	revoked   bool

	channels  int
	stopSpare context.CancelFunc // while lane 1 is wanted
	idle      *time.Timer
}

func (r *runner) startRelay(e enrollment.Enrollment) *relay {
	rl := &relay{Enrollment: e, runner: r}
	rl.ctx, rl.stop = context.WithCancel(r.ctx)
	r.running.Go(func() { rl.keepLane(rl.ctx, 0) })
	return rl
}

func (rl *relay) serves(e enrollment.Enrollment) bool { return reflect.DeepEqual(rl.Enrollment, e) }

// keepLane dials for ever, unless the credential is revoked.
func (rl *relay) keepLane(ctx context.Context, number int) {
	path := "/v1/runner"
	if number > 0 {
		path += "?lane=1"
	}
	var backoff link.Backoff
	for {
		l, err := link.Relay{URL: rl.URL, Pin: rl.Pin, Secret: rl.Credential}.Dial(ctx, path)
		if err == nil {
			ln := &lane{relay: rl, number: number, link: l, channels: map[uint32]*channel{}}
			err = ln.run(ctx)
			// A relay that ends the link in words, as for a copy of this runner elsewhere, is not pressed.
			if _, refused := errors.AsType[*protocol.Error](err); ln.greeted && (!refused || time.Since(ln.began) > time.Minute) {
				backoff = link.Backoff{}
			}
		}
		if ctx.Err() != nil {
			return
		}
		if number == 0 {
			rl.noteFailure(err)
		}
		if protocol.HasCode(err, protocol.CodeUnauthorized) || backoff.Wait(ctx) != nil {
			return
		}
	}
}

func (rl *relay) noteConnected() {
	r := rl.runner
	r.mu.Lock()
	defer r.mu.Unlock()
	rl.connected, rl.problem = true, nil
	r.log.Info("connected", "relay", rl.URL, "machine", rl.Machine)
}

func (rl *relay) noteFailure(err error) {
	r := rl.runner
	r.mu.Lock()
	defer r.mu.Unlock()
	repeated := rl.problem != nil && rl.problem.Error() == err.Error()
	rl.main, rl.connected, rl.problem = nil, false, err
	if !protocol.HasCode(err, protocol.CodeUnauthorized) {
		if !repeated {
			r.log.Warn("not connected; trying again", "relay", rl.URL, "error", explain(err))
		}
		return
	}
	rl.revoked = true
	rl.problem = protocol.Errorf(protocol.CodeUnauthorized, "the relay at %s no longer accepts this machine: %v", rl.URL, err).
		WithHint("get a new token with: farhand token create --machine %s, and paste it into: farhand-runner enroll", rl.Machine)
	rl.stop()
	for _, other := range r.relays {
		if !other.revoked {
			r.log.Error(explain(rl.problem))
			return
		}
	}
	r.stop(rl.problem)
}

// explain gives an error's cause and fix on one line.
func explain(err error) string {
	wire := protocol.AsError(err)
	if wire.Hint == "" {
		return wire.Message
	}
	return wire.Message + "; " + wire.Hint
}

// countChannelLocked keeps lane 1 for as long as there is work, and a while after.
func (rl *relay) countChannelLocked(change int) {
	r := rl.runner
	if rl.idle != nil {
		rl.idle.Stop()
		rl.idle = nil
	}
	rl.channels += change
	switch {
	case rl.ctx.Err() != nil:
	case rl.channels == 0:
		var idle *time.Timer
		idle = time.AfterFunc(spareLaneLife, func() {
			r.mu.Lock()
			defer r.mu.Unlock()
			if rl.idle == idle {
				rl.stopSpare()
				rl.stopSpare = nil
			}
		})
		rl.idle = idle
	case rl.stopSpare == nil:
		ctx, stop := context.WithCancel(rl.ctx)
		rl.stopSpare = stop
		r.running.Go(func() { rl.keepLane(ctx, 1) })
	}
}

// describeLocked sends Machine, if the relay does not have it as it is now.
func (rl *relay) describeLocked() {
	if rl.main == nil {
		return
	}
	r := rl.runner
	machine := &protocol.Machine{OS: runtime.GOOS, Arch: runtime.GOARCH, Users: []string{rl.Owner}}
	if p := r.policy; p != nil {
		machine.Sandbox, machine.Users = string(p.Sandbox.Backend), p.UserNames(rl.Owner)
		machine.Projects, machine.Grants, machine.Standing = p.ProjectNames(), p.GrantNames(), p.StandingGrantNames()
	}
	if r.problem != nil {
		machine.Problem = r.problem.Error()
	}
	if !reflect.DeepEqual(machine, rl.described) {
		rl.described = machine
		_ = rl.main.Send(0, machine)
	}
}

// reportLocked tells the relay that opened a session of a change to it. A relay that is away gets it all on its return.
func (r *runner) reportLocked(enrollment string, report protocol.Report) {
	if rl := r.relays[enrollment]; rl != nil && rl.main != nil {
		_ = rl.main.Send(0, report)
	}
}

// introduce makes l the main lane, and tells the relay of the machine and all its sessions.
func (rl *relay) introduce(ctx context.Context, l *link.Link) {
	r := rl.runner
	r.mu.Lock()
	if l.Err() == nil {
		rl.main, rl.described = l, nil
	}
	rl.describeLocked()
	var entries []*entry
	for _, e := range r.sessions {
		if e.enrollment == rl.Name {
			entries = append(entries, e)
		}
	}
	r.mu.Unlock()

	for len(entries) > 0 && l.WaitRoom(ctx) == nil {
		entries = rl.reportSome(l, entries)
	}
	_ = l.Send(0, protocol.Report{Complete: len(entries) == 0})
}

// reportSome sends one Report, and returns the entries that did not fit. Each
// session is looked at and sent under the lock, so it never overtakes newer news.
func (rl *relay) reportSome(l *link.Link, entries []*entry) (rest []*entry) {
	r := rl.runner
	r.mu.Lock()
	defer r.mu.Unlock()
	var report protocol.Report
	for size := 0; len(entries) > 0 && len(report.Sessions) < protocol.MaxReported && size < reportSize; entries = entries[1:] {
		e := entries[0]
		if r.sessions[e.id] != e {
			continue
		}
		if info, ok := e.infoLocked(); ok {
			encoded, _ := protocol.Marshal(info)
			size += len(encoded)
			report.Sessions = append(report.Sessions, info)
		}
	}
	if len(report.Sessions) > 0 {
		_ = l.Send(0, report)
	}
	return entries
}
