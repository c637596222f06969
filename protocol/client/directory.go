package client

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"iter"
	"net/http"

	"github.com/farhand/farhand/protocol/api"
)

// Machines lists the machines that the caller owns or may use.
func (c *Client) Machines(ctx context.Context) ([]api.Machine, error) {
	return exchange[[]api.Machine](ctx, c, http.MethodGet, "/v1/machines", nil)
}

// Machine describes one machine.
func (c *Client) Machine(ctx context.Context, name string) (api.Machine, error) {
	return exchange[api.Machine](ctx, c, http.MethodGet, machinePath(name), nil)
}

// RemoveMachine revokes a machine's enrollment and forgets its sessions.
func (c *Client) RemoveMachine(ctx context.Context, name string) error {
	return c.Do(ctx, http.MethodDelete, machinePath(name), nil, nil)
}

// Sessions lists the sessions that the caller may see, oldest first; with all, ended ones too.
func (c *Client) Sessions(ctx context.Context, all bool) ([]api.Session, error) {
	return exchange[[]api.Session](ctx, c, http.MethodGet, listPath("/v1/sessions", all), nil)
}

// Session finds a session by its id, a unique prefix of that, or its name.
func (c *Client) Session(ctx context.Context, ref string) (api.Session, error) {
	return exchange[api.Session](ctx, c, http.MethodGet, sessionPath(ref), nil)
}

// Events yields changes as they happen, a sync first. The last pair says why the stream ended.
func (c *Client) Events(ctx context.Context) iter.Seq2[api.Event, error] {
	return func(yield func(api.Event, error) bool) {
		response, err := c.Request(ctx, http.MethodGet, "/v1/events", nil)
		if err != nil {
			yield(api.Event{}, err)
			return
		}
		defer response.Body.Close()
		lines := bufio.NewScanner(response.Body)
		lines.Buffer(nil, maxResponse)
		for lines.Scan() {
			var e api.Event
			data, ok := bytes.CutPrefix(lines.Bytes(), []byte("data: "))
			if ok && json.Unmarshal(data, &e) == nil && e.Type != "" && !yield(e, nil) {
				return
			}
		}
		if err = lines.Err(); err == nil {
			err = io.ErrUnexpectedEOF
		}
		yield(api.Event{}, c.relay.Unreachable(err))
	}
}
