package client

import (
	"context"
	"fmt"
	"io"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/link"
)

// Query asks one thing of a session, and copies any output to w, which may be nil.
func (c *Client) Query(ctx context.Context, machine, session string, query protocol.Query, w io.Writer) (*protocol.Session, error) {
	open := protocol.Open{Kind: protocol.KindQuery, Session: session, Window: protocol.MaxWindow, Query: &query}
	if err := open.Check(); err != nil {
		return nil, err
	}
	mux, err := c.Dial(ctx, machine)
	if err != nil {
		return nil, err
	}
	return ask(ctx, mux, open, w)
}

// ask puts one query on mux, and closes mux.
func ask(ctx context.Context, mux *link.Mux, open protocol.Open, w io.Writer) (*protocol.Session, error) {
	defer mux.Abort()
	defer context.AfterFunc(ctx, mux.Abort)()
	stream, opened, err := mux.OpenStream(ctx, open)
	if err != nil {
		return nil, err
	}
	if w == nil {
		w = io.Discard
	}
	if _, err := io.Copy(w, stream); err != nil {
		return nil, fmt.Errorf("%s %s: %w", open.Query.Op, open.Session, err)
	}
	return opened.Session, nil
}

// Start starts a session with nobody attached. Called again with the same id,
// which protocol.NewID makes, it starts nothing and describes that session. So
// it asks again by itself when the link breaks before the answer.
func (c *Client) Start(ctx context.Context, machine, id string, start protocol.Start) (*protocol.Session, error) {
	open := protocol.Open{
		Kind: protocol.KindQuery, Session: id, Window: protocol.MaxWindow,
		Start: &start, Requires: start.Requires(), Query: &protocol.Query{Op: protocol.OpStart},
	}
	if err := open.Check(); err != nil {
		return nil, err
	}
	var session *protocol.Session
	err := opener{client: c, machine: machine, session: id, open: func(ctx context.Context, mux *link.Mux) (err error) {
		session, err = ask(ctx, mux, open, nil)
		return err
	}}.first(ctx)
	switch {
	case err != nil:
		return nil, err
	case session == nil:
		return nil, errNoSession
	case session.Exit != nil && session.Exit.Error != nil:
		return session, session.Exit.Error
	}
	return session, nil
}

var errNoSession = fmt.Errorf("%w: the machine's answer describes no session", protocol.ErrMalformed)
