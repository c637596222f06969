package client

import (
	"context"
	"net/http"
	"net/url"

	"github.com/farhand/farhand/protocol/api"
)

func proposalPath(ref string) string { return "/v1/proposals/" + url.PathEscape(ref) }

// SubmitProposal asks for work, which is planned and then waits for an admin.
func (c *Client) SubmitProposal(ctx context.Context, r api.SubmitProposal) (p api.Proposal, err error) {
	err = c.Do(ctx, http.MethodPost, "/v1/proposals", r, &p)
	return p, err
}

// Proposals lists the caller's proposals; for an admin, all.
func (c *Client) Proposals(ctx context.Context) (all []api.Proposal, err error) {
	err = c.Do(ctx, http.MethodGet, "/v1/proposals", nil, &all)
	return all, err
}

// Proposal finds a proposal by its id, or a unique prefix of that.
func (c *Client) Proposal(ctx context.Context, ref string) (p api.Proposal, err error) {
	err = c.Do(ctx, http.MethodGet, proposalPath(ref), nil, &p)
	return p, err
}

// ApproveProposal has a proposal's newest plan carried out.
func (c *Client) ApproveProposal(ctx context.Context, ref string, r api.ApproveProposal) (p api.Proposal, err error) {
	err = c.Do(ctx, http.MethodPost, proposalPath(ref)+"/approve", r, &p)
	return p, err
}

// ReviseProposal asks for a new version of a plan.
func (c *Client) ReviseProposal(ctx context.Context, ref, note string) (p api.Proposal, err error) {
	err = c.Do(ctx, http.MethodPost, proposalPath(ref)+"/revise", api.ReviseProposal{Note: note}, &p)
	return p, err
}

// RejectProposal closes a proposal.
func (c *Client) RejectProposal(ctx context.Context, ref string) (p api.Proposal, err error) {
	err = c.Do(ctx, http.MethodPost, proposalPath(ref)+"/reject", nil, &p)
	return p, err
}

// EnrollTOTP makes a new secret. factor is needed if the caller has one already.
func (c *Client) EnrollTOTP(ctx context.Context, factor api.Factor) (e api.TOTPEnrollment, err error) {
	err = c.Do(ctx, http.MethodPost, "/v1/totp", factor, &e)
	return e, err
}

// ConfirmTOTP puts the new secret in force.
func (c *Client) ConfirmTOTP(ctx context.Context, code string) error {
	return c.Do(ctx, http.MethodPost, "/v1/totp/confirm", api.Factor{Code: code}, nil)
}
