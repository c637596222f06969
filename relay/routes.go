package relay

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/relay/internal/auth"
	"github.com/farhand/farhand/relay/web"
)

// route is one entry of the API. Its handler runs only for a caller who has
// the right. It either answers and returns nil, or leaves the answer to its error.
type route struct {
	pattern string
	right   auth.Right
	handle  func(w http.ResponseWriter, r *http.Request, id *auth.Identity) error
}

// routes is the whole API.
func (s *Server) routes() []route {
	return slices.Concat(
		s.identityRoutes(),
		s.signInRoutes(),
		s.ssoRoutes(),
		s.shareRoutes(),
		s.auditRoutes(),
		s.hubRoutes(),
		s.agentRoutes(),
		s.proposalRoutes(),
		s.notifyRoutes(),
		s.operationRoutes(),
	)
}

func (s *Server) handler() http.Handler {
	mux := http.NewServeMux()
	for _, route := range s.routes() {
		mux.HandleFunc(route.pattern, func(w http.ResponseWriter, r *http.Request) { s.serveRoute(w, r, route) })
	}
	mux.HandleFunc("/v1/", func(w http.ResponseWriter, r *http.Request) {
		writeError(w, protocol.Errorf(protocol.CodeNotFound, "this relay (%s) has no route %.20s %.200q", protocol.Version(), r.Method, r.URL.Path).
			WithHint("check the address, or upgrade the relay"))
	})
	mux.Handle("/", web.Handler())

	prefix := s.url.Path
	stripped := http.StripPrefix(prefix, mux)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !s.admit() {
			writeError(w, protocol.Errorf(protocol.CodeUnavailable, "the relay is shutting down"))
			return
		}
		defer s.handlers.Done()
		if refusal := s.conns.excess(r.RemoteAddr); refusal != nil {
			w.Header().Set("Connection", "close")
			writeError(w, refusal)
			return
		}
		// Some proxies strip the sub-path and some pass it on, so both work.
		switch {
		case prefix != "" && r.URL.Path == prefix:
			http.Redirect(w, r, s.url.EscapedPath()+"/", http.StatusTemporaryRedirect)
		case prefix != "" && strings.HasPrefix(r.URL.Path, prefix+"/"):
			stripped.ServeHTTP(w, r)
		default:
			mux.ServeHTTP(w, r)
		}
	})
}

func (s *Server) serveRoute(w http.ResponseWriter, r *http.Request, route route) {
	id, err := s.identify(w, r, route.right)
	if err == nil {
		err = id.Require(route.right)
	}
	if err == nil && !storableURL(r) {
		err = protocol.Errorf(protocol.CodeInvalid, "the address holds a NUL byte or is not UTF-8")
	}
	if err == nil {
		err = route.handle(w, r, id)
	}
	var failure *protocol.Error
	if err != nil {
		failure = s.judge(r, id, err)
		writeError(w, failure)
	}
	s.metrics.count(route.pattern, failure)
}

// judge turns a handler's error into the answer, and records it where it belongs.
func (s *Server) judge(r *http.Request, id *auth.Identity, err error) *protocol.Error {
	if _, ok := errors.AsType[*protocol.Error](err); !ok {
		// Its text may name hosts and tables, so it stays in the log.
		if !errors.Is(r.Context().Err(), context.Canceled) {
			s.log.Error("request failed", "route", r.Pattern, "user", id.User, "error", err)
		}
		return protocol.Errorf(protocol.CodeUnavailable, "the relay cannot use its database just now").
			WithHint("try again; the relay's log has the cause")
	}
	answer := protocol.AsError(err)
	refused := answer.Code == protocol.CodeUnauthorized || answer.Code == protocol.CodeForbidden || errors.Is(err, auth.ErrUnknownMachine)
	if !refused || errors.Is(err, errNoCredential) {
		return answer
	}
	if excess := s.limits.Refusal(id); excess != nil {
		return excess
	}
	event := id.Refusal("request", r.PathValue("machine"), r.PathValue("session"), answer)
	event.Detail = r.Method + " " + r.URL.Path + ": " + event.Detail
	if id.User == "" {
		event.Action = "signin"
		if ended, ok := errors.AsType[auth.EndedError](err); ok {
			event.User, event.Credential = ended.User, ended.Credential
		}
	}
	s.audit.Record(event)
	return answer
}
