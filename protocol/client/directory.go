package client

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"iter"
	"net/http"
	"net/url"

	"github.com/farhand/farhand/protocol/api"
)

// Machines lists the machines that the caller owns or may use.
func (c *Client) Machines(ctx context.Context) (machines []api.Machine, err error) {
	err = c.Do(ctx, http.MethodGet, "/v1/machines", nil, &machines)
	return machines, err
}

// Machine describes one machine.
func (c *Client) Machine(ctx context.Context, name string) (machine api.Machine, err error) {
	err = c.Do(ctx, http.MethodGet, machinePath(name), nil, &machine)
	return machine, err
}

// RemoveMachine revokes a machine's enrollment and forgets its sessions.
func (c *Client) RemoveMachine(ctx context.Context, name string) error {
	return c.Do(ctx, http.MethodDelete, machinePath(name), nil, nil)
}

// Sessions lists the sessions that the caller may see, oldest first; with all, ended ones too.
func (c *Client) Sessions(ctx context.Context, all bool) (sessions []api.Session, err error) {
	path := "/v1/sessions"
	if all {
		path += "?all=1"
	}
	err = c.Do(ctx, http.MethodGet, path, nil, &sessions)
	return sessions, err
}

// Session finds a session by its id, a unique prefix of that, or its name.
func (c *Client) Session(ctx context.Context, ref string) (session api.Session, err error) {
	err = c.Do(ctx, http.MethodGet, sessionPath(ref), nil, &session)
	return session, err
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

func machinePath(name string) string { return "/v1/machines/" + segment(name) }
func sessionPath(ref string) string  { return "/v1/sessions/" + segment(ref) }

// segment makes what a user typed one part of a path. A server would clean
// away one that is empty or only dots, and so answer another route.
func segment(typed string) string {
	if typed == "" || typed == "." || typed == ".." {
		typed = "'" + typed + "'"
	}
	return url.PathEscape(typed)
}
