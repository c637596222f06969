package client

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/link"
)

// repeatFor covers a relay's restart, or a move to another node.
const repeatFor = 15 * time.Second

// post sends a request that carries an id, and repeats it for a while if the
// relay or its answer is lost. For longer, call again with the same id.
func (c *Client) post(ctx context.Context, path string, in, out any) error {
	var backoff link.Backoff
	for start := time.Now(); ; {
		err := c.Do(ctx, http.MethodPost, path, in, out)
		if !protocol.HasCode(err, protocol.CodeUnavailable) || time.Since(start) > repeatFor || backoff.Wait(ctx) != nil {
			return err
		}
	}
}

// StartAgent starts a coding agent. Attach to the session as a viewer to read its events.
func (c *Client) StartAgent(ctx context.Context, machine string, request api.StartAgent) (session api.Session, err error) {
	request.ID = cmp.Or(request.ID, protocol.NewID())
	err = c.post(ctx, machinePath(machine)+"/agents", request, &session)
	return session, err
}

// Conversations lists the past conversations in a project or, if that is empty, in all.
func (c *Client) Conversations(ctx context.Context, machine, project string) ([]api.Conversation, error) {
	return exchange[[]api.Conversation](ctx, c, http.MethodGet, machinePath(machine)+"/conversations?project="+url.QueryEscape(project), nil)
}

// Prompt queues a turn in an agent's session.
func (c *Client) Prompt(ctx context.Context, session string, prompt api.Prompt) (receipt api.Receipt, err error) {
	prompt.ID = cmp.Or(prompt.ID, protocol.NewID())
	err = c.post(ctx, sessionPath(session)+"/prompt", prompt, &receipt)
	return receipt, err
}

// Interrupt ends an agent's running turn.
func (c *Client) Interrupt(ctx context.Context, session string) (receipt api.Receipt, err error) {
	err = c.post(ctx, sessionPath(session)+"/interrupt", api.Interrupt{ID: protocol.NewID()}, &receipt)
	return receipt, err
}

// SetMode changes what an agent may do unasked.
func (c *Client) SetMode(ctx context.Context, session, mode string) (receipt api.Receipt, err error) {
	err = c.post(ctx, sessionPath(session)+"/mode", api.SetMode{ID: protocol.NewID(), Mode: mode}, &receipt)
	return receipt, err
}

// Finish ends an agent's input: it answers the queued prompts, and exits.
func (c *Client) Finish(ctx context.Context, session string) error {
	return c.post(ctx, sessionPath(session)+"/finish", struct{}{}, nil)
}

// Restart goes on with an agent's conversation in a new session, with more grants.
func (c *Client) Restart(ctx context.Context, session string, grants []string) (restarted api.Session, err error) {
	err = c.post(ctx, sessionPath(session)+"/restart", api.Restart{ID: protocol.NewID(), Grants: grants}, &restarted)
	return restarted, err
}

// Handoff ends an agent's session, and says how to continue it at the machine.
func (c *Client) Handoff(ctx context.Context, session string) (handoff api.Handoff, err error) {
	err = c.post(ctx, sessionPath(session)+"/handoff", struct{}{}, &handoff)
	return handoff, err
}

// Approvals lists what waits for the caller's answer; with all, the latest settled ones too.
func (c *Client) Approvals(ctx context.Context, all bool) ([]api.Approval, error) {
	return exchange[[]api.Approval](ctx, c, http.MethodGet, listPath("/v1/approvals", all), nil)
}

// Approval finds an approval by its id or a unique prefix.
func (c *Client) Approval(ctx context.Context, ref string) (api.Approval, error) {
	return exchange[api.Approval](ctx, c, http.MethodGet, "/v1/approvals/"+segment(ref), nil)
}

// Decide answers an approval.
func (c *Client) Decide(ctx context.Context, ref string, decision api.Decision) (approval api.Approval, err error) {
	decision.ID = cmp.Or(decision.ID, protocol.NewID())
	err = c.post(ctx, "/v1/approvals/"+segment(ref)+"/decision", decision, &approval)
	return approval, err
}

// DecideRequest is Decide by the request_id of an agent's event.
func (c *Client) DecideRequest(ctx context.Context, session, requestID string, decision api.Decision) (approval api.Approval, err error) {
	decision.ID = cmp.Or(decision.ID, protocol.NewID())
	err = c.post(ctx, sessionPath(session)+"/approvals/"+segment(requestID), decision, &approval)
	return approval, err
}
