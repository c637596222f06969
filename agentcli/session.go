// Package agentcli runs one conversation with a coding agent behind the contract of protocol/agent.
//
// One goroutine, the session loop, owns all state. Readers feed it lines from the caller and from the
// agent, so approvals, interrupts and turn ends that race are simply put in order.
package agentcli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/farhand/farhand/agentcli/internal/approval"
	"github.com/farhand/farhand/agentcli/internal/driver"
	"github.com/farhand/farhand/protocol/agent"
)

const (
	startTimeout     = 5 * time.Minute  // codex indexes every past conversation on its first start
	interruptTimeout = 30 * time.Second // then the agent counts as hung
	exitTimeout      = 30 * time.Second
	stopTimeout      = 4 * time.Second // a holder allows 5 s between TERM and KILL

	// clockCheck bounds how late a timeout is noticed after a sleep, which timers do not count.
	clockCheck = time.Minute
)

// ErrTurnFailed is returned by [Run] when all went well but for the last turn.
var ErrTurnFailed = errors.New("the last turn did not succeed")

// program is a running agent.
type program interface {
	// Lines is closed once the program has ended and its output is read.
	Lines() <-chan line
	Send(message []byte) error
	CloseInput()
	// Kill ends it and all that it started, and describes how it ended.
	Kill() string
}

// A session goes starting → serving → closing, and may skip ahead.
type phase int

const (
	starting phase = iota
	serving
	closing // no more turns start
)

// turn is a prompt that the agent works on.
type turn struct {
	prompt agent.Input
	grants []string // withheld ones that might explain a failure
}

type session struct {
	launch  driver.Launch
	box     box
	out     *json.Encoder
	desk    *approval.Desk
	driver  driver.Driver
	program program
	config  *configWatch

	phase        phase
	deadline     time.Time // for the start, an interrupt or the exit; zero if none
	failure      error
	conversation agent.Event
	mode         agent.Mode
	announced    agent.Event // the last state event

	seen       idSet
	queue      []agent.Input
	inputEnded bool

	turn         *turn // the running prompt's
	unprompted   bool  // the agent works by itself, as when a background command ends
	interrupting bool
	lastFailed   bool
}

func newSession(launch driver.Launch, box box, out io.Writer) *session {
	s := &session{launch: launch, box: box, out: json.NewEncoder(out), mode: cmp.Or(launch.Mode, agent.ModeDefault)}
	s.out.SetEscapeHTML(false)
	s.desk = approval.New(approval.Config{Dir: launch.Dir, Timeout: launch.ApprovalTimeout, OnTimeout: launch.OnTimeout, Emit: s.write})
	s.desk.SetMode(s.mode)
	return s
}

// serve runs until the agent has ended.
func (s *session) serve(ctx context.Context, input <-chan line) error {
	s.deadline = time.Now().Add(startTimeout)
	s.driver.Start()
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for stop, output := ctx.Done(), s.program.Lines(); s.failure == nil; {
		// A select picks at random, and no turn may start once the session was told to end.
		if stop != nil && ctx.Err() != nil {
			stop = nil
			s.stop()
		}
		s.advance()
		s.setTimer(timer)
		accepted := input
		if s.phase != serving || s.inputEnded {
			accepted = nil
		}
		select {
		case <-stop:
		case <-timer.C:
			s.desk.Expire()
			if !s.deadline.IsZero() && !time.Now().Before(s.deadline) {
				return s.finish(ctx, s.overdue())
			}
		case next, ok := <-accepted:
			if s.inputEnded = !ok; ok {
				s.accept(next)
			}
		case next, ok := <-output:
			if !ok {
				return s.finish(ctx, s.exited(ctx))
			}
			s.handle(next)
		}
	}
	return s.finish(ctx, s.failure)
}

func (s *session) setTimer(timer *time.Timer) {
	timer.Stop()
	next := s.desk.Deadline()
	if next.IsZero() || !s.deadline.IsZero() && s.deadline.Before(next) {
		next = s.deadline
	}
	if !next.IsZero() {
		timer.Reset(min(time.Until(next), clockCheck))
	}
}

func (s *session) handle(next line) {
	if next.err != nil {
		// The line might have been a request or the turn's end, so going on could wait for ever.
		s.Fail(driver.Errorf(agent.CodeCrashed, "%s printed a %v", s.launch.Agent, next.err))
		return
	}
	s.driver.Handle(next.data)
}

func (s *session) busy() bool { return s.turn != nil || s.unprompted }

// advance starts whatever is due, and announces the state if it changed.
func (s *session) advance() {
	if s.inputEnded {
		s.desk.Abandon()
	}
	if s.phase == serving && !s.busy() {
		if len(s.queue) > 0 {
			s.startTurn()
		} else if s.inputEnded {
			s.phase, s.deadline = closing, time.Now().Add(exitTimeout)
		}
	}
	if s.phase == closing && !s.busy() {
		s.program.CloseInput()
	}
	if s.phase == serving {
		s.announce(false)
	}
}

func (s *session) startTurn() {
	s.turn = &turn{prompt: s.queue[0]}
	s.queue = slices.Delete(s.queue, 0, 1)
	s.desk.Preapprove(s.turn.prompt.Preapproved)
	s.driver.Prompt(s.turn.prompt)
}

// stop winds the session up cooperatively: a turn that finishes first keeps its result.
func (s *session) stop() {
	s.reportConfig() // now, in case there is no later
	s.interrupt()
	s.phase, s.deadline = closing, time.Now().Add(stopTimeout)
}

func (s *session) overdue() error {
	switch s.phase {
	case starting:
		return driver.Errorf(agent.CodeCrashed, "%s did not start within %v; run farhand-agent doctor on the machine", s.launch.Agent, startTimeout)
	case serving:
		return driver.Errorf(agent.CodeCrashed, "%s did not stop within %v, so it was ended%s", s.launch.Agent, interruptTimeout, s.resumeHint())
	}
	return nil
}

func (s *session) exited(ctx context.Context) error {
	if s.phase == closing || ctx.Err() != nil {
		return nil
	}
	return driver.Errorf(agent.CodeCrashed, "%s ended unexpectedly (%s)%s", s.launch.Agent, s.program.Kill(), s.resumeHint())
}

func (s *session) resumeHint() string {
	if s.conversation.ConversationID == "" || s.launch.Plan {
		return ""
	}
	return "; go on with --resume " + s.conversation.ConversationID
}

// finish ends the agent, and gives every request and every prompt its one outcome.
func (s *session) finish(ctx context.Context, failure error) error {
	s.phase = closing
	s.program.Kill()
	s.desk.EndTurn()
	s.reportConfig()
	summary := "the session ended first"
	if failure != nil {
		summary = failure.Error()
		s.write(errorEvent(failure))
	}
	result := agent.Event{Type: agent.TypeResult, OK: new(false), Summary: summary, Interrupted: failure == nil || s.interrupting}
	if s.turn != nil {
		s.queue = append([]agent.Input{s.turn.prompt}, s.queue...)
	}
	for _, prompt := range s.queue {
		result.PromptID = prompt.ID
		s.write(result)
	}
	switch {
	case failure != nil:
		return failure
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case s.lastFailed:
		return ErrTurnFailed
	}
	return nil
}

func (s *session) write(event agent.Event) {
	if err := s.out.Encode(stamped(event)); err != nil {
		s.Fail(err)
	}
}

func stamped(event agent.Event) agent.Event {
	event.Time = time.Now().UTC().Truncate(time.Millisecond)
	return event
}

func errorEvent(err error) agent.Event {
	event := agent.Event{Type: agent.TypeError, Message: err.Error()}
	if coded, ok := errors.AsType[*driver.Error](err); ok {
		event.Code = coded.Code
	}
	return event
}
