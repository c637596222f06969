package mockmodel

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// Key is the made-up API key of both agents.
const Key = "made-up-key-for-the-mock-model"

const codexConfig = `model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
features = { plugins = false, apps = false }

[model_providers.mock]
name = "mock"
base_url = %q
wire_api = "responses"
env_key = "MOCK_API_KEY"
request_max_retries = 0
stream_max_retries = 0
`

// Configure writes codex's configuration into a scratch home, and returns [Server.Environ].
func (s *Server) Configure(t testing.TB, home string) []string {
	dir := filepath.Join(home, ".codex")
	require.NoError(t, os.MkdirAll(dir, 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "config.toml"), fmt.Appendf(nil, codexConfig, s.URL+"/v1"), 0o600))
	return s.Environ()
}

// Environ is what the agents need, besides HOME and PATH, to use this server.
func (s *Server) Environ() []string {
	return []string{
		"ANTHROPIC_BASE_URL=" + s.URL,
		"ANTHROPIC_API_KEY=" + Key,
		"MOCK_API_KEY=" + Key,
		"CLAUDE_CODE_MAX_RETRIES=0",
		"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1",
	}
}
