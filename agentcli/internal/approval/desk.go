package approval

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/farhand/farhand/protocol/agent"
	"github.com/farhand/farhand/protocol/text"
)

const (
	maxRules   = 4096
	maxSettled = 1024 // outcomes kept for those who answer late
)

// Config sets up a [Desk].
type Config struct {
	Dir       string // the session's folder, with no symlink in it
	Timeout   time.Duration
	OnTimeout agent.Decision
	Emit      func(agent.Event)
}

// Desk holds a session's open requests and standing rules. One goroutine uses it, which is what
// orders two answers that race.
type Desk struct {
	config    Config
	mode      agent.Mode
	open      []*pending // oldest first, so also by deadline
	settled   []agent.Event
	rules     map[rule]bool
	deletions []agent.Deletion
}

type pending struct {
	key    string // the adapter's name for it
	asked  agent.Event
	req    Request
	rules  []rule // what allow_always adds
	answer func(Verdict)
}

// New returns a desk with no rules.
func New(config Config) *Desk {
	config.Timeout = cmp.Or(config.Timeout, agent.DefaultApprovalTimeout)
	return &Desk{config: config, rules: map[rule]bool{}}
}

// SetMode applies to later requests. Those that are open stay with the person who was asked.
func (d *Desk) SetMode(mode agent.Mode) { d.mode = mode }

// Preapprove replaces the deletions that may each run once without a question.
func (d *Desk) Preapprove(deletions []agent.Deletion) {
	d.deletions = nil
	for _, deletion := range deletions {
		if deletion, ok := d.normalize(deletion); ok && !slices.Contains(d.deletions, deletion) {
			d.deletions = append(d.deletions, deletion)
		}
	}
}

// Ask takes a request, and calls answer exactly once, now or later.
func (d *Desk) Ask(key string, req Request, answer func(Verdict)) {
	id := strings.ToLower(rand.Text()[:16])
	shown, err := json.Marshal([]any{req.Input, req.Summary, req.Diff, req.Plan, req.Questions})
	if err != nil || len(shown) > agent.MaxRequest || len(d.open) >= agent.MaxOpenRequests {
		reason := fmt.Sprintf("a person can be shown %d requests of %d MiB at most", agent.MaxOpenRequests, agent.MaxRequest>>20)
		d.config.Emit(agent.Event{
			Type: agent.TypeApprovalResolved, RequestID: id, CallID: req.CallID, Tool: req.Tool,
			Summary: text.Shorten(req.Summary, 1000), Decision: agent.Deny, Cause: agent.CauseRule, Reason: reason,
		})
		answer(Verdict{Cause: agent.CauseRule, Reason: reason})
		return
	}
	event := agent.Event{RequestID: id, CallID: req.CallID, Tool: req.Tool, Input: req.Input, Summary: req.Summary}
	rules, covers := d.rulesFor(req)
	if cause, reason := d.unasked(req, rules); cause != "" {
		event.Type, event.Decision, event.Cause, event.Reason = agent.TypeApprovalResolved, agent.Allow, cause, reason
		d.config.Emit(event)
		answer(Verdict{Allow: true, Cause: cause})
		return
	}
	event.Type, event.Always = agent.TypeApprovalRequested, covers
	event.Diff, event.Plan, event.Questions = req.Diff, req.Plan, req.Questions
	// Without its monotonic reading, the deadline is the one that people were shown, also after the machine slept.
	event.ExpiresAt = time.Now().Add(d.config.Timeout).UTC().Round(0)
	d.open = append(d.open, &pending{key: key, asked: event, req: req, rules: rules, answer: answer})
	d.config.Emit(event)
}

// Decide applies a person's answer. One that comes too late is refused with the outcome.
func (d *Desk) Decide(in agent.Input) {
	d.Expire()
	if i := slices.IndexFunc(d.open, func(p *pending) bool { return p.asked.RequestID == in.RequestID }); i >= 0 {
		p := d.open[i]
		if in.Decision == agent.AllowAlways && len(d.rules) < maxRules {
			for _, r := range p.rules {
				d.rules[r] = true
			}
		}
		d.settle(p, agent.Event{ID: in.ID, By: in.By, Decision: in.Decision, Reason: in.Reason, Cause: agent.CausePerson}, in.Answers)
		return
	}
	refusal := agent.Event{Type: agent.TypeError, ID: in.ID, RequestID: in.RequestID, Code: agent.CodeBadInput}
	refusal.Message = fmt.Sprintf("no request %q is open", in.RequestID)
	if i := slices.IndexFunc(d.settled, func(e agent.Event) bool { return e.RequestID == in.RequestID }); i >= 0 {
		won := d.settled[i]
		refusal.Code, refusal.By, refusal.Decision, refusal.Cause = agent.CodeAlreadySettled, won.By, won.Decision, won.Cause
		refusal.Message = "that request is settled: " + won.Reason
		if won.Cause == agent.CausePerson {
			refusal.Message = fmt.Sprintf("that request is settled: %s answered %s", cmp.Or(won.By, "somebody"), won.Decision)
		}
	}
	d.config.Emit(refusal)
}

// Deadline is when [Desk.Expire] next has work, or zero.
func (d *Desk) Deadline() time.Time {
	if len(d.open) == 0 {
		return time.Time{}
	}
	return d.open[0].asked.ExpiresAt
}

// Expire settles the requests whose time is up.
func (d *Desk) Expire() {
	for len(d.open) > 0 && !time.Now().Before(d.Deadline()) {
		p, decision := d.open[0], agent.Deny
		if d.config.OnTimeout == agent.Allow && !p.req.Interactive {
			decision = agent.Allow
		}
		reason := fmt.Sprintf("the approval timed out after %v with no answer", d.config.Timeout)
		d.settle(p, agent.Event{Decision: decision, Reason: reason, Cause: agent.CauseTimeout}, nil)
	}
}

// Abandon denies what is open, when no answer can come and the timeout would deny it in the end.
func (d *Desk) Abandon() {
	for len(d.open) > 0 && d.config.OnTimeout != agent.Allow {
		reason := "the approval timed out at once, since the input has ended and nobody can answer"
		d.settle(d.open[0], agent.Event{Decision: agent.Deny, Reason: reason, Cause: agent.CauseTimeout}, nil)
	}
}

// Withdraw settles the request that the agent no longer waits for, if it is still open.
func (d *Desk) Withdraw(key string) {
	if i := slices.IndexFunc(d.open, func(p *pending) bool { return p.key == key }); i >= 0 {
		d.settle(d.open[i], agent.Event{Decision: agent.Deny, Reason: "the agent withdrew it", Cause: agent.CauseWithdrawn}, nil)
	}
}

// EndTurn denies what is still open, and drops the preapproved deletions.
func (d *Desk) EndTurn() {
	d.deletions = nil
	for len(d.open) > 0 {
		d.settle(d.open[0], agent.Event{Decision: agent.Deny, Reason: "the turn ended first", Cause: agent.CauseWithdrawn}, nil)
	}
}

// Open returns the approval_requested event of each open request.
func (d *Desk) Open() []agent.Event {
	events := make([]agent.Event, len(d.open))
	for i, p := range d.open {
		events[i] = p.asked
	}
	return events
}

func (d *Desk) settle(p *pending, outcome agent.Event, answers map[string]string) {
	d.open = slices.DeleteFunc(d.open, func(other *pending) bool { return other == p })
	outcome.Type, outcome.RequestID, outcome.CallID = agent.TypeApprovalResolved, p.asked.RequestID, p.req.CallID
	d.config.Emit(outcome)
	verdict := Verdict{Allow: outcome.Decision != agent.Deny, Cause: outcome.Cause, Reason: outcome.Reason, Answers: answers}

	outcome.Reason = text.Shorten(outcome.Reason, 200)
	d.settled = append(d.settled[max(0, len(d.settled)-maxSettled+1):], outcome)
	p.answer(verdict)
}
