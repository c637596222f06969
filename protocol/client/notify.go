package client

import (
	"context"
	"net/http"
	"net/url"

	"github.com/farhand/farhand/protocol/api"
)

// AddTarget adds a place where the caller is notified.
func (c *Client) AddTarget(ctx context.Context, r api.AddTarget) (t api.Target, err error) {
	err = c.Do(ctx, http.MethodPost, "/v1/notify", r, &t)
	return t, err
}

// Targets lists the places where the caller is notified.
func (c *Client) Targets(ctx context.Context) (all []api.Target, err error) {
	err = c.Do(ctx, http.MethodGet, "/v1/notify", nil, &all)
	return all, err
}

// RemoveTarget removes a target by its id, or a unique prefix of that.
func (c *Client) RemoveTarget(ctx context.Context, ref string) error {
	return c.Do(ctx, http.MethodDelete, "/v1/notify/"+url.PathEscape(ref), nil, nil)
}

// TestTarget sends a target a message. The Error of the result tells the outcome.
func (c *Client) TestTarget(ctx context.Context, ref string) (t api.Target, err error) {
	err = c.Do(ctx, http.MethodPost, "/v1/notify/"+url.PathEscape(ref)+"/test", nil, &t)
	return t, err
}
