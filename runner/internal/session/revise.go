package session

import (
	"context"
	"io"
	"slices"
	"strings"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/runner/sandbox"
)

// Revision is how the policy, as it is now, would start a session that waits for its approval.
type Revision struct {
	Box  sandbox.Spec `msgpack:"box"`
	Path string       `msgpack:"path"`
	Env  []string     `msgpack:"env"`
}

// Revise returns once the holder has taken r in. A session that no longer waits stays as it is.
func (f Folder) Revise(ctx context.Context, r Revision) error {
	conn, err := f.dial(purposeRevise)
	if err == nil {
		defer conn.Close()
		defer context.AfterFunc(ctx, func() { conn.Close() })() // a stopped holder must not hold up the runner
		if err = writeMessage(conn, r); err == nil {
			err = readMessage(conn, &struct{}{})
		}
	}
	if err != nil && f.Held() {
		return protocol.Errorf(protocol.CodeUnavailable, "the session's holder does not answer: %v", err)
	}
	return nil
}

func (s *session) serveRevision(conn io.ReadWriter) {
	var r Revision
	if readMessage(conn, &r) != nil {
		return
	}
	s.mu.Lock()
	if s.state() == protocol.Waiting {
		// Only the request knew the client's terminal.
		isTerm := func(variable string) bool { return strings.HasPrefix(variable, "TERM=") }
		if old := slices.IndexFunc(s.launch.Env, isTerm); s.terminal() && old >= 0 {
			r.Env = append(slices.DeleteFunc(r.Env, isTerm), s.launch.Env[old])
		}
		s.launch.Box, s.launch.Path, s.launch.Env = r.Box, r.Path, r.Env
	}
	s.mu.Unlock()
	_ = writeMessage(conn, struct{}{}) // without it, the runner passes no approval on
}
