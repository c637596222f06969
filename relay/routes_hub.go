package relay

import (
	"math"
	"net/http"

	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/relay/internal/auth"
	"github.com/farhand/farhand/relay/internal/hub"
	"github.com/farhand/farhand/relay/internal/store"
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

func (s *Server) linkNode(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	_, err := inTurn(r.Context(), s.limits, id.Addr, func() (any, error) {
		return nil, s.hub.ServeNode(w, r, bearer(r), r.PathValue("machine"))
	})
	return err
}

func (s *Server) listMachines(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	left, err := pageLimit(r.URL.Query(), math.MaxInt)
	if err != nil {
		return err
	}
	return writeList(w, func(each func(api.Machine) bool) error {
		return s.hub.Machines(r.Context(), id, r.URL.Query().Get("after"), func(m api.Machine) bool {
			left--
			return each(m) && left > 0
		})
	})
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

func (s *Server) listSessions(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	filter := store.SessionFilter{Machine: r.URL.Query().Get("machine"), Ended: wantsAll(r)}
	return writeList(w, func(each func(api.Session) bool) error {
		return s.hub.Sessions(r.Context(), id, filter, func(found hub.Found) bool { return each(found.View()) })
	})
}

func (s *Server) getSession(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	found, err := s.hub.Find(r.Context(), id, r.PathValue("session"), auth.View)
	return answer(w)(found.View(), err)
}
