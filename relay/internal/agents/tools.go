package agents

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/agent"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/relay/internal/hub"
	"github.com/farhand/farhand/relay/internal/store"
)

func approvalID(session store.Session, request string) string {
	return store.DerivedID(session.Machine, session.ID, request)
}

var htmlEscapes = strings.NewReplacer(`\\`, `\\`, `\u003c`, "<", `\u003e`, ">", `\u0026`, "&")

// readable is the same JSON without the escapes that some encoders add for HTML, since people read it.
func readable(input json.RawMessage) json.RawMessage {
	if !bytes.Contains(input, []byte(`\u00`)) {
		return input
	}
	return json.RawMessage(htmlEscapes.Replace(string(input)))
}

// ask puts an agent's request in the inbox.
func (f *follower) ask(ctx context.Context, tx *store.Tx, e agent.Event, after *effects) error {
	open, err := tx.OpenToolApprovals(ctx, f.session.ID)
	if err != nil || len(open) >= agent.MaxOpenRequests || e.RequestID == "" {
		return err
	}
	a := newApproval(f.session, api.ApprovalTool, approvalID(f.session, e.RequestID))
	a.RequestID = e.RequestID
	a.Tool, a.Input, a.Summary, a.Diff, a.Plan, a.Always = e.Tool, readable(e.Input), e.Summary, e.Diff, e.Plan, e.Always
	a.ExpiresAt = hub.Time(e.ExpiresAt.UnixMilli())
	if len(e.Questions) > 0 {
		a.Questions, _ = store.PlainJSON(e.Questions)
	}
	if added, err := tx.AddApproval(ctx, a, approvalQuota); err != nil || !added {
		return err
	}
	after.approvals = append(after.approvals, a.ID)
	return f.OnApproval(ctx, tx, a.Approval, []string{f.session.User})
}

// decideTool stores the decision and its line for the agent together, or neither.
func (s *Service) decideTool(ctx context.Context, a store.Approval, v store.Verdict, in agent.Input) (won bool, err error) {
	in.ID = "decision:" + a.ID // whatever ids the clients chose, none is taken for a repeat of a prompt
	session := store.Session{Session: protocol.Session{ID: a.Session, User: a.User}, Machine: a.Machine}
	err = s.changeInput(ctx, session, func(tx *store.Tx) error {
		if won, err = tx.DecideApproval(ctx, a.ID, v); err != nil || !won {
			return err
		}
		_, err := tx.AddAgentInput(ctx, a.Session, stored(in), maxWaitingInput)
		return err
	})
	return won && err == nil, err
}

// settle records how a request ended. The agent has the last word, since its
// timeout may beat a decision that is under way.
func (f *follower) settle(ctx context.Context, tx *store.Tx, e agent.Event, after *effects) error {
	id := approvalID(f.session, e.RequestID)
	after.approvals = append(after.approvals, id)
	if e.Cause == agent.CausePerson {
		if confirmed, err := tx.ConfirmApproval(ctx, id); err != nil || confirmed {
			return err
		}
	}
	state, decision := api.ApprovalAllowed, api.Allow
	if e.Decision == agent.Deny {
		state, decision = api.ApprovalDenied, api.Deny
	}
	switch e.Cause {
	case agent.CauseTimeout:
		state = api.ApprovalExpired
	case agent.CauseWithdrawn:
		state, decision = api.ApprovalWithdrawn, ""
	}
	asked, err := tx.EndApproval(ctx, id, state, decision)
	detail := fmt.Sprintf("%s by %s: approval %s", decision, e.Cause, id)
	if !asked {
		after.approvals = nil
		detail = fmt.Sprintf("%s by %s: %s %s", decision, e.Cause, e.Tool, readable(e.Input))
	}
	if decision != "" {
		after.audit = append(after.audit, api.AuditEvent{
			User: f.session.User, Action: "approval.unasked", Machine: f.session.Machine, Session: f.session.ID, Detail: detail,
		})
	}
	return err
}

// withdraw ends the session's open approvals, but for those of the given requests.
func (f *follower) withdraw(ctx context.Context, tx *store.Tx, spared []string, after *effects) error {
	open, err := tx.OpenToolApprovals(ctx, f.session.ID)
	if err != nil {
		return err
	}
	for _, request := range spared {
		id := approvalID(f.session, request)
		open = slices.DeleteFunc(open, func(other string) bool { return other == id })
	}
	for _, id := range open {
		if _, err := tx.EndApproval(ctx, id, api.ApprovalWithdrawn, ""); err != nil {
			return err
		}
	}
	after.approvals = append(after.approvals, open...)
	return nil
}
