package runner

import (
	"context"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/link"
	"github.com/farhand/farhand/runner/internal/journal"
	"github.com/farhand/farhand/runner/internal/session"
	"github.com/farhand/farhand/runner/policy"
)

// request is an Open and where it came from.
type request struct {
	*protocol.Open
	relay *relay
	entry *entry // the session that it keeps in use, once there is one
}

func (req *request) is(op protocol.Op) bool {
	return req.Kind == protocol.KindQuery && req.Query.Op == op
}

// awaitEnd lets the relay hear of a session's end before the client does.
func (req *request) awaitEnd(ctx context.Context) {
	if req.entry != nil {
		select {
		case <-req.entry.ended:
		case <-ctx.Done():
		}
	}
}

// connect checks a request, and returns a link to whatever serves it.
func (r *runner) connect(ctx context.Context, req *request) (*link.Link, error) {
	if err := req.Check(); err != nil {
		return nil, err
	}
	switch req.Kind {
	case protocol.KindAttach, protocol.KindQuery, protocol.KindForward:
		return r.connectSession(ctx, req)
	case protocol.KindCopy:
		return r.connectCopy(req)
	}
	return nil, protocol.Errorf(protocol.CodeUnsupported, "the runner has no channels of kind %s", req.Kind)
}

func (r *runner) connectSession(ctx context.Context, req *request) (*link.Link, error) {
	p, problem := r.loadPolicy()
	started, err := r.findOrStart(ctx, req, p, problem)
	if err != nil {
		return nil, err
	}
	if !started {
		if err := r.admit(ctx, req, p, problem); err != nil {
			return nil, err
		}
	}
	req.Start = nil // the holder needs no second copy
	if req.is(protocol.OpRemove) {
		if err := r.remove(req); err != nil {
			return nil, err
		}
		return r.serveHere(acknowledge), nil
	}
	if !started && !req.is(protocol.OpDecide) {
		r.noteOpened(req)
	}
	return r.dialSession(ctx, req.entry)
}

// admit says whether the caller may reach a session that is already there. A
// policy that cannot be read refuses what is new, and lets running work go on.
func (r *runner) admit(ctx context.Context, req *request, p *policy.Policy, problem error) error {
	caller, user, owner := req.Caller, req.entry.user, req.relay.Owner
	r.mu.Lock()
	last := r.policy
	info, _ := req.entry.infoLocked()
	r.mu.Unlock()
	switch {
	case req.is(protocol.OpDecide):
		return admitDecision(ctx, req, info, p, problem) // the holder knows who may approve
	case caller.User != user && !caller.Owner && !caller.Shared:
		return errNoSession(req.Session)
	case req.Kind == protocol.KindForward && problem != nil:
		return problem
	case req.Kind == protocol.KindForward && !p.Forward:
		return protocol.Errorf(protocol.CodeForbidden, "the machine's policy does not allow forwarding ports").
			WithHint("its owner can set forward = true with: farhand-runner policy edit")
	case !caller.Write && (req.Kind == protocol.KindForward || req.is(protocol.OpRemove)):
		return session.ErrViewOnly
	case caller.Owner:
		return nil
	case last == nil:
		return problem
	}
	return last.Admit(user, owner) // a share lasts only as long as its giver's access
}

// admitDecision makes sure that what is about to be approved starts as the policy now says, or not at all.
func admitDecision(ctx context.Context, req *request, info protocol.Session, p *policy.Policy, problem error) error {
	if !req.Query.Approve || info.Approval == nil {
		return nil
	}
	if problem != nil {
		return problem
	}
	d, err := p.Decide(policy.Request{User: info.User, Owner: req.relay.Owner, Start: protocol.Start{
		Command: info.Command, Project: info.Project, Cwd: info.Cwd,
		Env: info.Approval.Env, Grants: info.Grants, ReadOnly: info.ReadOnly,
	}})
	if err != nil {
		return err
	}
	if len(d.Pending) > 0 && !slices.Contains(d.Approvers, req.Caller.User) {
		return protocol.Errorf(protocol.CodeForbidden, "the machine's policy lets only %s approve this", strings.Join(d.Approvers, " or "))
	}
	return req.entry.folder.Revise(ctx, session.Revision{Box: d.Box, Path: d.Path, Env: d.Env})
}

func errNoSession(id string) error {
	return protocol.Errorf(protocol.CodeNotFound, "the machine has no session %s", id).
		WithHint("it may have been removed or have expired; farhand ls --all lists what there is")
}

// dialSession reaches the holder or, once the folder holds the whole session, stands in for it.
func (r *runner) dialSession(ctx context.Context, e *entry) (*link.Link, error) {
	select {
	case <-e.saved:
		return r.serveHere(e.folder.Serve), nil
	default:
	}
	l, err := e.folder.Dial()
	if err == nil {
		return l, nil
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	select {
	case <-e.saved: // the holder had just died
		return r.serveHere(e.folder.Serve), nil
	case <-ctx.Done():
		return nil, protocol.Errorf(protocol.CodeUnavailable, "the session's holder does not answer: %v", err)
	}
}

// serveHere returns a link that serve answers in this process, as a holder would in its own.
func (r *runner) serveHere(serve func(*link.Link)) *link.Link {
	near, far := link.Pipe()
	r.running.Go(func() {
		defer far.Close()
		serve(far)
	})
	return near
}

// acknowledge answers a query that the runner has dealt with itself.
func acknowledge(l *link.Link) {
	if _, err := l.Recv(); err == nil {
		link.AcceptStream(l, session.Channel, &protocol.Open{}, protocol.Opened{}).Close()
	}
}

func (r *runner) remove(req *request) error {
	e := req.entry
	r.mu.Lock()
	if e.endedAt.IsZero() {
		r.mu.Unlock()
		return protocol.Errorf(protocol.CodeConflict, "session %s has not ended", e.id).WithHint("end it first with: farhand kill %s", e.id)
	}
	r.forgetLocked(e)
	r.mu.Unlock()
	r.record(req, journal.Entry{Event: journal.Removed})
	return os.RemoveAll(string(e.folder))
}
