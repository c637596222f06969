package runner

import (
	"context"
	"path/filepath"
	"time"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/runner/internal/journal"
	"github.com/farhand/farhand/runner/internal/session"
	"github.com/farhand/farhand/runner/policy"
)

// approvalLife is how long a session waits for its grants to be approved.
const approvalLife = time.Hour

// findOrStart sets req.entry to the session that req names, starting it if req says how and it is not there.
func (r *runner) findOrStart(ctx context.Context, req *request, p *policy.Policy, problem error) (started bool, _ error) {
	for {
		r.mu.Lock()
		e := r.sessions[req.Session]
		if started = e == nil && req.Start != nil && req.Kind != protocol.KindForward; started {
			e = r.addLocked(req.Session, req.relay.Name, req.Caller.User)
		}
		if e == nil {
			r.mu.Unlock()
			return false, errNoSession(req.Session)
		}
		e.users++
		req.entry = e
		r.mu.Unlock()

		if started {
			if err := r.start(req, p, problem); err != nil {
				r.abandon(e)
				return false, err
			}
		}
		select {
		case <-e.known:
		case <-ctx.Done():
			return false, context.Cause(ctx)
		}
		switch {
		case e.abandoned && started:
			return false, protocol.Errorf(protocol.CodeInternal, "the session's holder died before it could start the command").
				WithHint("on the machine, run: farhand-runner doctor")
		case e.abandoned: // another request tried this id, and nothing ran
		case req.Start != nil && (e.enrollment != req.relay.Name || e.user != req.Caller.User):
			return false, protocol.Errorf(protocol.CodeConflict, "the session id %s is taken", req.Session)
		case e.enrollment != req.relay.Name:
			return false, errNoSession(req.Session)
		default:
			return started, nil
		}
	}
}

// start asks the policy, and spawns the holder.
func (r *runner) start(req *request, p *policy.Policy, problem error) error {
	if problem != nil {
		return problem
	}
	if !req.Caller.Write {
		return session.ErrViewOnly
	}
	e := req.entry
	decision, err := p.Decide(policy.Request{User: req.Caller.User, Owner: req.relay.Owner, Start: *req.Start})
	if err != nil {
		return err
	}
	if err := r.claimPlace(e, req.Start.Name, p.Limits); err != nil {
		return err
	}
	launch := r.launchFor(req, decision, p.Limits)
	entry := journal.Entry{
		Event: journal.Started, Command: decision.Argv, Project: decision.Project, Cwd: decision.Cwd, Grants: decision.Grants,
	}
	if launch.Record.Session.State == protocol.Waiting {
		entry.Event = journal.Waiting
	}
	if err := r.journal.Append(req.stamp(entry)); err != nil {
		return session.Unwritable(err)
	}
	watch, err := e.folder.Spawn(launch)
	if err != nil {
		return session.Unwritable(err)
	}
	r.running.Go(func() { r.follow(e, watch) })
	return nil
}

// claimPlace counts e against the limit, and reserves its name.
func (r *runner) claimPlace(e *entry, name string, limits policy.Limits) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.live) >= limits.Sessions {
		return protocol.Errorf(protocol.CodeLimit, "the machine has reached its limit of %d sessions", limits.Sessions).
			WithHint("end one with farhand kill, or have its owner raise limits.sessions")
	}
	for other := range r.live {
		if name != "" && other.name == name && other.user == e.user && other.enrollment == e.enrollment {
			return protocol.Errorf(protocol.CodeConflict, "a session called %s is already running", name).
				WithHint("join it with: farhand attach %s", name)
		}
	}
	e.name = name
	r.live[e] = struct{}{}
	return nil
}

func (r *runner) launchFor(req *request, d *policy.Decision, limits policy.Limits) session.Launch {
	start := req.Start
	info := protocol.Session{
		ID: req.Session, Name: start.Name, User: req.Caller.User, Command: d.Argv, Project: d.Project, Cwd: filepath.ToSlash(d.Cwd),
		Mode: protocol.ModePipes, Grants: start.Grants, ReadOnly: start.ReadOnly, Labels: start.Labels,
		State: protocol.Running, StartedAt: time.Now().UnixMilli(),
	}
	if start.Terminal != nil {
		info.Mode, info.Size = protocol.ModePTY, &start.Terminal.Size
	}
	if len(d.Pending) > 0 {
		info.State = protocol.Waiting
		info.Approval = &protocol.Approval{
			Grants: d.Pending, Approvers: d.Approvers, Env: start.Env, ExpiresAt: time.Now().Add(approvalLife).UnixMilli(),
		}
	}
	launch := session.Launch{
		Record: session.Record{Session: info, Enrollment: req.relay.Name},
		Box:    d.Box, Path: d.Path, Argv: d.Argv, Env: d.Env,
		NoInput: start.NoInput, Timeout: time.Duration(start.Timeout) * time.Millisecond, KillOnDisconnect: start.KillOnDisconnect,
		LogLimit: min(limits.Log, limits.Disk), Reconnect: limits.Reconnect, Journal: r.journal,
	}
	launch.Light = start.Terminal != nil && start.Terminal.Light
	if req.Kind == protocol.KindAttach && req.Attach.Foreground {
		launch.Foreground = req.Attach.Writer
	}
	return launch
}
