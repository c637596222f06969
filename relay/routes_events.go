package relay

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/relay/internal/auth"
)

const (
	eventPing         = 15 * time.Second
	eventWriteTimeout = time.Minute
)

func (s *Server) streamEvents(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	ctx, cancel := context.WithCancel(r.Context())
	stream := &eventStream{w: w}
	var pinger sync.WaitGroup
	pinger.Go(func() {
		defer cancel()
		stream.ping(ctx)
	})
	err := s.hub.Stream(ctx, id, s.agents.Approval, stream.send)
	cancel()
	pinger.Wait()
	if stream.begun {
		return nil // the caller learns the cause when it dials again
	}
	return err
}

// eventStream writes server-sent events.
type eventStream struct {
	mu    sync.Mutex
	w     http.ResponseWriter
	begun bool
}

func (s *eventStream) send(e api.Event) error {
	data, err := encode(e)
	if err != nil {
		return err
	}
	return s.write(fmt.Sprintf("data: %s\n\n", data))
}

// ping keeps proxies from closing the stream, and lets the reader notice when it has died.
func (s *eventStream) ping(ctx context.Context) {
	for ticks := time.Tick(eventPing); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			if s.write("event: ping\ndata: {}\n\n") != nil {
				return
			}
		}
	}
}

func (s *eventStream) write(event string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.begun {
		s.begun = true
		s.w.Header().Set("Content-Type", "text/event-stream")
		s.w.Header().Set("Cache-Control", "no-store")
		s.w.Header().Set("X-Accel-Buffering", "no") // or nginx would hold events back
	}
	control := http.NewResponseController(s.w)
	_ = control.SetWriteDeadline(time.Now().Add(eventWriteTimeout))
	defer func() { _ = control.SetWriteDeadline(time.Time{}) }()
	if _, err := io.WriteString(s.w, event); err != nil {
		return err
	}
	return control.Flush()
}
