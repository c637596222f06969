package service

import (
	"encoding/xml"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/e2e/testkit"
	"github.com/farhand/farhand/runner/policy"
)

const awkward = "a \"b\" $c `d` \\e <f> & 100%\nsecond line"

func newService(t *testing.T) Service {
	home := filepath.Join(t.TempDir(), "José's 100% $home")
	program := filepath.Join(t.TempDir(), "my tools 100% é", "farhand-runner")
	require.NoError(t, os.MkdirAll(filepath.Dir(program), 0o755))
	require.NoError(t, os.WriteFile(program, []byte("#!/bin/sh\n"), 0o755))
	return Service{Program: program, State: home + "/state", Host: policy.Host{Home: home, User: "ada"}, Env: map[string]string{"KEY": awkward}}
}

// fakeManager puts programs on PATH that log their arguments and then run script.
func fakeManager(t *testing.T, script string) (calls func() string) {
	dir := t.TempDir()
	for _, name := range []string{"systemctl", "loginctl", "launchctl"} {
		body := "#!/bin/sh\necho " + name + ` "$@" >>"${0%/*}/calls"` + "\n" + script
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(body), 0o755))
	}
	t.Setenv("PATH", dir)
	return func() string {
		log, _ := os.ReadFile(filepath.Join(dir, "calls"))
		return string(log)
	}
}

func TestSystemdAcceptsTheUnit(t *testing.T) {
	analyze := testkit.Need(t, "systemd-analyze")
	s := systemd{newService(t)}
	verify := func(definition string) (string, error) {
		dir := t.TempDir()
		unit := filepath.Join(dir, s.unit())
		require.NoError(t, os.WriteFile(unit, []byte(definition), 0o644))
		cmd := exec.Command(analyze, "--user", "--man=no", "--generators=no", "verify", unit)
		cmd.Env = []string{"HOME=" + dir, "XDG_RUNTIME_DIR=" + dir}
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
	out, err := verify(s.Definition())
	require.NoError(t, err, out)
	assert.NotContains(t, out, s.unit())

	out, _ = verify(strings.Replace(s.Definition(), "KillMode=process", "KillMode=processes", 1))
	assert.Contains(t, out, s.unit(), "the check must notice a fault, and the unit must spare sessions")
}

func TestSystemdInstallAndUninstall(t *testing.T) {
	calls := fakeManager(t, `case $0 in *loginctl) exit 1;; esac`)
	s := systemd{newService(t)}
	notes, err := s.Install(testkit.Context(t))
	require.NoError(t, err)
	assert.True(t, Installed(s))
	assert.Equal(t, `systemctl --user daemon-reload
systemctl --user enable farhand-runner.service
systemctl --user restart farhand-runner.service
loginctl --no-ask-password enable-linger
`, calls())
	require.Len(t, notes, 1)
	assert.Contains(t, notes[0], "sudo loginctl enable-linger ada")

	// systemd reads double quotes as a shell does.
	value, err := exec.Command("/bin/sh", "-c", `. "$0" && printf %s "$KEY"`, s.environmentFile()).Output()
	require.NoError(t, err)
	assert.Equal(t, awkward, string(value))
	info, err := os.Stat(s.environmentFile())
	require.NoError(t, err)
	assert.EqualValues(t, 0o600, info.Mode())
	assert.NotContains(t, s.Definition(), "KEY")

	require.NoError(t, s.Uninstall(testkit.Context(t)))
	assert.False(t, Installed(s))
	assert.NoFileExists(t, s.environmentFile())
	assert.Contains(t, calls(), "disable --now farhand-runner.service")
}

func TestNoUserManagerIsExplained(t *testing.T) {
	fakeManager(t, "echo Failed to connect to bus >&2; exit 1")
	assert.ErrorContains(t, systemd{newService(t)}.Available(testkit.Context(t)), "Failed to connect to bus")
}

func TestLaunchdAgent(t *testing.T) {
	calls := fakeManager(t, `[ "$1" != print ]`)
	l := launchd{newService(t)}
	_, err := l.Install(testkit.Context(t))
	require.NoError(t, err)
	assert.Contains(t, calls(), "launchctl bootstrap "+l.domain()+" "+l.File())

	content, err := os.ReadFile(l.File())
	require.NoError(t, err)
	var plist struct {
		Arguments []string `xml:"dict>array>string"`
		Values    []string `xml:"dict>dict>string"`
	}
	require.NoError(t, xml.Unmarshal(content, &plist))
	assert.Equal(t, []string{l.Program, "start"}, plist.Arguments)
	assert.Equal(t, []string{awkward}, plist.Values)
	assert.Contains(t, string(content), "<key>AbandonProcessGroup</key><true/>")

	require.NoError(t, l.Uninstall(testkit.Context(t)))
	assert.False(t, Installed(l))
}

func TestTheServiceKeepsOnlyWhatItNeeds(t *testing.T) {
	host := policy.Host{Dir: t.TempDir(), Environ: []string{
		"HTTPS_PROXY=http://proxy.example", "API_KEY=1", "OTHER_KEY=2", "FARHAND_TOKEN=3", "SSH_AUTH_SOCK=/tmp/ssh-x/agent", "FARHAND_HOME=/data",
	}}
	require.NoError(t, os.WriteFile(host.File(), []byte("[grants.agent]\nwhen = 'always'\nenv = ['API_KEY']"), 0o600))
	p, err := policy.Load(host)
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"HTTPS_PROXY": "http://proxy.example", "API_KEY": "1", "FARHAND_HOME": "/data"}, Environment(host, p))
	assert.NotEqual(t, systemd{}.unit(), systemd{Service{Host: host}}.unit())
}
