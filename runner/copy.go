package runner

import (
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/link"
	"github.com/farhand/farhand/protocol/text"
	"github.com/farhand/farhand/runner/internal/files"
	"github.com/farhand/farhand/runner/internal/journal"
	"github.com/farhand/farhand/runner/internal/session"
	"github.com/farhand/farhand/runner/policy"
)

// maxCopies bounds the boxes that copies hold at once.
const maxCopies = 32

// connectCopy checks a copy against the policy, and serves it.
func (r *runner) connectCopy(req *request) (*link.Link, error) {
	p, err := r.loadPolicy()
	if err != nil {
		return nil, err
	}
	if !req.Caller.Write || req.Caller.Shared {
		return nil, protocol.Errorf(protocol.CodeForbidden, "you may not copy files on this machine")
	}
	d, err := p.DecideCopy(policy.Request{
		User: req.Caller.User, Owner: req.relay.Owner, Start: protocol.Start{Project: req.Copy.Project, Near: req.Copy.Near},
	})
	if err != nil {
		return nil, err
	}
	if r.copies.Add(1) > maxCopies {
		r.copies.Add(-1)
		return nil, protocol.Errorf(protocol.CodeLimit, "the machine has reached its limit of %d copies at once", maxCopies).
			WithHint("copy a folder with -r in place of its files one by one")
	}
	direction := "copy from "
	if req.Copy.Upload {
		direction = "copy to "
	}
	r.record(req, journal.Entry{Event: journal.Opened, Project: d.Project, Detail: direction + text.Shorten(req.Copy.Path, noteText)})
	return r.serveHere(func(l *link.Link) {
		defer r.copies.Add(-1)
		if _, err := l.Recv(); err == nil { // the Open once more
			files.Serve(link.AcceptStream(l, session.Channel, req.Open, protocol.Opened{}), d.Box, *req.Copy)
		}
	}), nil
}
