package relay

import (
	"net/http"

	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/relay/internal/auth"
)

func (s *Server) proposalRoutes() []route {
	return []route{
		{"POST /v1/proposals", auth.Propose, s.submitProposal},
		{"GET /v1/proposals", auth.Propose, s.listProposals},
		{"GET /v1/proposals/{id}", auth.Propose, s.getProposal},
		{"POST /v1/proposals/{id}/approve", auth.Admin, s.approveProposal},
		{"POST /v1/proposals/{id}/revise", auth.Admin, s.reviseProposal},
		{"POST /v1/proposals/{id}/reject", auth.Admin, s.rejectProposal},
	}
}

func (s *Server) submitProposal(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	var req api.SubmitProposal
	if err := readJSON(r, &req); err != nil {
		return err
	}
	return answer(w)(s.proposals.Submit(r.Context(), id, req))
}

func (s *Server) listProposals(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	return answer(w)(s.proposals.List(r.Context(), id))
}

func (s *Server) getProposal(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	return answer(w)(s.proposals.Get(r.Context(), id, r.PathValue("id")))
}

func (s *Server) approveProposal(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	var req api.ApproveProposal
	if err := readJSON(r, &req); err != nil {
		return err
	}
	return answer(w)(s.proposals.Approve(r.Context(), id, r.PathValue("id"), req))
}

func (s *Server) reviseProposal(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	var req api.ReviseProposal
	if err := readJSON(r, &req); err != nil {
		return err
	}
	return answer(w)(s.proposals.Revise(r.Context(), id, r.PathValue("id"), req.Note))
}

func (s *Server) rejectProposal(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	return answer(w)(s.proposals.Reject(r.Context(), id, r.PathValue("id")))
}
