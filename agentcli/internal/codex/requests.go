package codex

import (
	"strings"

	"github.com/farhand/farhand/agentcli/internal/approval"
	"github.com/farhand/farhand/agentcli/internal/driver"
	"github.com/farhand/farhand/protocol/agent"
)

const methodNotFound = -32601

type question struct {
	ID       string
	Header   string
	Question string
	Options  []agent.Option
}

// onRequest answers every request, or the turn would wait for ever.
func (s *session) onRequest(m message, p params) {
	switch m.Method {
	case "item/commandExecution/requestApproval":
		req := s.describeCommand(p.ItemID, p.Command, p.Cwd)
		if p.Command == "" || p.Kind != "" && p.Kind != "command" || p.AdditionalPermissions != nil || p.NetworkApprovalContext != nil {
			req.Unusual, req.Input = true, m.Params
			req.Summary = strings.TrimSpace(req.Summary + "\n" + string(driver.Encode(object{
				"kind": p.Kind, "reason": p.Reason, "permissions": p.AdditionalPermissions, "network": p.NetworkApprovalContext,
			})))
		}
		s.askToRun(m, p, req)
	case "item/fileChange/requestApproval": // only the item has the change
		req := s.describeChanges(p.ItemID, s.items[p.ItemID].Changes)
		if p.GrantRoot != "" {
			req.Unusual, req.Summary = true, req.Summary+", and any later change beneath "+p.GrantRoot
		}
		s.askToRun(m, p, req)
	case "item/permissions/requestApproval":
		req := approval.Request{CallID: p.ItemID, Tool: "permissions", Input: p.Permissions, Summary: string(p.Permissions), Unusual: true}
		s.ask(m, req, object{"permissions": p.Permissions, "scope": "turn"}, object{"permissions": object{}})
	case "mcpServer/elicitation/request":
		req := approval.Request{Tool: p.ServerName, Input: m.Params, Summary: p.Message, Unusual: true}
		s.ask(m, req, object{"action": "accept", "content": object{}}, object{"action": "decline"})
	case "item/tool/requestUserInput":
		s.askQuestions(m, p)
	case "item/tool/call":
		output, err := s.runReadTool(p.Tool, p.Arguments)
		if err != nil {
			output = err.Error()
		}
		s.reply(m, object{"success": err == nil, "contentItems": []object{{"type": "inputText", "text": output}}})
	default:
		s.host.Send(object{"id": m.ID, "error": object{"code": methodNotFound, "message": "not supported"}})
	}
}

func (s *session) ask(m message, req approval.Request, allowed, denied object) {
	s.host.Ask(string(m.ID), req, func(verdict approval.Verdict) {
		if verdict.Allow {
			s.reply(m, allowed)
		} else {
			s.reply(m, denied)
		}
	})
}

// askToRun never answers acceptForSession: standing rules are the approval desk's.
func (s *session) askToRun(m message, p params, req approval.Request) {
	s.host.Ask(string(m.ID), req, func(verdict approval.Verdict) {
		switch {
		case verdict.Allow:
			s.reply(m, object{"decision": "accept"})
		case verdict.Cause == agent.CauseWithdrawn && s.stopping:
			s.reply(m, object{"decision": "cancel"})
		case verdict.Cause == agent.CauseWithdrawn || verdict.Reason == "":
			s.reply(m, object{"decision": "decline"})
		default: // a decline carries no message, so the reason goes ahead of it
			note := object{"type": "message", "role": "developer", "content": []object{{"type": "input_text", "text": verdict.Message()}}}
			s.call("thread/inject_items", object{"threadId": p.ThreadID, "items": []object{note}}, func(message) {
				s.reply(m, object{"decision": "decline"})
			})
		}
	})
}

func (s *session) askQuestions(m message, p params) {
	req := approval.Request{CallID: p.ItemID, Tool: "request_user_input", Interactive: true}
	for _, q := range p.Questions {
		req.Questions = append(req.Questions, agent.Question{Question: q.Question, Header: q.Header, Options: q.Options})
		req.Summary = strings.TrimSpace(req.Summary + " " + q.Question)
	}
	req.Input = driver.Encode(object{"questions": req.Questions})
	s.host.Ask(string(m.ID), req, func(verdict approval.Verdict) {
		answers := object{}
		for _, q := range p.Questions {
			answers[q.ID] = object{"answers": []string{verdict.Answer(q.Question)}}
		}
		s.reply(m, object{"answers": answers})
	})
}

// askAboutPlan gives codex, which only stops after a plan, the question that claude asks by itself.
func (s *session) askAboutPlan(plan string) {
	req := approval.Request{Tool: "plan", Input: driver.Encode(object{"plan": plan}), Summary: approval.LeavePlanMode, Plan: plan, Interactive: true}
	s.outcome.Summary = plan
	s.host.Ask("plan", req, func(verdict approval.Verdict) {
		switch {
		case verdict.Allow:
			s.planning = false
			s.host.Planning(false)
			s.startTurn(textInput("The plan is approved. Carry it out."))
		case verdict.Cause == agent.CausePerson && verdict.Reason != "":
			s.startTurn(textInput("The plan is not approved: " + verdict.Reason))
		default:
			s.endTurn()
		}
	})
}
