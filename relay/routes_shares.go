package relay

import (
	"net/http"

	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/relay/internal/auth"
)

func (s *Server) shareRoutes() []route {
	return []route{
		{"GET /v1/shares", auth.Account, s.listShares},
		{"POST /v1/shares", auth.Operate, s.createShare},
		{"DELETE /v1/shares/{id}", auth.Account, s.revoke},
	}
}

func (s *Server) listShares(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	return answer(w)(s.auth.Shares(r.Context(), id))
}

func (s *Server) createShare(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	var req api.ShareRequest
	if err := readJSON(r, &req); err != nil {
		return err
	}
	found, err := s.hub.Find(r.Context(), id, req.Session, auth.View)
	if err != nil {
		return err
	}
	return answer(w)(s.auth.CreateShare(r.Context(), id, auth.SessionOf(found.Session), req))
}
