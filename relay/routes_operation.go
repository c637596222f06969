package relay

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/relay/internal/auth"
)

const readyTimeout = 30 * time.Second

func (s *Server) operationRoutes() []route {
	return []route{
		{"GET /healthz", auth.Public, healthy},
		{"GET /readyz", auth.Public, s.ready},
		{"GET /metrics", auth.Admin, func(w http.ResponseWriter, r *http.Request, _ *auth.Identity) error {
			s.metrics.handler.ServeHTTP(w, r)
			return nil
		}},
	}
}

func healthy(w http.ResponseWriter, _ *http.Request, _ *auth.Identity) error {
	_, _ = io.WriteString(w, "ok\n")
	return nil
}

// ready says whether a load balancer should send this node new requests.
func (s *Server) ready(w http.ResponseWriter, r *http.Request, _ *auth.Identity) error {
	if s.hub.Draining() {
		return protocol.Errorf(protocol.CodeUnavailable, "the relay is stopping")
	}
	if err := s.pingStore(r.Context()); err != nil {
		return protocol.Errorf(protocol.CodeUnavailable, "the relay cannot reach its database")
	}
	w.Header().Set("Cache-Control", "no-store")
	_, _ = fmt.Fprintln(w, "ready")
	return nil
}

// pingStore shares one query among all who ask at once, since anybody may ask.
func (s *Server) pingStore(ctx context.Context) error {
	select {
	case result := <-s.pings.DoChan("", func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), readyTimeout)
		defer cancel()
		return nil, s.store.Ping(ctx)
	}):
		return result.Err
	case <-ctx.Done():
		return ctx.Err()
	}
}
