package codex

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/farhand/farhand/agentcli/internal/driver"
	"github.com/farhand/farhand/protocol/agent"
)

// session is the driver of one codex app-server.
type session struct {
	launch   driver.Launch
	host     driver.Host
	config   config
	apiKey   string
	model    string
	thread   string
	context  object
	lastCall int
	calls    map[int]func(message)
	counted  tokens // codex repeats its last figures after an interrupt and a resume

	planning bool
	planned  bool // codex remembers plan mode, so once used the mode is sent with every turn

	// One prompt can take several of codex's turns: a plan, then the work.
	prompted bool
	stopping bool
	turn     string
	items    map[string]item // begun and not completed
	plan     string
	outcome  driver.Outcome
}

// step makes a call of the handshake.
func (s *session) step(method string, params object, then func(result json.RawMessage)) {
	s.call(method, params, func(m message) {
		switch {
		case m.Error == nil:
			then(m.Result)
		case strings.Contains(m.Error.Message, "active writer"):
			s.host.Fail(driver.Busy(s.launch.Resume))
		case strings.Contains(m.Error.Message, "no rollout found"), strings.Contains(m.Error.Message, "invalid session id"):
			s.host.Fail(driver.Errorf(agent.CodeNoConversation, "codex cannot resume: %s", m.Error.Message))
		default:
			s.host.Fail(driver.Errorf(agent.CodeCrashed, "codex did not start (%s): %s", method, m.Error.Message))
		}
	})
}

func (s *session) Start() {
	hello := object{"clientInfo": object{"name": "farhand", "version": "1"}, "capabilities": object{"experimentalApi": true}}
	s.step("initialize", hello, func(json.RawMessage) {
		s.host.Send(object{"method": "initialized"})
		if s.apiKey != "" {
			s.step("account/login/start", object{"type": "apiKey", "apiKey": s.apiKey}, s.openThread)
			return
		}
		s.step("account/read", object{}, func(result json.RawMessage) {
			state, _ := driver.Decode[struct {
				Account            any
				RequiresOpenaiAuth bool
			}](result)
			if state.Account == nil && state.RequiresOpenaiAuth {
				s.host.Fail(driver.Errorf(agent.CodeLoggedOut, "codex is logged out; %s", loginHint))
				return
			}
			s.openThread(nil)
		})
	})
}

func (s *session) openThread(json.RawMessage) {
	instructions, skipped := driver.Instructions(s.launch, "AGENTS.md", "AGENTS.override.md")
	for _, err := range skipped {
		s.host.Emit(agent.Event{Type: agent.TypeNotice, Message: err.Error()})
	}
	method, params := "thread/start", s.threadParams(instructions)
	s.addContext("farhand_sandbox", s.launch.Box)
	if s.launch.Resume != "" {
		method, params["threadId"], params["excludeTurns"] = "thread/resume", s.launch.Resume, true
		s.addContext("project_instructions", instructions)
	}
	s.step(method, params, func(result json.RawMessage) {
		opened, _ := driver.Decode[struct {
			Thread struct{ ID string }
			Model  string
		}](result)
		s.thread, s.model = opened.Thread.ID, opened.Model
		s.host.Ready(s.thread, s.model)
	})
}

// contextPart is below the 1,000 tokens at which codex cuts one entry of a turn's context.
const contextPart = 3500

// addContext adds text that goes with every turn, and that codex passes on once. A resumed thread
// takes no new instructions in any other way, and revokes the AGENTS.md that it had at the desk.
func (s *session) addContext(name, text string) {
	for part := 1; text != ""; part++ {
		size := len(text)
		if size > contextPart {
			size = cmp.Or(strings.LastIndexAny(text[:contextPart], " \n")+1, contextPart)
		}
		s.context[fmt.Sprintf("%s_%03d", name, part)] = object{"kind": "application", "value": text[:size]}
		text = text[size:]
	}
}

func (s *session) Prompt(in agent.Input) {
	var input []object
	if strings.TrimSpace(in.Text) != "" {
		input = textInput(in.Text)
	}
	for _, image := range in.Images {
		input = append(input, object{"type": "image", "url": "data:" + image.MediaType + ";base64," + base64.StdEncoding.EncodeToString(image.Data)})
	}
	s.prompted = true
	s.startTurn(input)
}

func textInput(text string) []object { return []object{{"type": "text", "text": text}} }

func (s *session) startTurn(input []object) {
	params := object{"threadId": s.thread, "input": input, "additionalContext": s.context}
	if s.planned = s.planned || s.planning; s.planned || s.launch.Resume != "" {
		mode, settings := "default", object{"model": s.model}
		if s.planning {
			mode = "plan"
		}
		if s.config.Effort != "" {
			settings["reasoning_effort"] = s.config.Effort
		}
		params["collaborationMode"] = object{"mode": mode, "settings": settings}
	}
	s.call("turn/start", params, func(m message) {
		if m.Error != nil {
			s.outcome.Err = explain(turnError{Message: m.Error.Message})
			s.endTurn()
		}
	})
}

// Interrupt has nothing to name until turn/started, which then sends it.
func (s *session) Interrupt() {
	if s.stopping = true; s.turn != "" {
		s.call("turn/interrupt", object{"threadId": s.thread, "turnId": s.turn}, nil)
	}
}

func (s *session) SetPlanning(on bool) { s.planning = on }

func (s *session) Close() {}

func (s *session) onNotification(method string, p params) {
	switch method {
	case "item/started":
		s.onItemStarted(p.Item)
	case "item/completed":
		s.onItemCompleted(p.Item, p.ThreadID == s.thread)
	case "serverRequest/resolved":
		s.host.Withdraw(string(p.RequestID))
	}
	if p.ThreadID != s.thread { // a subagent's
		return
	}
	switch method {
	case "turn/started":
		s.turn = p.Turn.ID
		s.host.BeginTurn()
		if s.stopping {
			s.Interrupt()
		}
	case "item/agentMessage/delta":
		s.host.Emit(agent.Event{Type: agent.TypeTextDelta, Text: p.Delta})
	case "thread/tokenUsage/updated":
		if last := p.TokenUsage.Last; p.TurnID == s.turn && p.TokenUsage.Total != s.counted {
			s.outcome.Usage.InputTokens += last.InputTokens
			s.outcome.Usage.CachedTokens += last.CachedInputTokens
			s.outcome.Usage.OutputTokens += last.OutputTokens
		}
		s.counted = p.TokenUsage.Total
	case "error":
		if p.WillRetry {
			s.host.Emit(agent.Event{Type: agent.TypeNotice, Message: "codex tries again: " + p.Error.String()})
		}
	case "turn/completed":
		s.onTurnCompleted(p.Turn)
	}
}

func (s *session) onTurnCompleted(t turn) {
	plan := s.plan
	s.turn, s.plan = "", ""
	switch {
	case t.Status == "interrupted":
		s.outcome.Interrupted = true
		// Its commands would otherwise run on.
		s.call("thread/backgroundTerminals/clean", object{"threadId": s.thread}, func(message) { s.endTurn() })
		return
	case t.Status != "completed":
		s.outcome.Err = explain(t.Error)
	case plan != "" && s.planning:
		s.askAboutPlan(plan)
		return
	}
	s.endTurn()
}

func (s *session) endTurn() {
	outcome := s.outcome
	outcome.Unprompted = !s.prompted
	if outcome.Interrupted || outcome.Err != nil {
		s.abandonItems()
	}
	s.prompted, s.stopping, s.outcome = false, false, driver.Outcome{}
	s.host.EndTurn(outcome)
}

func (e turnError) String() string {
	return strings.TrimSpace(cmp.Or(e.Message, "no reason given") + " " + e.AdditionalDetails)
}

var (
	loggedOut   = regexp.MustCompile(`"unauthorized"|"httpStatusCode":401|401 Unauthorized|Missing environment variable`)
	rateLimited = regexp.MustCompile(`LimitExceeded"|"httpStatusCode":429`)
)

func explain(e turnError) *driver.Error {
	switch evidence := string(e.CodexErrorInfo) + e.Message; {
	case loggedOut.MatchString(evidence):
		return driver.Errorf(agent.CodeLoggedOut, "codex is logged out, or its key was refused (%s); %s", e, loginHint)
	case rateLimited.MatchString(evidence):
		return driver.Errorf(agent.CodeRateLimited, "codex is rate-limited (%s); send the prompt again later", e)
	}
	return driver.Errorf(agent.CodeModel, "codex's turn failed: %s", e)
}
