package harness

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/e2e/mockmodel"
	"github.com/farhand/farhand/e2e/testkit"
)

// NewWithAgents is New with a boxed machine on which the real claude and codex are set up.
func NewWithAgents(t testing.TB, options ...Option) (*World, *mockmodel.Server) {
	t.Helper()
	relay := StartRelay(t)
	machine, model := relay.Admin.EnrollWithAgents(t, "m", options...)
	return &World{User: relay.Admin, Relay: relay, Machine: machine}, model
}

// EnrollWithAgents is Enroll for a boxed machine whose claude and codex talk to a mock model.
func (u *User) EnrollWithAgents(t testing.TB, name string, options ...Option) (*Machine, *mockmodel.Server) {
	t.Helper()
	model := mockmodel.Start(t)
	env := append(model.Environ(), "FARHAND_CLAUDE="+testkit.Need(t, "claude"), "FARHAND_CODEX="+testkit.Need(t, "codex"))
	m := u.Enroll(t, name, append([]Option{Boxed, Env(env...)}, options...)...)
	model.Configure(t, m.Home)

	// enroll, had it written this policy, would have put its own folder on the PATH.
	path := filepath.Join(m.Dir, "policy.toml")
	policy, err := os.ReadFile(path)
	require.NoError(t, err)
	WriteFile(t, path, strings.Replace(string(policy), SystemPath, SystemPath+":"+filepath.Dir(Bin(t, "farhand-agent")), 1))
	Must(t, m.Command(t, "farhand-agent", "setup", "--no-check"))
	return m, model
}
