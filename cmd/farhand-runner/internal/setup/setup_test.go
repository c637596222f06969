package setup

import (
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/e2e/testkit"
	"github.com/farhand/farhand/runner/policy"
	"github.com/farhand/farhand/runner/sandbox"
)

// newHome makes a home whose files are shell scripts, or links where the content is "-> TARGET".
func newHome(t *testing.T, files map[string]string) string {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	for name, content := range files {
		path := filepath.Join(dir, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if target, ok := strings.CutPrefix(content, "-> "); ok {
			require.NoError(t, os.Symlink(target, path))
		} else {
			require.NoError(t, os.WriteFile(path, []byte("#!/bin/sh\n"+content), 0o755))
		}
	}
	return dir
}

// firstPolicy returns the policy for a home, and its text. In env, ~ is that home.
func firstPolicy(t *testing.T, home string, choices Choices, env ...string) (*policy.Policy, string) {
	host := policy.Host{Home: home, Dir: home + "/conf", Environ: []string{"HOME=" + home}}
	for _, pair := range env {
		host.Environ = append(host.Environ, strings.ReplaceAll(pair, "~", home))
	}
	if choices.Backend == "" {
		choices.Backend = sandbox.Bubblewrap
	}
	text, err := Policy(testkit.Context(t), host, choices)
	require.NoError(t, err)
	require.NoError(t, policy.Edit(host, func(e *policy.Editor) error { return e.Replace(text) }), string(text))
	p, err := policy.Load(host)
	require.NoError(t, err)
	return p, string(text)
}

func grantOf(p *policy.Policy, name string) *policy.Grant {
	return p.Grants[slices.Index(p.GrantNames(), name)]
}

func under(home string, paths []string) (rel []string) {
	for _, path := range paths {
		if rest, ok := strings.CutPrefix(path, home+"/"); ok {
			rel = append(rel, rest)
		}
	}
	return rel
}

func TestToolchainsUnderTheHomeAreReadableAndSecretsAreNot(t *testing.T) {
	home := newHome(t, map[string]string{
		".nvm/versions/node/v22/bin/node": "", ".pyenv/shims/python3": "", ".cargo/bin/cargo": "", ".cargo/credentials.toml": "",
		".rustup/settings.toml": "", "bin/zsh": "", "lib/x": "", ".local/share/keyrings/x": "", ".local/lib/x": "",
		".local/bin/cmake": "-> ../../sdk/c make/bin/cmake", "sdk/c make/bin/cmake": "", "sdk/c make/lib/x": "",
		"src/other/bin/x": "", "src/other/lib/x": "", "src/other/.git/HEAD": "", "farhand/farhand-agent": "",
		"src/api/.venv/bin/x": "",
	})
	p, _ := firstPolicy(t, home, Choices{Programs: home + "/farhand", Roots: []string{home + "/src/api"}}, "SHELL=~/bin/zsh",
		"PATH=~/.nvm/versions/node/v22/bin:~/.pyenv/shims:.::~/.cargo/bin:~/bin/:~/.local/bin:~/src/other/bin:~/src/api/.venv/bin:~/missing:~/bin:~")
	assert.Equal(t, []string{
		".cargo/bin", ".local/bin", ".local/lib", ".nvm", ".pyenv", ".rustup", "bin", "farhand", "sdk/c make", "src/other/bin",
	}, under(home, p.Sandbox.Read))
	assert.NotContains(t, p.Sandbox.Read, home)
	assert.Len(t, p.Path(), 9)
	var rules []string
	for _, rule := range p.Allow {
		rules = append(rules, rule.Text)
	}
	assert.Equal(t, []string{"zsh", "cmake", "cargo", "node", "python3"}, rules)
	for _, g := range p.Grants {
		assert.Equal(t, policy.OnRequest, g.When, g.Name)
	}
	assert.Equal(t, []string{"network", "packages", "git", "push"}, p.GrantNames())
}

func TestRegistriesAreAskedOfTheTools(t *testing.T) {
	home := newHome(t, map[string]string{
		"mod/cache/download/x": "",
		"bin/go":               `echo '{"GOMODCACHE": "'$HOME'/mod", "GOPROXY": "https://ada:secret@go.example/x,direct", "GOSUMDB": "sum.example+key"}'`,
		"bin/npm":              `[ "$PWD" = / ] && echo '{"registry": "http://127.0.0.1:4873/", "@team:registry": "https://team.example", "fund": true}'`,
		"bin/pip3":             `echo "global.index-url='https://old.example/simple'"; echo ":env:.index-url='https://pip.example:8443/simple'"`,
		"bin/python3":          `echo https://index.example/simple files.example`,
	})
	p, _ := firstPolicy(t, home, Choices{}, "PATH=~/bin")
	packages := grantOf(p, "packages")
	assert.Equal(t, []string{"127.0.0.1:4873", "go.example:443", "pip.example:8443", "sum.example:443", "team.example:443"}, packages.Hosts)
	assert.Equal(t, map[string]string{
		"GOPROXY": "https://ada:secret@go.example/x,direct", "GOSUMDB": "sum.example+key", "PIP_INDEX_URL": "https://pip.example:8443/simple",
		"npm_config_registry": "http://127.0.0.1:4873/", "npm_config_@team:registry": "https://team.example",
	}, packages.Set)
	assert.Equal(t, "file://"+home+"/mod/cache/download", p.Env.Set["GOPROXY"], "without the grant, no password")

	for _, tool := range []string{"go", "npm", "pip3"} {
		require.NoError(t, os.WriteFile(filepath.Join(home, "bin", tool), []byte("#!/bin/sh\nexit 1"), 0o755))
	}
	p, _ = firstPolicy(t, home, Choices{}, "PATH=~/bin")
	assert.Equal(t, []string{"files.example:443", "index.example:443"}, grantOf(p, "packages").Hosts)
}

func TestPushSeesPrivateKeysOnlyWithoutAnAgent(t *testing.T) {
	home := newHome(t, map[string]string{
		".ssh/id_ed25519": "", ".ssh/id_ed25519.pub": "", ".ssh/authorized_keys": "", ".config/git/credentials": "",
		"bin/git": "-> " + testkit.Need(t, "git"), "work.inc": "", ".gitconfig": "[includeIf \"gitdir:~/work/\"]\npath = work.inc\n",
	})
	p, _ := firstPolicy(t, home, Choices{}, "PATH=~/bin")
	assert.Equal(t, []string{".gitconfig", "work.inc"}, under(home, grantOf(p, "git").Read))
	assert.Contains(t, grantOf(p, "push").Read, home+"/.ssh/id_ed25519")

	t.Chdir(home) // a socket's path must be short
	agent, err := net.Listen("unix", "agent")
	require.NoError(t, err)
	defer agent.Close()
	p, _ = firstPolicy(t, home, Choices{}, "PATH=~/bin", "SSH_AUTH_SOCK=~/agent")
	assert.Equal(t, []string{".gitconfig", "work.inc", ".ssh/config", ".ssh/known_hosts", ".ssh/id_ed25519.pub"}, under(home, grantOf(p, "push").Read))
	assert.Equal(t, []string{"ssh-agent"}, grantOf(p, "push").Sockets)
}

func TestAWeakerBackendIsWrittenWithItsGaps(t *testing.T) {
	p, text := firstPolicy(t, newHome(t, nil), Choices{Backend: sandbox.Landlock, Allow: []string{`say "hi"`}}, "PATH=~")
	assert.Equal(t, sandbox.Landlock.Gaps(), p.Sandbox.Unenforced)
	assert.Contains(t, text, sandbox.Landlock.Gaps()[0].Meaning())
	require.Len(t, p.Allow, 1)
	assert.Equal(t, `say "hi"`, p.Allow[0].Text)
}
