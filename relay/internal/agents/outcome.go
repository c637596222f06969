package agents

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/agent"
	"github.com/farhand/farhand/protocol/link"
)

// Outcome is how an agent's last turn ended.
type Outcome struct {
	OK    bool
	Text  string // the turn's last text
	Error string // why it is not OK
}

// Outcome waits for a session to end, through any absence of its machine. A
// session that writes more than limit bytes, if that is set, is stopped and fails.
func (s *Service) Outcome(ctx context.Context, sessionID string, limit int) (Outcome, error) {
	var backoff link.Backoff
	for {
		outcome, err := s.readOutcome(ctx, sessionID, limit)
		if refusal, ok := errors.AsType[*protocol.Error](err); err == nil || ok && !refusal.Temporary() {
			return outcome, err
		}
		if err := backoff.Wait(ctx); err != nil {
			return Outcome{}, err
		}
	}
}

func (s *Service) readOutcome(ctx context.Context, sessionID string, limit int) (outcome Outcome, err error) {
	session, err := s.hub.Session(ctx, sessionID)
	if err != nil {
		return outcome, err
	}
	var failure string
	o := output{limit: uint64(limit), line: func(line []byte, _ uint64) error {
		switch e, _ := agent.ParseEvent(line); e.Type {
		case agent.TypeResult:
			if outcome = (Outcome{OK: e.Succeeded(), Text: e.Summary}); !outcome.OK {
				failure = cmp.Or(e.Summary, failure)
			}
		case agent.TypeError:
			failure = e.Message
		}
		return nil
	}}
	exit, err := s.readAll(ctx, session.Machine, protocol.Open{Session: session.ID, Caller: callerFor(session)}, &o)
	switch {
	case errors.Is(err, errTooMuch):
		return Outcome{Error: "the agent wrote more than the relay reads"}, s.Stop(ctx, session.ID)
	case err != nil, outcome.OK:
		return outcome, err
	}
	return Outcome{Error: explain(exit, failure, &o)}, nil
}

// explain says why a command failed, with what it said itself if that is known.
func explain(exit *protocol.Exit, said string, o *output) string {
	switch {
	case exit.Error != nil:
		return exit.Error.Message
	case exit.TimedOut:
		return "it ran out of time"
	}
	return cmp.Or(said, strings.TrimSpace(string(o.complaints)), fmt.Sprintf("it ended with status %d", exit.Status()))
}
