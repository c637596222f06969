// Package client drives machines through a Farhand relay. The farhand command
// is built on it. Failures that the relay or a machine reports are *protocol.Error.
package client

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"time"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/link"
)

const (
	// requestTimeout bounds a request whose context has no deadline.
	requestTimeout = 3 * time.Minute
	maxResponse    = 64 << 20
)

// Client talks to one relay as one user. It is safe for concurrent use.
type Client struct {
	relay link.Relay
	http  *http.Client
	dial  func(ctx context.Context, machine string) (*link.Link, error)
}

// New returns a client. It does not connect yet.
func New(relay link.Relay) *Client {
	return &Client{relay: relay, http: relay.HTTPClient(), dial: func(ctx context.Context, machine string) (*link.Link, error) {
		return relay.Dial(ctx, api.LinkPath(machine))
	}}
}

// Local returns a client whose links come from dial. It makes no HTTP requests.
// Like package link, it is for Farhand's own parts and may change in any release.
func Local(dial func(ctx context.Context, machine string) (*link.Link, error)) *Client {
	return &Client{dial: dial, http: new(http.Client)}
}

// URL is the relay's address.
func (c *Client) URL() string { return c.relay.URL }

// Close closes idle connections. Attachments go on.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Do sends in as JSON to a route, and decodes the answer into out. Either may be nil.
func (c *Client) Do(ctx context.Context, method, path string, in, out any) error {
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, requestTimeout)
		defer cancel()
	}
	response, err := c.Request(ctx, method, path, in)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxResponse))
	if err != nil {
		return c.relay.Unreachable(err)
	}
	if out != nil {
		if err := json.Unmarshal(body, out); err != nil {
			return protocol.Errorf(protocol.CodeUnavailable, "%s does not answer as a relay does: %v", c.relay.URL, err).
				WithHint("check the address, and any proxy in front of the relay")
		}
	}
	return nil
}

// Request is Do for an answer that is read as it comes. The caller closes its body.
func (c *Client) Request(ctx context.Context, method, path string, in any) (*http.Response, error) {
	var body bytes.Buffer
	if in != nil {
		encoder := json.NewEncoder(&body)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(in); err != nil {
			return nil, err
		}
	}
	if body.Len() > protocol.MaxBody {
		return nil, protocol.Errorf(protocol.CodeLimit, "a request of %d bytes passes the limit of 4 MiB", body.Len())
	}
	request, err := http.NewRequestWithContext(ctx, method, c.relay.URL+path, &body)
	if err != nil {
		return nil, err
	}
	if c.relay.Secret != "" {
		request.Header.Set("Authorization", "Bearer "+c.relay.Secret)
	}
	if in != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, c.relay.Unreachable(err)
	}
	if response.StatusCode/100 != 2 {
		defer response.Body.Close()
		return nil, c.relay.Refusal(response)
	}
	return response, nil
}

// Dial opens a link to a machine, on which to open channels. The caller closes it.
// Like package link, it is for Farhand's own parts and may change in any release.
func (c *Client) Dial(ctx context.Context, machine string) (*link.Mux, error) {
	if !protocol.ValidName(machine) {
		return nil, protocol.Errorf(protocol.CodeInvalid, "%.70q is not a machine's name", machine).WithHint("list them with: farhand machines")
	}
	l, err := c.dial(ctx, machine)
	if err != nil {
		return nil, err
	}
	mux := link.NewMux(l)
	// If the relay has hung up already, the first Open learns why.
	_ = l.Send(0, protocol.Hello{Version: protocol.Version(), Features: protocol.Features()})
	return mux, nil
}

// exchange is Do for a route that answers with a T.
func exchange[T any](ctx context.Context, c *Client, method, path string, in any) (out T, err error) {
	err = c.Do(ctx, method, path, in, &out)
	return out, err
}
