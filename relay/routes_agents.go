package relay

import (
	"net/http"

	"github.com/farhand/farhand/protocol/agent"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/relay/internal/agents"
	"github.com/farhand/farhand/relay/internal/auth"
)

func (s *Server) agentRoutes() []route {
	return []route{
		{"POST /v1/machines/{machine}/agents", auth.Operate, s.startAgent},
		{"GET /v1/machines/{machine}/conversations", auth.Operate, s.listConversations},
		{"POST /v1/sessions/{session}/prompt", auth.Sessions, s.prompt},
		{"POST /v1/sessions/{session}/interrupt", auth.Sessions, s.interrupt},
		{"POST /v1/sessions/{session}/mode", auth.Sessions, s.setMode},
		{"POST /v1/sessions/{session}/finish", auth.Sessions, s.finish},
		{"POST /v1/sessions/{session}/restart", auth.Operate, s.restart},
		{"POST /v1/sessions/{session}/handoff", auth.Operate, s.handoff},
		{"POST /v1/sessions/{session}/approvals/{request}", auth.Sessions, s.decideRequest},
		{"GET /v1/approvals", auth.Sessions, s.listApprovals},
		{"GET /v1/approvals/{approval}", auth.Sessions, s.getApproval},
		{"POST /v1/approvals/{approval}/decision", auth.Sessions, s.decide},
	}
}

func (s *Server) startAgent(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	var request agents.Request
	if err := readJSON(r, &request.StartAgent); err != nil {
		return err
	}
	return answer(w)(s.agents.Start(r.Context(), id, r.PathValue("machine"), request))
}

func (s *Server) listConversations(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	query := r.URL.Query()
	return answer(w)(s.agents.Conversations(r.Context(), id, r.PathValue("machine"), query.Get("project"), query.Get("agent")))
}

func (s *Server) prompt(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	var prompt api.Prompt
	if err := readJSON(r, &prompt); err != nil {
		return err
	}
	return answer(w)(s.agents.Send(r.Context(), id, r.PathValue("session"), agents.PromptInput(prompt)))
}

func (s *Server) interrupt(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	var request api.Interrupt
	if err := readJSON(r, &request); err != nil {
		return err
	}
	return answer(w)(s.agents.Send(r.Context(), id, r.PathValue("session"), agent.Input{Type: agent.TypeInterrupt, ID: request.ID}))
}

func (s *Server) setMode(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	var request api.SetMode
	if err := readJSON(r, &request); err != nil {
		return err
	}
	in := agent.Input{Type: agent.TypeSetMode, ID: request.ID, Mode: agent.Mode(request.Mode)}
	return answer(w)(s.agents.Send(r.Context(), id, r.PathValue("session"), in))
}

func (s *Server) finish(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	return done(w, s.agents.Finish(r.Context(), id, r.PathValue("session")))
}

func (s *Server) restart(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	var request api.Restart
	if err := readJSON(r, &request); err != nil {
		return err
	}
	return answer(w)(s.agents.Restart(r.Context(), id, r.PathValue("session"), request))
}

func (s *Server) handoff(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	return answer(w)(s.agents.Handoff(r.Context(), id, r.PathValue("session")))
}

func (s *Server) listApprovals(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	return writeList(w, func(each func(api.Approval) bool) error {
		return s.agents.Approvals(r.Context(), id, r.URL.Query().Get("session"), wantsAll(r), each)
	})
}

func (s *Server) getApproval(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	return answer(w)(s.agents.Approval(r.Context(), id, r.PathValue("approval")))
}

func (s *Server) decide(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	var decision api.Decision
	if err := readJSON(r, &decision); err != nil {
		return err
	}
	return answer(w)(s.agents.Decide(r.Context(), id, r.PathValue("approval"), decision))
}

func (s *Server) decideRequest(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	var decision api.Decision
	if err := readJSON(r, &decision); err != nil {
		return err
	}
	return answer(w)(s.agents.DecideRequest(r.Context(), id, r.PathValue("session"), r.PathValue("request"), decision))
}
