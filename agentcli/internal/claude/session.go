package claude

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/farhand/farhand/agentcli/internal/driver"
	"github.com/farhand/farhand/protocol/agent"
)

// session is the driver of one claude process.
type session struct {
	launch   driver.Launch
	host     driver.Host
	id       string
	lock     *os.File
	ready    bool
	commands []string // slash commands that a prompt may name
	requests int

	prompt    string // the uuid of the prompt whose result is due
	begun     bool   // claude has taken that prompt up
	stopping  bool
	apiError  string
	totalCost float64
}

func (s *session) Start() {
	instructions, skipped := driver.Instructions(s.launch, "CLAUDE.md", ".claude/CLAUDE.md", ".claude/rules/*.md", "CLAUDE.local.md")
	if instructions == "" && len(skipped) == 0 {
		instructions, skipped = driver.Instructions(s.launch, "AGENTS.md")
	}
	for _, err := range skipped {
		s.notice("%v", err)
	}
	// With a snapshot, a resumed conversation would keep the description of its first box.
	s.host.Send(object{"type": "control_request", "request_id": "initialize", "request": object{
		"subtype": "initialize", "appendSystemPrompt": s.launch.Box + "\n\n" + instructions, "systemPromptSnapshot": false,
	}})
}

func (s *session) control(request object) {
	s.requests++
	s.host.Send(object{"type": "control_request", "request_id": fmt.Sprint(request["subtype"], "-", s.requests), "request": request})
}

func (s *session) Prompt(in agent.Input) {
	var blocks []object
	for _, image := range in.Images {
		blocks = append(blocks, object{"type": "image", "source": object{"type": "base64", "media_type": image.MediaType, "data": image.Data}})
	}
	if strings.TrimSpace(in.Text) != "" {
		blocks = append(blocks, object{"type": "text", "text": in.Text})
	}
	s.prompt, s.begun, s.stopping = newUUID(), false, false
	s.host.Send(object{
		"type": "user", "uuid": s.prompt, "client_composed": s.mustBeLiteral(in.Text),
		"message": object{"role": "user", "content": blocks},
	})
}

var mention = regexp.MustCompile(`(^|[^0-9A-Za-z])@`)

// mustBeLiteral reports whether claude must be kept from interpreting a prompt: "@path" would attach
// any file unasked, and "/tmp is full" is no command. Literal prompts lose some of claude's own context.
func (s *session) mustBeLiteral(prompt string) bool {
	if s.launch.Plan || mention.MatchString(prompt) {
		return true
	}
	words := strings.Fields(prompt)
	return len(words) > 0 && strings.HasPrefix(words[0], "/") && !slices.Contains(s.commands, words[0][1:])
}

func (s *session) Interrupt() {
	s.stopping = true
	if s.prompt == "" || s.begun { // one that comes before the turn has begun would be lost
		s.control(object{"subtype": "interrupt"})
	}
}

func (s *session) SetPlanning(on bool) {
	mode := "default"
	if on {
		mode = "plan"
	}
	s.control(object{"subtype": "set_permission_mode", "mode": mode})
}

func (s *session) Close() { s.release() }

func (s *session) Handle(line []byte) {
	m, ok := driver.Decode[message](line)
	if !ok {
		return
	}
	switch m.Type {
	case "control_response":
		s.onResponse(m)
	case "control_request":
		s.onRequest(m.RequestID, m.Request)
	case "control_cancel_request":
		s.host.Withdraw(m.RequestID)
	case "system":
		s.onSystem(m)
	case "stream_event":
		if m.Event.Delta.Type == "text_delta" && m.Parent == "" {
			s.host.Emit(agent.Event{Type: agent.TypeTextDelta, Text: m.Event.Delta.Text})
		}
	case "assistant":
		s.onAssistant(m)
	case "user":
		s.onUser(m)
	case "result":
		s.onResult(m)
	}
}

func (s *session) notice(format string, args ...any) {
	s.host.Emit(agent.Event{Type: agent.TypeNotice, Message: fmt.Sprintf(format, args...)})
}

func (s *session) onResponse(m message) {
	switch r := m.Response; {
	case r.RequestID != "initialize" && r.Subtype == "error":
		s.notice("claude refused %s: %s", r.RequestID, r.Error)
	case r.RequestID != "initialize":
	case r.Subtype == "error":
		s.host.Fail(driver.Errorf(agent.CodeCrashed, "claude did not start: %s", r.Error))
	default:
		for _, command := range r.Response.Commands {
			s.commands = append(s.commands, command.Name)
		}
		s.ready = true
		s.host.Ready(s.id, "")
	}
}

func (s *session) onSystem(m message) {
	switch m.Subtype {
	case "init": // opens every turn
		s.follow(m)
		s.host.BeginTurn()
	case "status":
		if m.PermissionMode != "" {
			s.host.Planning(m.PermissionMode == "plan")
		}
	case "api_retry":
		cause := "cannot be reached"
		if m.ErrorStatus != 0 {
			cause = fmt.Sprintf("answered %d %s", m.ErrorStatus, http.StatusText(m.ErrorStatus))
		}
		s.notice("the model's API %s; claude tries again (%d of %d)", cause, m.Attempt, m.MaxRetries)
	case "compact_boundary":
		s.notice("the conversation was compacted")
	}
}

// follow keeps up with the conversation's id, which /clear changes.
func (s *session) follow(m message) {
	if m.SessionID != s.id && agent.ValidConversationID(m.SessionID) {
		s.release()
		s.id, s.launch.Past, s.totalCost = m.SessionID, driver.Transcript{}, 0
		if err := s.claim(); err != nil {
			s.host.Fail(err)
		}
	}
	s.host.Ready(s.id, m.Model)
}

func (s *session) onAssistant(m message) {
	if m.Error != "" { // claude's own words for a failure, which the result repeats
		s.apiError = m.Error
		return
	}
	for _, b := range m.Message.Content {
		switch {
		case b.Type == "text" && m.Parent == "":
			s.host.Emit(agent.Event{Type: agent.TypeText, Text: b.Text})
		case b.Type == "tool_use":
			call := describe(s.launch.Dir, b.Name, b.Input)
			s.host.Emit(agent.Event{Type: agent.TypeToolCall, CallID: b.ID, Tool: b.Name, Input: b.Input, Summary: call.Summary, Diff: call.Diff})
		}
	}
}

func (s *session) onUser(m message) {
	if m.IsReplay && m.UUID == s.prompt && !s.begun {
		if s.begun = true; s.stopping {
			s.Interrupt()
		}
	}
	for _, b := range m.Message.Content {
		if b.Type == "tool_result" {
			s.host.Emit(agent.Event{Type: agent.TypeToolResult, CallID: b.CallID, OK: new(!b.IsError), Output: b.Content.text()})
		}
	}
}

func (s *session) onResult(m message) {
	detail := cmp.Or(m.Result, strings.Join(m.Errors, "; "), m.Subtype)
	if !s.ready {
		code := agent.CodeCrashed
		if strings.Contains(detail, "No conversation found") {
			code = agent.CodeNoConversation
		}
		s.host.Fail(driver.Errorf(code, "claude did not start: %s", detail))
		return
	}
	s.follow(m)
	outcome := driver.Outcome{
		Summary: m.Result, CostUSD: new(s.turnCost(m)),
		Usage: agent.Usage{InputTokens: m.Usage.Input + m.Usage.CacheRead + m.Usage.CacheWrite, OutputTokens: m.Usage.Output, CachedTokens: m.Usage.CacheRead},
	}
	// A background command that ends starts a turn of its own, perhaps just ahead of our prompt's.
	outcome.Unprompted = s.prompt == "" || !s.begun && !m.IsError && !slices.Contains(m.Prompts, s.prompt)
	if strings.HasPrefix(m.TerminalReason, "aborted") {
		outcome.Interrupted = true
	} else if m.IsError {
		outcome.Err = explain(s.apiError, m.APIErrorStatus, detail)
	}
	if s.apiError = ""; !outcome.Unprompted {
		s.prompt = ""
	}
	s.host.EndTurn(outcome)
}

// turnCost prefers the turn's own figures, since the total carries over from before a resume.
func (s *session) turnCost(m message) (cost float64) {
	before := s.totalCost
	s.totalCost = m.TotalCost
	if m.TurnByModel == nil {
		return max(0, m.TotalCost-before)
	}
	for _, usage := range m.TurnByModel {
		cost += usage.CostUSD
	}
	return cost
}

func explain(kind string, status int, detail string) *driver.Error {
	switch {
	case kind == "authentication_failed" || status == http.StatusUnauthorized:
		return driver.Errorf(agent.CodeLoggedOut, "claude is logged out, or its key was refused (%s); %s", detail, loginHint)
	case kind == "rate_limit" || status == http.StatusTooManyRequests:
		return driver.Errorf(agent.CodeRateLimited, "claude is rate-limited (%s); send the prompt again later", detail)
	}
	return driver.Errorf(agent.CodeModel, "claude's turn failed: %s", detail)
}
