package relay

import (
	"net/http"

	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/relay/internal/auth"
)

func (s *Server) identityRoutes() []route {
	return []route{
		{"GET /v1/me", auth.Anyone, s.me},
		{"POST /v1/enroll", auth.Public, s.enroll},
		{"DELETE /v1/enrollment", auth.Runner, s.unenroll},
		{"GET /v1/tokens", auth.Account, s.listTokens},
		{"POST /v1/tokens", auth.Account, s.createToken},
		{"DELETE /v1/tokens/{id}", auth.Anyone, s.revoke},
		{"GET /v1/users", auth.Admin, s.listUsers},
		{"PATCH /v1/users/{name}", auth.Admin, s.setRole},
		{"DELETE /v1/users/{name}", auth.Admin, s.removeUser},
	}
}

func (s *Server) me(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	return answer(w)(s.auth.Me(r.Context(), id))
}

func (s *Server) enroll(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	var req api.EnrollRequest
	if err := readJSON(r, &req); err != nil {
		return err
	}
	return answer(w)(inTurn(r.Context(), s.limits, id.Addr, func() (api.Enrollment, error) {
		return s.auth.Enroll(r.Context(), bearer(r), id.Addr, req)
	}))
}

func (s *Server) unenroll(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	return done(w, s.auth.RemoveMachine(r.Context(), id, id.Machine))
}

func (s *Server) listTokens(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	return answer(w)(s.auth.Tokens(r.Context(), id))
}

func (s *Server) createToken(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	var req api.TokenRequest
	if err := readJSON(r, &req); err != nil {
		return err
	}
	return answer(w)(s.auth.CreateToken(r.Context(), id, req))
}

func (s *Server) revoke(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	return done(w, s.auth.Revoke(r.Context(), id, r.PathValue("id")))
}

func (s *Server) listUsers(w http.ResponseWriter, r *http.Request, _ *auth.Identity) error {
	return answer(w)(s.auth.Users(r.Context()))
}

func (s *Server) setRole(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	var change api.RoleChange
	if err := readJSON(r, &change); err != nil {
		return err
	}
	return done(w, s.auth.SetRole(r.Context(), id, r.PathValue("name"), change))
}

func (s *Server) removeUser(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	return done(w, s.auth.RemoveUser(r.Context(), id, r.PathValue("name")))
}
