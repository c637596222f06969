package relay

import (
	"cmp"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/relay/internal/auth"
)

const (
	everybody = "admin operator viewer proposer link runner nobody"
	loggedIn  = "admin operator viewer proposer link"
	watchers  = "admin operator viewer link"
	people    = "admin operator viewer"
	operators = "admin operator"
	proposers = "admin operator proposer"
)

// whoMayCall says who gets as far as each route's handler. It is written apart
// from the routes, so that opening one up takes two deliberate changes.
var whoMayCall = map[string]string{
	"GET /healthz":                  everybody,
	"POST /v1/enroll":               everybody,
	"GET /v1/signin":                everybody,
	"POST /v1/signin/link":          everybody,
	"POST /v1/signin/share":         everybody,
	"POST /v1/signin/passkey/begin": everybody,
	"POST /v1/signin/passkey":       everybody,
	"GET /v1/signin/sso":            everybody,
	"GET /v1/signin/sso/callback":   everybody,
	"POST /v1/signin/sso/token":     everybody,

	"DELETE /v1/enrollment": "runner",

	"GET /v1/me":                  loggedIn,
	"POST /v1/signout":            loggedIn,
	"DELETE /v1/tokens/{id}":      loggedIn,
	"GET /v1/tokens":              people,
	"POST /v1/tokens":             people,
	"POST /v1/signin/links":       people,
	"GET /v1/devices":             people,
	"DELETE /v1/devices/{id}":     people,
	"GET /v1/passkeys":            people,
	"POST /v1/passkeys":           people,
	"POST /v1/passkeys/begin":     people,
	"POST /v1/passkeys/challenge": people,
	"DELETE /v1/passkeys/{id}":    people,
	"GET /v1/shares":              people,
	"POST /v1/shares":             operators,
	"DELETE /v1/shares/{id}":      people,

	"GET /v1/users":           "admin",
	"PATCH /v1/users/{name}":  "admin",
	"DELETE /v1/users/{name}": "admin",
	"GET /v1/audit":           "admin",

	"GET /readyz":    everybody,
	"GET /metrics":   "admin",
	"GET /v1/runner": "runner",
	"GET /v1/cluster/machines/{machine}/link": everybody,

	"GET /v1/machines/{machine}/link": watchers,
	"GET /v1/machines":                people,
	"GET /v1/machines/{machine}":      people,
	"DELETE /v1/machines/{machine}":   operators,
	"GET /v1/sessions":                watchers,
	"GET /v1/sessions/{session}":      watchers,
	"GET /v1/events":                  watchers,

	"POST /v1/machines/{machine}/agents":              operators,
	"GET /v1/machines/{machine}/conversations":        operators,
	"POST /v1/sessions/{session}/prompt":              watchers,
	"POST /v1/sessions/{session}/interrupt":           watchers,
	"POST /v1/sessions/{session}/mode":                watchers,
	"POST /v1/sessions/{session}/finish":              watchers,
	"POST /v1/sessions/{session}/restart":             operators,
	"POST /v1/sessions/{session}/handoff":             operators,
	"POST /v1/sessions/{session}/approvals/{request}": watchers,
	"GET /v1/approvals":                               watchers,
	"GET /v1/approvals/{approval}":                    watchers,
	"POST /v1/approvals/{approval}/decision":          watchers,

	"GET /v1/proposals":               proposers,
	"POST /v1/proposals":              proposers,
	"GET /v1/proposals/{id}":          proposers,
	"POST /v1/proposals/{id}/approve": "admin",
	"POST /v1/proposals/{id}/revise":  "admin",
	"POST /v1/proposals/{id}/reject":  "admin",
	"POST /v1/totp":                   people,
	"POST /v1/totp/confirm":           people,
	"GET /v1/notify":                  people,
	"POST /v1/notify":                 people,
	"DELETE /v1/notify/{id}":          people,
	"POST /v1/notify/{id}/test":       people,
	"GET /v1/notify/push-key":         people,
}

// callers returns an Authorization header for each kind of caller.
func callers(t *testing.T, s testServer) map[string]string {
	headers := map[string]string{"nobody": "Authorization: "}
	for _, role := range []api.Role{api.RoleAdmin, api.RoleOperator, api.RoleViewer, api.RoleProposer} {
		headers[string(role)] = withToken(s.token(t, string(role), role))
	}
	token := decoded[api.Token](t, s.call("POST /v1/tokens", `{"machine":"m"}`, headers["operator"]))
	enrollment := decoded[api.Enrollment](t, s.call("POST /v1/enroll", `{"public_key":"`+strings.Repeat("A", 43)+`="}`, withToken(token.Token)))
	headers["runner"] = withToken(enrollment.Credential)

	owner, err := s.auth.ActAs(t.Context(), "operator")
	require.NoError(t, err)
	share, err := s.auth.CreateShare(t.Context(), owner, auth.Session{ID: "session1", User: "operator", Machine: "m"}, api.ShareRequest{Mode: api.ShareWrite})
	require.NoError(t, err)
	headers["link"] = withToken(share.Token)
	return headers
}

func TestEveryRouteWithEveryRole(t *testing.T) {
	t.Parallel()
	s := startServer(t, Config{})
	headers, unserved := callers(t, s), maps.Clone(whoMayCall)
	wildcard := regexp.MustCompile(`\{\w+\}`)

	for _, route := range s.routes() {
		allowed, listed := whoMayCall[route.pattern]
		if !assert.True(t, listed, "add %q to whoMayCall", route.pattern) {
			continue
		}
		delete(unserved, route.pattern)
		line := wildcard.ReplaceAllString(route.pattern, "m")
		// Those who are let in meet a stand-in, since the real handler might revoke them.
		route.handle = func(w http.ResponseWriter, _ *http.Request, _ *auth.Identity) error { return done(w, nil) }

		for caller, header := range headers {
			w := httptest.NewRecorder()
			want := http.StatusForbidden
			if caller == "nobody" {
				want = http.StatusUnauthorized
			}
			if slices.Contains(strings.Fields(allowed), caller) {
				want = http.StatusNoContent
				s.serveRoute(w, request(line, "", header), route)
			} else {
				w = s.call(line, "", header)
			}
			assert.Equal(t, want, w.Code, "%s as %s: %s", route.pattern, caller, w.Body)
		}
	}
	assert.Empty(t, unserved, "listed, but not served")
}

func TestEveryRouteIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../docs/api.md")
	require.NoError(t, err)
	names := map[string]string{everybody: "public", loggedIn: "login", watchers: "session", people: "user", operators: "operator", proposers: "proposer"}
	for pattern, allowed := range whoMayCall {
		row := "| `" + pattern + "` | " + cmp.Or(names[allowed], allowed) + " |"
		assert.True(t, strings.Contains(string(page), row), "docs/api.md lacks the row %s", row)
	}
}
