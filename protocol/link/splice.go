package link

import (
	"io"
	"net"
	"sync"

	"github.com/farhand/farhand/protocol"
)

// Splice carries a TCP connection over s until both directions have ended, and
// closes both. A break on either side resets the other, so that a cut never
// reads as a clean end.
func (s *Stream) Splice(conn *net.TCPConn) {
	reset := protocol.Errorf(protocol.CodeUnavailable, "the connection was reset")
	var outward sync.WaitGroup
	drained := make(chan struct{})
	outward.Go(func() {
		defer close(drained)
		if _, err := io.Copy(s, conn); err == nil {
			_ = s.CloseWrite() // a break shows in Read
		} else {
			s.channel.Close(reset)
		}
	})
	if _, err := io.Copy(conn, s); err != nil {
		s.channel.Close(reset)
		_ = conn.SetLinger(0)
	} else {
		_ = conn.CloseWrite()
	}
	select {
	case <-drained:
	case <-s.Done(): // nobody is left to read what conn may still send
	}
	conn.Close()
	outward.Wait()
	s.Close()
}
