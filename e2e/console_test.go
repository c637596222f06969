package e2e

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/e2e/internal/faultproxy"
	"github.com/farhand/farhand/e2e/internal/harness"
	"github.com/farhand/farhand/e2e/testkit"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/relay/web"
)

// TestConsole runs the console's own tests, which are in relay/web/app/test.
// FARHAND_CONSOLE_TESTS picks some by name, and FARHAND_SCREENSHOTS names a
// folder for pictures of what they see.
func TestConsole(t *testing.T) {
	t.Parallel()
	node := testkit.Need(t, "node")
	if !web.Built() {
		testkit.Missing(t, "the console's bundle, from make console")
	}
	app := filepath.Join(testkit.Root(), "relay", "web", "app")
	run := func(t *testing.T, env []string, args ...string) {
		cmd := exec.CommandContext(t.Context(), node, args...)
		cmd.Dir, cmd.Env = app, append(harness.Environ(harness.TempDir(t)), env...)
		out, err := cmd.CombinedOutput()
		t.Logf("%s", out)
		require.NoError(t, err)
	}
	run(t, nil, "build.js", "--tests")

	t.Run("units", func(t *testing.T) {
		files, err := filepath.Glob(filepath.Join(app, ".test", "unit", "*.js"))
		require.NoError(t, err)
		require.NotEmpty(t, files)
		run(t, nil, append([]string{"--test", "--test-reporter=spec"}, files...)...)
	})
	t.Run("browser", func(t *testing.T) {
		args := []string{"--enable-source-maps", "--test-reporter=spec"}
		if pattern := os.Getenv("FARHAND_CONSOLE_TESTS"); pattern != "" {
			args = append(args, "--test-name-pattern="+pattern)
		}
		run(t, []string{"FARHAND_WORLD=" + consoleWorld(t)}, append(args, ".test/browser/console.test.js")...)
	})
}

// consoleWorld starts what the browser tests share, and describes it as
// test/browser/world.ts expects. The browser reaches the relay under a sub-path
// and through a proxy that the tests can cut; the programs reach it directly.
func consoleWorld(t *testing.T) string {
	chromium := testkit.Need(t, "chromium")
	testkit.Need(t, "vim")
	provider, secret := startIdentityProvider(t), filepath.Join(harness.TempDir(t), "secret")
	provider.expect(claims{"sub": "1", "email": "guest@example.org", "groups": []string{"guests"}}, nil)
	harness.WriteFile(t, secret, "sesame")
	address := harness.OwnAddress(t)
	proxy := faultproxy.New(t, address)
	public := "http://" + strings.Replace(proxy.Addr(), "127.0.0.1", "localhost", 1) + "/farhand"
	relay := harness.StartRelay(t, "--listen", address, "--url", public, "--notify-allow", "127.0.0.1",
		"--oidc-issuer", provider.URL, "--oidc-client-id", "farhand", "--oidc-client-secret-file", secret, "--oidc-role", "guests=viewer")
	direct := "http://" + address + "/farhand"
	alice := harness.NewUser(t, tokenVia(t, relay.Admin.Token, direct))
	machine, model := alice.EnrollWithAgents(t, "laptop", harness.Via(direct), harness.Policy(consolePolicy))

	mux := http.NewServeMux()
	mux.HandleFunc("/cut", func(http.ResponseWriter, *http.Request) {
		proxy.Refuse(1 << 30)
		proxy.Cut()
	})
	mux.HandleFunc("/mend", func(http.ResponseWriter, *http.Request) { proxy.Refuse(0) })
	mux.HandleFunc("/model", func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(model.Requests()) })
	control := httptest.NewServer(mux)
	t.Cleanup(control.Close)

	world, err := json.Marshal(map[string]string{
		"chromium": chromium, "farhand": harness.Bin(t, "farhand"), "token": alice.Token, "url": public + "/",
		"project": machine.Project, "control": control.URL, "provider": provider.URL,
		"screenshots": os.Getenv("FARHAND_SCREENSHOTS"),
	})
	require.NoError(t, err)
	return string(world)
}

const consolePolicy = `
[grants.git]
when = "request"
git = true

[grants.deploy]
when = "approve"
env = ["DEPLOY_KEY"]
`

// tokenVia rewrites the address in a login token.
func tokenVia(t *testing.T, word, url string) string {
	token, err := protocol.ParseToken(word, protocol.LoginToken)
	require.NoError(t, err)
	token.URL = url
	return token.Encode()
}
