package relay

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/relay/internal/auth"
	"github.com/farhand/farhand/relay/internal/store"
)

const (
	eventPing         = 15 * time.Second
	eventWriteTimeout = time.Minute
)

func (s *Server) hubRoutes() []route {
	return []route{
		{"GET " + api.RunnerPath, auth.Runner, s.hub.ServeRunner},
		{"GET /v1/machines/{machine}/link", auth.Sessions, s.linkClient},
		{"GET /v1/cluster/machines/{machine}/link", auth.Public, s.linkNode}, // it checks a node's secret
		{"GET /v1/machines", auth.Account, s.listMachines},
		{"GET /v1/machines/{machine}", auth.Account, s.getMachine},
		{"DELETE /v1/machines/{machine}", auth.Operate, s.removeMachine},
		{"GET /v1/sessions", auth.Sessions, s.listSessions},
		{"GET /v1/sessions/{session}", auth.Sessions, s.getSession},
		{"GET /v1/events", auth.Sessions, s.streamEvents},
	}
}

func (s *Server) linkClient(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	return s.hub.ServeClient(w, r, id, r.PathValue("machine"))
}

func (s *Server) linkNode(w http.ResponseWriter, r *http.Request, _ *auth.Identity) error {
	return s.hub.ServeNode(w, r, bearer(r), r.PathValue("machine"))
}

func (s *Server) listMachines(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	return answer(w)(s.hub.Machines(r.Context(), id))
}

func (s *Server) getMachine(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	return answer(w)(s.hub.Machine(r.Context(), id, r.PathValue("machine")))
}

func (s *Server) removeMachine(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	err := s.auth.RemoveMachine(r.Context(), id, r.PathValue("machine"))
	if err == nil {
		s.hub.Announce(api.Event{Type: api.EventSync})
	}
	return done(w, err)
}

func wantsAll(r *http.Request) bool {
	all := r.URL.Query().Get("all")
	return all == "1" || all == "true"
}

func (s *Server) listSessions(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	found, err := s.hub.Sessions(r.Context(), id, store.SessionFilter{Machine: r.URL.Query().Get("machine"), Ended: wantsAll(r)})
	sessions := make([]api.Session, len(found))
	for i, session := range found {
		sessions[i] = session.View()
	}
	return answer(w)(sessions, err)
}

func (s *Server) getSession(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	found, err := s.hub.Find(r.Context(), id, r.PathValue("session"), auth.View)
	return answer(w)(found.View(), err)
}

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
	data, err := json.Marshal(e)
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
