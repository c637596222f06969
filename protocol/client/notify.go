package client

import (
	"context"
	"net/http"

	"github.com/farhand/farhand/protocol/api"
)

// AddTarget adds a place where the caller is notified.
func (c *Client) AddTarget(ctx context.Context, r api.AddTarget) (api.Target, error) {
	return exchange[api.Target](ctx, c, http.MethodPost, "/v1/notify", r)
}

// Targets lists the places where the caller is notified.
func (c *Client) Targets(ctx context.Context) ([]api.Target, error) {
	return exchange[[]api.Target](ctx, c, http.MethodGet, "/v1/notify", nil)
}

// RemoveTarget removes a target by its id, or a unique prefix of that.
func (c *Client) RemoveTarget(ctx context.Context, ref string) error {
	return c.Do(ctx, http.MethodDelete, "/v1/notify/"+segment(ref), nil, nil)
}

// TestTarget sends a target a message. The Error of the result tells the outcome.
func (c *Client) TestTarget(ctx context.Context, ref string) (api.Target, error) {
	return exchange[api.Target](ctx, c, http.MethodPost, "/v1/notify/"+segment(ref)+"/test", nil)
}
