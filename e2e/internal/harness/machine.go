package harness

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/e2e/testkit"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/home"
)

// Machine is an enrolled farhand-runner. Its sessions end with the test.
type Machine struct {
	*Process
	Name    string
	Home    string // the owner's home folder
	Dir     string // the runner's own files
	Project string // the root of the project "proj"
	Owner   *User
	owner   testing.TB
	settings
}

type settings struct {
	backend, allow, users, more string
	env, enroll                 []string
}

// Option changes a machine from the default: no box, any command, its owner alone.
type Option func(*settings)

// Boxed puts sessions in bubblewrap.
func Boxed(s *settings) { s.backend = "bubblewrap" }

// Backend names the sandbox's back end.
func Backend(name string) Option { return func(s *settings) { s.backend = name } }

// Allow sets the policy's allow-list.
func Allow(rules ...string) Option { return func(s *settings) { s.allow = list(rules) } }

// Users sets the policy's users.
func Users(names ...string) Option { return func(s *settings) { s.users = list(names) } }

// Policy adds a file to policy.d.
func Policy(toml string) Option { return func(s *settings) { s.more += toml + "\n" } }

// Env adds to the runner's environment.
func Env(variables ...string) Option {
	return func(s *settings) { s.env = append(s.env, variables...) }
}

// Via makes the runner reach the relay at another URL.
func Via(url string) Option {
	return func(s *settings) { s.enroll = append(s.enroll, "--relay", url) }
}

func list(words []string) string {
	return strings.ReplaceAll(fmt.Sprintf("%q", words), `" "`, `", "`)
}

// Enroll enrolls a machine as u's, starts its runner, and waits until it is online.
func (u *User) Enroll(t testing.TB, name string, options ...Option) *Machine {
	t.Helper()
	m := &Machine{Name: name, Home: TempDir(t), Owner: u, owner: t, settings: settings{backend: "off", allow: `["*"]`, users: `["me"]`}}
	for _, option := range options {
		option(&m.settings)
	}
	if m.backend == "bubblewrap" {
		testkit.Need(t, "bwrap")
	}
	m.Dir, m.Project = filepath.Join(m.Home, "farhand", "runner"), filepath.Join(m.Home, "proj")
	require.NoError(t, os.Mkdir(m.Project, 0o755))
	WriteFile(t, filepath.Join(m.Dir, "policy.toml"), fmt.Sprintf(
		"users = %s\nallow = %s\nfiles = true\nforward = true\n\n[env]\nset = { PATH = %q }\n\n[[projects]]\nname = \"proj\"\nroot = %q\n\n[sandbox]\nbackend = %q\n",
		m.users, m.allow, SystemPath, m.Project, m.backend))
	if m.more != "" {
		m.SetPolicy(t, "more", m.more)
	}

	enroll := m.Runner(t, append([]string{"enroll", "--no-agents"}, m.enroll...)...)
	enroll.Stdin = strings.NewReader(u.Must(t, "token", "create", "--machine", name))
	Must(t, enroll)
	t.Cleanup(func() { Run(t, m.Runner(t, "stop", "--all")) })
	m.Start(t)
	return m
}

// Start starts the runner again, after Kill or a stop, and waits until it is online.
func (m *Machine) Start(t testing.TB) {
	t.Helper()
	m.Process = Start(m.owner, m.Runner(t, "start"))
	m.Expect(t, `(?i)connected`)
	m.WaitOnline(t, true)
}

// WaitOnline waits until the relay lists the machine as online, or as not.
func (m *Machine) WaitOnline(t testing.TB, online bool) {
	t.Helper()
	testkit.Eventually(t, fmt.Sprintf("%s to be online=%v", m.Name, online), func() bool {
		var machines []api.Machine
		_ = json.Unmarshal([]byte(m.Owner.Run(t, "machines", "--json").Stdout), &machines)
		return slices.ContainsFunc(machines, func(listed api.Machine) bool { return listed.Name == m.Name && listed.Online == online })
	})
}

// Runner is the farhand-runner command, not yet started, on this machine.
func (m *Machine) Runner(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	return m.Command(t, "farhand-runner", args...)
}

// Command is any built program, not yet started, in this machine's project.
func (m *Machine) Command(t testing.TB, program string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := command(t, m.Home, program, args)
	cmd.Dir, cmd.Env = m.Project, append(cmd.Env, m.env...)
	return cmd
}

// SetPolicy replaces policy.d/NAME.toml in one step, since the runner may read it at any moment.
func (m *Machine) SetPolicy(t testing.TB, name, toml string) {
	t.Helper()
	require.NoError(t, home.WriteFile(filepath.Join(m.Dir, "policy.d", name+".toml"), []byte(toml)))
}

// WriteFile writes a file, and the folders above it.
func WriteFile(t testing.TB, path, content string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o644))
}
