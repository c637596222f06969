// Package mockmodel is a scripted stand-in for the model APIs behind claude and codex, so that tests
// can run the real programs with no account.
//
// It keeps no state for a conversation: the last directive in the user's messages scripts the reply.
// A directive runs to the end of its line.
//
//	(none)             the text "mock reply"
//	@@say TEXT         that text; \n stands for a line break and \@ for @, so a reply can hold directives
//	@@sh COMMAND       a shell call
//	@@write PATH TEXT  creates a file (for claude, PATH is absolute)
//	@@tool NAME JSON   any tool call
//	@@js CODE          a call of codex's JavaScript tool
//	@@http STATUS      that HTTP error
//	@@hang             the text "tick", then nothing until the agent hangs up
//	@@history          a text that lists every directive in the request
//
// The directives of one message run in order, one model request each. After the last tool call the
// reply is "done: " and that call's output.
package mockmodel

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// Server is a mock model on loopback.
type Server struct {
	URL string // claude's ANTHROPIC_BASE_URL; codex's base_url is this with /v1

	mu       sync.Mutex
	requests []string
	script   func(body string) string
}

// Start serves until the test ends.
func Start(t testing.TB) *Server {
	s := &Server{}
	server := httptest.NewServer(s)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	s.URL = server.URL
	return s
}

// Requests returns the body of every request so far.
func (s *Server) Requests() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Saw reports whether any request so far held text, which must need no escaping in JSON.
func (s *Server) Saw(text string) bool {
	return slices.ContainsFunc(s.Requests(), func(body string) bool { return strings.Contains(body, text) })
}

// Script lets f choose the directives for each request, in place of those in the last prompt.
// It may block, to hold a turn open. If it returns "", the prompt's own directives apply.
func (s *Server) Script(f func(body string) string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.script = f
}

// ServeHTTP answers Anthropic's Messages API and OpenAI's Responses API.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	codex := strings.HasSuffix(r.URL.Path, "/responses")
	if r.Method != http.MethodPost || !codex && !strings.HasSuffix(r.URL.Path, "/v1/messages") {
		fail(w, http.StatusNotFound)
		return
	}
	body, err := io.ReadAll(r.Body)
	var req request
	if err != nil || json.Unmarshal(body, &req) != nil {
		fail(w, http.StatusBadRequest)
		return
	}
	s.mu.Lock()
	s.requests = append(s.requests, string(body))
	script := s.script
	s.mu.Unlock()

	c := req.conversation()
	if script != nil {
		if steps := directives(script(string(body))); len(steps) > 0 {
			c.steps = steps
		}
	}
	next := c.next(codex)
	switch {
	case next.status != 0:
		fail(w, next.status)
	case codex:
		streamOpenAI(w, r, next)
	case !req.Stream:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(anthropicMessage(req.Model, []any{object{"type": "text", "text": "mock"}}, "end_turn"))
	default:
		streamAnthropic(w, r, req.Model, next)
	}
}

func fail(w http.ResponseWriter, status int) {
	kind := map[int]string{
		400: "invalid_request_error", 401: "authentication_error", 404: "not_found_error", 429: "rate_limit_error",
	}[status]
	if kind == "" {
		kind = "api_error"
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(object{"type": "error", "error": object{"type": kind, "message": "mock " + strconv.Itoa(status)}})
}
