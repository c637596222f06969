package claude

import (
	"cmp"
	"encoding/json"
	"path/filepath"
	"strings"

	"github.com/farhand/farhand/agentcli/internal/approval"
	"github.com/farhand/farhand/agentcli/internal/driver"
	"github.com/farhand/farhand/protocol/agent"
)

func (s *session) onRequest(id string, request toolRequest) {
	if request.Subtype != "can_use_tool" {
		s.host.Send(object{"type": "control_response", "response": object{"subtype": "error", "request_id": id, "error": "not supported"}})
		return
	}
	req := describe(s.launch.Dir, request.Tool, request.Input)
	req.CallID, req.Interactive = request.CallID, req.Interactive || request.Interactive
	s.host.Ask(id, req, func(verdict approval.Verdict) {
		answer := object{"behavior": "allow"}
		if !verdict.Allow {
			answer = object{"behavior": "deny", "message": verdict.Message()}
		} else if len(req.Questions) > 0 {
			answers := map[string]string{}
			for _, q := range req.Questions {
				answers[q.Question] = verdict.Answer(q.Question)
			}
			input := parseInput(request.Input)
			input["answers"] = driver.Encode(answers)
			answer["updatedInput"] = input
		}
		s.host.Send(object{"type": "control_response", "response": object{"subtype": "success", "request_id": id, "response": answer}})
	})
}

// input is a tool's input. It is no struct because Go would match a field's name in any case, and
// "Command" could then be shown while "command" runs.
type input map[string]json.RawMessage

func parseInput(raw json.RawMessage) input {
	in := input{}
	_ = json.Unmarshal(raw, &in) // anything but an object has no fields
	return in
}

func (in input) text(key string) (value string) {
	_ = json.Unmarshal(in[key], &value) // missing or mistyped reads as empty
	return value
}

func (in input) flag(key string) bool { return in[key] != nil && string(in[key]) != "false" }

// describe says what a tool call does, for people and for rules.
func describe(dir, tool string, raw json.RawMessage) approval.Request {
	in := parseInput(raw)
	req := approval.Request{Tool: tool, Input: raw}
	switch path := in.text("file_path"); tool {
	case "Bash":
		req.Summary, req.Command, req.Dir = in.text("command"), in.text("command"), dir
		req.Unusual = in.flag("dangerouslyDisableSandbox")
	case "Write", "Edit":
		req.Summary, req.Diff = driver.Relative(dir, path), changeDiff(dir, tool, in)
		req.Changes, req.Unusual = []approval.Change{{Path: path}}, !filepath.IsAbs(path)
	case "Read":
		req.Summary = driver.Relative(dir, path)
	case "Grep", "Glob":
		req.Summary = in.text("pattern") + " in " + driver.Relative(dir, cmp.Or(in.text("path"), dir))
	case "WebFetch":
		req.Summary = in.text("url")
	case "WebSearch":
		req.Summary = in.text("query")
	case "ExitPlanMode":
		req.Summary, req.Plan, req.Interactive = approval.LeavePlanMode, in.text("plan"), true
	case "AskUserQuestion":
		req.Questions, req.Interactive = parseQuestions(in["questions"]), true
		for _, q := range req.Questions {
			req.Summary = strings.TrimSpace(req.Summary + " " + q.Question)
		}
	}
	req.Summary = cmp.Or(req.Summary, string(raw))
	return req
}

func parseQuestions(raw json.RawMessage) (questions []agent.Question) {
	var asked []struct {
		Question, Header string
		MultiSelect      bool
		Options          []agent.Option
	}
	_ = json.Unmarshal(raw, &asked) // the request then shows its raw input
	for _, q := range asked {
		questions = append(questions, agent.Question(q))
	}
	return questions
}

func changeDiff(dir, tool string, in input) string {
	if tool == "Write" {
		return driver.WriteDiff(dir, in.text("file_path"), in.text("content"))
	}
	name := driver.Relative(dir, in.text("file_path"))
	content, _ := driver.ReadBeneath(dir, name, driver.MaxFile) // without it, the change is shown alone
	before, old, replacement := string(content), in.text("old_string"), in.text("new_string")
	switch {
	case old == "" || !strings.Contains(before, old):
		return driver.Diff(name, old+"\n", name, replacement+"\n")
	case in.flag("replace_all"):
		return driver.Diff(name, before, name, strings.ReplaceAll(before, old, replacement))
	}
	return driver.Diff(name, before, name, strings.Replace(before, old, replacement, 1))
}
