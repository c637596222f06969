package session

import (
	"context"
	"time"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/link"
)

const (
	// maxForwards and forwardWindow bound what forwarding makes a holder keep.
	maxForwards    = 256
	forwardWindow  = 512 << 10
	forwardTimeout = time.Minute
)

// serveForward returns an error if it refuses, and otherwise carries one
// connection to a port on which the session listens.
func (s *session) serveForward(l *link.Link, open *protocol.Open) error {
	s.mu.Lock()
	process, state := s.process, s.state()
	s.mu.Unlock()
	if state != protocol.Running || process == nil {
		return protocol.Errorf(protocol.CodeConflict, "the session is not running: it is %s", state)
	}
	defer s.forwards.Add(-1)
	if s.forwards.Add(1) > maxForwards {
		return protocol.Errorf(protocol.CodeLimit, "the session has reached its limit of %d forwarded connections", maxForwards)
	}
	if open.Forward.Port == 0 {
		link.AcceptStream(l, Channel, open, protocol.Opened{}).Close()
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), forwardTimeout)
	conn, err := process.DialLoopback(ctx, open.Forward.Port)
	cancel()
	if err != nil {
		return err
	}
	link.AcceptStream(l, Channel, open, protocol.Opened{Window: forwardWindow}).Splice(conn)
	return nil
}
