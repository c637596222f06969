package agentcli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/farhand/farhand/agentcli/internal/approval"
	"github.com/farhand/farhand/agentcli/internal/driver"
	"github.com/farhand/farhand/protocol/agent"
)

const (
	// maxEventText keeps an event within its line, even if JSON escapes all of it.
	maxEventText = agent.MaxEventLine / 8
	// maxPlannerRead keeps the files that a planner reads from using up its bound on output.
	maxPlannerRead = 1 << 10
)

// The methods below make a session a driver.Host.

func (s *session) Send(message any) {
	data, err := json.Marshal(message)
	if err == nil {
		err = s.program.Send(append(data, '\n'))
	}
	if err != nil {
		s.Fail(driver.Errorf(agent.CodeCrashed, "cannot write to %s: %v%s", s.launch.Agent, err, s.resumeHint()))
	}
}

func (s *session) Ready(conversationID, model string) {
	model = cmp.Or(model, s.conversation.Model)
	changed := conversationID != s.conversation.ConversationID
	s.conversation = agent.Event{Type: agent.TypeConversation, Agent: s.launch.Agent, ConversationID: conversationID, Cwd: s.launch.Dir, Model: model}
	if changed {
		s.write(s.conversation)
	}
	if s.phase == starting {
		s.phase, s.deadline = serving, time.Time{}
		for _, message := range s.launch.Past.History {
			s.write(message)
		}
		if s.mode == agent.ModePlan {
			s.driver.SetPlanning(true)
		}
	}
}

func (s *session) Emit(event agent.Event) {
	if event.Type == agent.TypeToolResult && !event.Succeeded() && s.turn != nil {
		s.turn.grants = append(s.turn.grants, s.box.remedies(event.Output)...)
	}
	if len(event.Input)+len(event.Summary)+len(event.Diff) > maxEventText {
		event.Input, event.Diff, event.Truncated = nil, "", true
		event.Summary, _ = shorten(event.Summary, 1000)
	}
	var cutOutput, cutText bool
	limit := agent.MaxToolOutput
	if s.launch.Plan {
		limit = maxPlannerRead
	}
	event.Output, cutOutput = shorten(event.Output, limit)
	event.Text, cutText = shorten(event.Text, maxEventText)
	event.Truncated = event.Truncated || cutOutput || cutText
	s.write(event)
}

// shorten keeps both ends, since the cause of a failure is mostly at one of them.
func shorten(output string, limit int) (string, bool) {
	if len(output) <= limit {
		return output, false
	}
	keep := limit/2 - 50
	note := fmt.Sprintf("\n[shortened: %d of %d bytes left out]\n", len(output)-2*keep, len(output))
	return strings.ToValidUTF8(output[:keep], "") + note + strings.ToValidUTF8(output[len(output)-keep:], ""), true
}

func (s *session) Ask(key string, req approval.Request, answer func(approval.Verdict)) {
	switch {
	case s.launch.Plan:
		answer(approval.Verdict{Cause: agent.CauseRule, Reason: "the planner can only read"})
	case s.interrupting || s.phase == closing:
		answer(approval.Verdict{Cause: agent.CauseWithdrawn, Reason: "the turn was interrupted"})
	default:
		s.desk.Ask(key, req, answer)
	}
}

func (s *session) Withdraw(key string) { s.desk.Withdraw(key) }

func (s *session) Planning(on bool) {
	if on {
		s.setMode(agent.ModePlan)
	} else if s.mode == agent.ModePlan {
		s.setMode(agent.ModeDefault)
	}
}

func (s *session) BeginTurn() { s.unprompted = s.turn == nil }

func (s *session) EndTurn(outcome driver.Outcome) {
	if !s.busy() {
		return
	}
	s.unprompted = false
	ended := &turn{}
	if !outcome.Unprompted && s.turn != nil {
		ended, s.turn = s.turn, nil
		s.lastFailed = outcome.Err != nil || outcome.Interrupted
	}
	if s.turn == nil {
		s.desk.EndTurn()
	}
	s.interrupting = false
	if s.phase == serving {
		s.deadline = time.Time{}
	}
	result := agent.Event{
		Type: agent.TypeResult, PromptID: ended.prompt.ID, OK: new(outcome.Err == nil && !outcome.Interrupted),
		Interrupted: outcome.Interrupted, Usage: &outcome.Usage, CostUSD: outcome.CostUSD,
	}
	result.Summary, result.Truncated = shorten(outcome.Summary, maxEventText)
	if outcome.Interrupted {
		result.Summary = "interrupted"
	} else if outcome.Err != nil {
		result.Summary = outcome.Err.Message
		s.write(errorEvent(outcome.Err))
	}
	if grants := slices.Compact(slices.Sorted(slices.Values(ended.grants))); len(grants) > 0 {
		message := "a command failed in a way that a withheld grant may explain: " + strings.Join(grants, ", ")
		s.write(agent.Event{Type: agent.TypeNotice, Message: message, Grants: grants})
	}
	s.write(result)
}

func (s *session) Fail(err error) {
	if s.failure == nil {
		s.failure = err
	}
}
