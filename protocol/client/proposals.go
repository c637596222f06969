package client

import (
	"context"
	"net/http"

	"github.com/farhand/farhand/protocol/api"
)

// SubmitProposal asks for work, which is planned and then waits for an admin.
func (c *Client) SubmitProposal(ctx context.Context, r api.SubmitProposal) (api.Proposal, error) {
	return exchange[api.Proposal](ctx, c, http.MethodPost, "/v1/proposals", r)
}

// Proposals lists the caller's proposals; for an admin, all.
func (c *Client) Proposals(ctx context.Context) ([]api.Proposal, error) {
	return exchange[[]api.Proposal](ctx, c, http.MethodGet, "/v1/proposals", nil)
}

// Proposal finds a proposal by its id, or a unique prefix of that.
func (c *Client) Proposal(ctx context.Context, ref string) (api.Proposal, error) {
	return exchange[api.Proposal](ctx, c, http.MethodGet, proposalPath(ref), nil)
}

// ApproveProposal has a proposal's newest plan carried out.
func (c *Client) ApproveProposal(ctx context.Context, ref string, r api.ApproveProposal) (api.Proposal, error) {
	return exchange[api.Proposal](ctx, c, http.MethodPost, proposalPath(ref)+"/approve", r)
}

// ReviseProposal asks for a new version of a plan.
func (c *Client) ReviseProposal(ctx context.Context, ref, note string) (api.Proposal, error) {
	return exchange[api.Proposal](ctx, c, http.MethodPost, proposalPath(ref)+"/revise", api.ReviseProposal{Note: note})
}

// RejectProposal closes a proposal.
func (c *Client) RejectProposal(ctx context.Context, ref string) (api.Proposal, error) {
	return exchange[api.Proposal](ctx, c, http.MethodPost, proposalPath(ref)+"/reject", nil)
}
