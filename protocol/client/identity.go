package client

import (
	"context"
	"net/http"
	"net/url"

	"github.com/farhand/farhand/protocol/api"
)

// Me says who the client is logged in as.
func (c *Client) Me(ctx context.Context) (api.Me, error) {
	return exchange[api.Me](ctx, c, http.MethodGet, "/v1/me", nil)
}

// CreateToken makes a login or enrollment token.
func (c *Client) CreateToken(ctx context.Context, req api.TokenRequest) (api.Token, error) {
	return exchange[api.Token](ctx, c, http.MethodPost, "/v1/tokens", req)
}

// Tokens lists the user's tokens that still work, or for an admin everybody's.
func (c *Client) Tokens(ctx context.Context) ([]api.Token, error) {
	return exchange[[]api.Token](ctx, c, http.MethodGet, "/v1/tokens", nil)
}

// Revoke ends the token, device or share with this id, and cuts its connections.
func (c *Client) Revoke(ctx context.Context, id string) error {
	return c.Do(ctx, http.MethodDelete, "/v1/tokens/"+segment(id), nil, nil)
}

// Users lists the relay's users.
func (c *Client) Users(ctx context.Context) ([]api.User, error) {
	return exchange[[]api.User](ctx, c, http.MethodGet, "/v1/users", nil)
}

// SetRole changes a user's role.
func (c *Client) SetRole(ctx context.Context, user string, change api.RoleChange) error {
	return c.Do(ctx, http.MethodPatch, "/v1/users/"+segment(user), change, nil)
}

// RemoveUser revokes all of a user's tokens, devices and links.
func (c *Client) RemoveUser(ctx context.Context, user string) error {
	return c.Do(ctx, http.MethodDelete, "/v1/users/"+segment(user), nil, nil)
}

// LoginLink makes a link that signs one browser in.
func (c *Client) LoginLink(ctx context.Context) (api.LoginLink, error) {
	return exchange[api.LoginLink](ctx, c, http.MethodPost, "/v1/signin/links", nil)
}

// Devices lists the browsers in which the user is signed in.
func (c *Client) Devices(ctx context.Context) ([]api.Device, error) {
	return exchange[[]api.Device](ctx, c, http.MethodGet, "/v1/devices", nil)
}

// Share opens a session to a user, or to whoever holds a new link.
func (c *Client) Share(ctx context.Context, req api.ShareRequest) (api.Share, error) {
	return exchange[api.Share](ctx, c, http.MethodPost, "/v1/shares", req)
}

// Shares lists the live shares that the user may revoke.
func (c *Client) Shares(ctx context.Context) ([]api.Share, error) {
	return exchange[[]api.Share](ctx, c, http.MethodGet, "/v1/shares", nil)
}

// Audit returns a page of the audit log. See api.AuditEvent for the filter's keys.
func (c *Client) Audit(ctx context.Context, filter url.Values) ([]api.AuditEvent, error) {
	return exchange[[]api.AuditEvent](ctx, c, http.MethodGet, "/v1/audit?"+filter.Encode(), nil)
}

// EnrollTOTP makes a new secret. factor is needed if the caller has one already.
func (c *Client) EnrollTOTP(ctx context.Context, factor api.Factor) (api.TOTPEnrollment, error) {
	return exchange[api.TOTPEnrollment](ctx, c, http.MethodPost, "/v1/totp", factor)
}

// ConfirmTOTP puts the new secret in force.
func (c *Client) ConfirmTOTP(ctx context.Context, code string) error {
	return c.Do(ctx, http.MethodPost, "/v1/totp/confirm", api.Factor{Code: code}, nil)
}
