// Package session is the holder: the process that owns one session's pty or
// pipes, box, log and exit status, so that the runner may come and go.
//
// The runner reaches it through a Folder. When the session has ended the holder
// exits, and the same code answers for the folder from inside the runner.
package session

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/farhand/farhand/protocol/link"
	"github.com/farhand/farhand/protocol/unixsocket"
)

// RunIfHolder returns at once, unless this process was started as a holder.
// A program that calls Spawn must call it first thing in main.
func RunIfHolder() {
	if len(os.Args) != 3 || os.Args[1] != holderCommand {
		return
	}
	if err := hold(Folder(os.Args[2])); err != nil {
		fmt.Fprintln(os.Stderr, "farhand-runner: holder:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

// hold returns when the process may exit, which is what stops its goroutines.
func hold(folder Folder) error {
	nameProcess()
	syscall.CloseOnExec(lockFD)
	first, err := unixsocket.Conn(os.NewFile(watchFD, "watch"))
	if err != nil {
		return fmt.Errorf("only the runner starts a holder: %w", err)
	}
	inherited := os.NewFile(listenerFD, "listener")
	listener, err := net.FileListener(inherited)
	if err := errors.Join(err, inherited.Close()); err != nil {
		return err
	}
	var launch Launch
	if err := readMessage(first, &launch); err != nil {
		return fmt.Errorf("read what to start: %w", err)
	}

	s := newSession(folder, &launch)
	s.mu.Lock()
	s.connections++
	s.beginLocked()
	s.mu.Unlock()
	go s.accept(listener)
	go func() {
		s.serveWatch(first)
		s.countConnections(-1)
	}()
	<-s.finished
	return nil
}

func (s *session) accept(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			time.Sleep(100 * time.Millisecond) // out of descriptors, for now
			continue
		}
		s.countConnections(+1)
		go func() {
			defer s.countConnections(-1)
			defer conn.Close()
			var purpose [1]byte
			_, _ = io.ReadFull(conn, purpose[:])
			switch purpose[0] {
			case purposeChannel:
				s.serve(link.Over(conn))
			case purposeWatch:
				s.serveWatch(conn)
			case purposeRevise:
				s.serveRevision(conn)
			}
		}()
	}
}

func (s *session) countConnections(change int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.connections += change
	s.finishIfDoneLocked()
}

// finishIfDoneLocked ends the holder once nobody needs it. A runner that is
// watching has the last word, since it may be about to connect.
func (s *session) finishIfDoneLocked() {
	if s.state().Ended() && (s.released || s.saved && s.connections == 0) {
		s.finishOnce.Do(func() { close(s.finished) })
	}
}

// serveWatch keeps a runner informed, and takes its orders.
func (s *session) serveWatch(conn net.Conn) {
	news := make(chan struct{}, 1)
	news <- struct{}{}
	s.mu.Lock()
	s.watchers[news] = struct{}{}
	s.mu.Unlock()
	go func() {
		for range news {
			s.mu.Lock()
			update := Update{Record: s.record, Usage: s.log.DiskUsage(), Saved: s.saved}
			s.mu.Unlock()
			_ = writeMessage(conn, update) // the reader below sees a runner go
		}
	}()
	for {
		var o order
		err := readMessage(conn, &o)
		s.mu.Lock()
		if err != nil {
			delete(s.watchers, news)
			close(news)
			s.mu.Unlock()
			conn.Close()
			return
		}
		if o.LogLimit > 0 {
			s.log.SetLimit(min(o.LogLimit, s.launch.LogLimit))
			s.publishLocked()
		}
		s.released = s.released || o.Release
		s.finishIfDoneLocked()
		s.mu.Unlock()
	}
}

func (s *session) publishLocked() {
	for news := range s.watchers {
		select {
		case news <- struct{}{}:
		default:
		}
	}
}
