package agentcli

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/farhand/farhand/protocol/agent"
)

const (
	maxQueued      = 1024
	maxQueuedBytes = 64 << 20
	maxSeen        = 1 << 16 // a writer repeats only its latest inputs
)

// idSet remembers the latest ids.
type idSet struct{ young, old map[string]bool }

// add reports whether id is new.
func (s *idSet) add(id string) bool {
	if s.young[id] || s.old[id] {
		return false
	}
	if s.young == nil || len(s.young) >= maxSeen {
		s.young, s.old = map[string]bool{}, s.young
	}
	s.young[id] = true
	return true
}

// accept acts on one line of the caller's input.
func (s *session) accept(next line) {
	if next.err == nil && strings.TrimSpace(string(next.data)) == "" {
		return
	}
	in, err := agent.Input{}, next.err
	if err == nil {
		in, err = agent.ParseInput(next.data)
	}
	if in.ID == "" || s.seen.add(in.ID) {
		if err == nil {
			err = s.act(in)
		}
		if err != nil {
			s.write(agent.Event{Type: agent.TypeError, Code: agent.CodeBadInput, ID: in.ID, RequestID: in.RequestID, Message: err.Error()})
			s.lastFailed = s.lastFailed || in.Type == agent.TypePrompt
		}
	}
	if in.ID != "" {
		s.write(agent.Event{Type: agent.TypeAck, ID: in.ID})
	}
}

func (s *session) act(in agent.Input) error {
	switch in.Type {
	case agent.TypePrompt:
		return s.enqueue(in)
	case agent.TypeDecision:
		s.desk.Decide(in)
	case agent.TypeInterrupt:
		s.interrupt()
	case agent.TypeSetMode:
		if s.launch.Plan {
			return errors.New("the planner has no other mode")
		}
		mode, _ := agent.ParseMode(string(in.Mode)) // validated with the input
		if planning := mode == agent.ModePlan; planning != (s.mode == agent.ModePlan) {
			s.driver.SetPlanning(planning)
		}
		s.setMode(mode)
	case agent.TypeSync:
		s.write(s.conversation)
		for _, request := range s.desk.Open() {
			s.write(request)
		}
		s.announce(true)
	}
	return nil
}

func (s *session) enqueue(prompt agent.Input) error {
	size := 0
	for _, queued := range s.queue {
		size += len(queued.Text)
		for _, image := range queued.Images {
			size += len(image.Data)
		}
	}
	if len(s.queue) >= maxQueued || size >= maxQueuedBytes {
		return fmt.Errorf("the queue is full (%d prompts or %d MiB); send this one again after a result", maxQueued, maxQueuedBytes>>20)
	}
	s.queue = append(s.queue, prompt)
	s.write(agent.Event{Type: agent.TypePrompt, ID: prompt.ID, By: prompt.By, Text: prompt.Text, ImageCount: len(prompt.Images)})
	return nil
}

func (s *session) interrupt() {
	if s.busy() && !s.interrupting {
		s.interrupting, s.deadline = true, time.Now().Add(interruptTimeout)
		s.driver.Interrupt()
	}
	s.desk.EndTurn() // nothing can be allowed once the turn was told to stop
}

func (s *session) setMode(mode agent.Mode) {
	s.mode = mode
	s.desk.SetMode(mode)
}

// announce writes the state if it changed, or if forced to.
func (s *session) announce(force bool) {
	now := agent.Event{Type: agent.TypeState, State: agent.StateIdle, Mode: s.mode, Queued: len(s.queue)}
	for _, request := range s.desk.Open() {
		now.Pending = append(now.Pending, request.RequestID)
	}
	if len(now.Pending) > 0 {
		now.State = agent.StateWaiting
	} else if s.busy() {
		now.State = agent.StateWorking
	}
	last := s.announced
	if force || now.State != last.State || now.Mode != last.Mode || now.Queued != last.Queued || !slices.Equal(now.Pending, last.Pending) {
		s.announced = now
		s.write(now)
	}
}
