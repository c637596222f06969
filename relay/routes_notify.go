package relay

import (
	"net/http"

	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/relay/internal/auth"
)

func (s *Server) notifyRoutes() []route {
	return []route{
		{"GET /v1/notify", auth.Account, s.listTargets},
		{"POST /v1/notify", auth.Account, s.addTarget},
		{"GET /v1/notify/push-key", auth.Account, s.pushKey},
		{"DELETE /v1/notify/{id}", auth.Account, s.removeTarget},
		{"POST /v1/notify/{id}/test", auth.Account, s.testTarget},
	}
}

func (s *Server) listTargets(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	return answer(w)(s.notify.List(r.Context(), id))
}

func (s *Server) addTarget(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	var req api.AddTarget
	if err := readJSON(r, &req); err != nil {
		return err
	}
	return answer(w)(s.notify.Add(r.Context(), id, req))
}

func (s *Server) pushKey(w http.ResponseWriter, r *http.Request, _ *auth.Identity) error {
	return answer(w)(s.notify.PushKey(r.Context()))
}

func (s *Server) removeTarget(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	return done(w, s.notify.Remove(r.Context(), id, r.PathValue("id")))
}

func (s *Server) testTarget(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	return answer(w)(s.notify.Test(r.Context(), id, r.PathValue("id")))
}
