package setup

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/pelletier/go-toml/v2"
	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/protocol/agent"
)

func scratchHome(t *testing.T, files map[string]string) string {
	home, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	for name, content := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(home, name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(home, name), []byte(content), 0o755))
	}
	return home
}

func grantsFor(t *testing.T, a *Installed, projects ...Project) map[string]grant {
	text, err := Policy("/bin/farhand-agent", []*Installed{a}, projects)
	require.NoError(t, err)
	require.NotContains(t, string(text), "SECRET")
	var p policy
	require.NoError(t, toml.Unmarshal(text, &p))
	return p.Grants
}

func TestClaudeFromItsInstallerWithASubscription(t *testing.T) {
	home := scratchHome(t, map[string]string{
		".local/share/claude/versions/1.0": "", ".local/bin/other": "",
		".claude/.credentials.json": "SECRET",
		".claude/settings.json":     `{"env":{"ANTHROPIC_BASE_URL":"http://[::1]:8080/v1"}}`,
	})
	link := home + "/.local/bin/claude"
	require.NoError(t, os.Symlink("../share/claude/versions/1.0", link))
	a, err := Find([]string{"HOME=" + home, "PATH=/nonexistent"}, agent.Claude)
	require.NoError(t, err)
	require.Equal(t, home+"/.claude/.credentials.json", a.Login)

	basics := grantsFor(t, a)["claude"]
	require.Equal(t, link, basics.Set["FARHAND_CLAUDE"], "an upgrade moves the link")
	require.Subset(t, basics.Read, []string{link, home + "/.local/share/claude/versions", home + "/.claude/settings.json"})
	require.Contains(t, basics.Hosts, "[::1]:8080")
	require.Equal(t, []string{a.Login}, basics.Write, "the planner gets no transcripts")

	require.NoError(t, a.Reserve())
	require.DirExists(t, home+"/.claude/hooks")
	kept, err := os.ReadFile(home + "/.claude/settings.json")
	require.NoError(t, err)
	require.Contains(t, string(kept), "ANTHROPIC_BASE_URL")
}

func TestCodexBehindAGateway(t *testing.T) {
	home := scratchHome(t, map[string]string{
		"bin/codex":          "",
		".codex/config.toml": "\uFEFFmodel_provider = 'work'\r\n[model_providers.work]\r\nbase_url = 'https://Gateway.example/v1'\r\nenv_key = 'WORK_KEY'\r\n",
	})
	env := []string{"HOME=" + home, "PATH=" + home + "/bin"}
	a, err := Find(env, agent.Codex)
	require.NoError(t, err)
	require.Empty(t, a.Login)

	a, err = Find(append(env, "WORK_KEY=SECRET"), agent.Codex)
	require.NoError(t, err)
	require.Equal(t, "$WORK_KEY", a.Login)
	basics := grantsFor(t, a)["codex"]
	require.Equal(t, []string{"gateway.example:443"}, basics.Hosts)
	require.Equal(t, []string{"WORK_KEY"}, basics.Env)

	_, err = Find(env, agent.Claude)
	require.ErrorIs(t, err, ErrNotInstalled)
}

func TestForgedTranscriptDoesNotShareANeighbour(t *testing.T) {
	said := func(cwd string) string { return `{"type":"user","cwd":"` + cwd + `","message":{"content":"hi"}}` }
	home := scratchHome(t, map[string]string{
		".local/bin/claude":                      "",
		".claude/projects/-src-api-lib/a.jsonl":  said("/src/api/lib"),
		".claude/projects/-src-api-two/b.jsonl":  said("/src/api-two"),
		".claude/projects/-src-api/forged.jsonl": said("/src/api/two"),
	})
	a, err := Find([]string{"HOME=" + home}, agent.Claude)
	require.NoError(t, err)
	require.Equal(t, []string{home + "/.claude/projects/-src-api-lib"}, grantsFor(t, a, Project{"api", "/src/api"})["claude-history-1"].Write)
}
