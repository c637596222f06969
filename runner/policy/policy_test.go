package policy

import (
	_ "embed"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/runner/sandbox"
)

// An account is a scratch home with the folders api, web and bin, and a few programs.
type account struct {
	Host
	t testing.TB
}

func newAccount(t testing.TB) *account {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	a := &account{Host{Home: dir, User: "ada", Dir: dir + "/conf", Stores: dir + "/stores", Own: []string{dir + "/conf"}}, t}
	for _, name := range []string{"bin/sh", "bin/git", "bin/go", "bin/make", "api/git", "api/scripts/a.sh", "api/sub/scripts/a.sh", "web/x"} {
		a.write(name, "")
	}
	return a
}

func (a *account) path(name string) string { return filepath.Join(a.Home, name) }

func (a *account) write(name, content string) {
	require.NoError(a.t, os.MkdirAll(filepath.Dir(a.path(name)), 0o755))
	require.NoError(a.t, os.WriteFile(a.path(name), []byte(content), 0o755))
}

func (a *account) load(main string) (*Policy, error) {
	a.write("conf/policy.toml", main)
	return Load(a.Host)
}

func (a *account) mustLoad(main string) *Policy {
	a.t.Helper()
	p, err := a.load(main)
	require.NoError(a.t, err)
	return p
}

//go:embed testdata/policy.toml
var fullPolicy string

func TestEveryKeyKeepsItsMeaning(t *testing.T) {
	p, err := Load(Host{Dir: "testdata", Home: "/home/ada", Stores: "/stores"})
	require.NoError(t, err)
	at := func(line int) Position { return Position{"testdata/policy.toml", line} }
	assert.Equal(t, []string{"ada", "bob"}, p.UserNames("ada"))
	assert.Equal(t, "./scripts/*.sh", p.Allow[3].Text)
	assert.Equal(t, at(3), p.Allow[3].At)
	assert.True(t, p.Files && p.Forward)
	assert.Equal(t, Env{Pass: []string{"EDITOR", "LC_*"}, Accept: []string{"CI"}, Set: map[string]string{"PATH": "/home/ada/bin:/nowhere"}}, p.Env)
	assert.Equal(t, []Project{{"api", "/home/ada/api", []string{"/home/ada/my lib/é"}, at(12)}}, p.Projects)
	assert.Equal(t, Limits{Sessions: 3, Log: 3 << 19, Disk: 1 << 30, Keep: 48 * time.Hour, Reconnect: 90 * time.Second}, p.Limits)

	deploy := p.grant("deploy")
	assert.Equal(t, "make deploy", deploy.Commands[0].Text)
	assert.Equal(t, &Grant{
		Name: "deploy", Description: "a note", When: Approve, At: at(25),
		Approvers: []string{"me", "carol"}, Projects: []string{"api"}, Commands: deploy.Commands,
		Read: []string{"/etc/deploy"}, Write: []string{"/srv/{root-slug}"}, State: []string{"/home/ada/.config/tool"}, Reveal: []string{".env"},
		Git: true, Network: true, Hosts: []string{"proxy.example:443", "*.example.org:443"}, Ports: []int{5432},
		Sockets: []string{"ssh-agent"}, OptionalSockets: []string{"gpg-agent", "dbus"},
		Env: []string{"DEPLOY_KEY"}, Set: map[string]string{"STAGE": "live"},
	}, deploy)
	assert.Equal(t, []When{OnRequest, Always}, []When{p.grant("asked").When, p.grant("standing").When})

	box, err := p.box(p.Projects[0], []*Grant{deploy}, true)
	require.NoError(t, err)
	assert.Equal(t, "/stores/api-03aad5fb668d4342", box.Store, "under another name, a project would lose its cache and state")
	assert.Equal(t, sandbox.Landlock, box.Backend)
	assert.Equal(t, sandbox.Gaps(), box.Unenforced)
	assert.Equal(t, []string{"/home/ada/.nvm", "/etc/deploy"}, box.Read)
	assert.Equal(t, []string{"/var/cache/api", "/srv/-home-ada-api"}, box.Write)
	assert.Equal(t, []string{".env", "!*.example"}, box.Mask)
	assert.Equal(t, []string{"/home/ada/api/secrets"}, box.Deny)
}

func TestEveryKeyIsPinnedAndDocumented(t *testing.T) {
	schema, err := os.ReadFile("schema.go")
	require.NoError(t, err)
	page, err := os.ReadFile("../../docs/policy.md")
	require.NoError(t, err)
	keys := regexp.MustCompile(`(?m)^\t+"(\w+)":`).FindAllStringSubmatch(string(schema), -1)
	require.NotEmpty(t, keys)
	for _, key := range keys {
		assert.Regexp(t, `(?m)^\[*`+key[1]+`\b`, fullPolicy)
		assert.Regexp(t, "`\\[*"+key[1]+`\b`, string(page))
	}
}

func TestAnEmptyPolicyGivesNothing(t *testing.T) {
	p := newAccount(t).mustLoad("")
	assert.Equal(t, []string{"ada"}, p.UserNames("ada"))
	assert.Empty(t, p.Allow)
	assert.False(t, p.Files || p.Forward)
	assert.NotEqual(t, "off", string(p.Sandbox.Backend))
	assert.Equal(t, []string{".env", ".env.*", "!*.example"}, p.Sandbox.Mask)
	assert.Equal(t, Limits{Sessions: 256, Log: 256 << 20, Disk: 4 << 30, Keep: 168 * time.Hour, Reconnect: 10 * time.Minute}, p.Limits)
}

func utf16File(s string) string {
	file := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(s)) {
		file = append(file, byte(unit), byte(unit>>8))
	}
	return string(file)
}

func TestPoliciesAsPeopleSaveThem(t *testing.T) {
	a := newAccount(t)
	clean := a.mustLoad(fullPolicy)
	for name, text := range map[string]string{
		"CRLF":             strings.ReplaceAll(fullPolicy, "\n", "\r\n"),
		"byte-order mark":  "\ufeff" + fullPolicy,
		"UTF-16":           utf16File(fullPolicy),
		"no final newline": strings.TrimSpace(fullPolicy),
		"trailing slashes": strings.NewReplacer(`"~/api"`, `"~/api/"`, `é"`, `é//"`, "~/bin:", "~/bin/:").Replace(fullPolicy),
		"no tilde":         strings.ReplaceAll(fullPolicy, "~", a.Home),
		"single quotes":    strings.ReplaceAll(fullPolicy, `"`, `'`),
		"indented":         strings.ReplaceAll(fullPolicy, "\n", " \n\t"),
	} {
		p, err := a.load(text)
		assert.NoError(t, err, name)
		assert.Equal(t, clean, p, name)
	}
}

func TestAFaultNamesFileLineAndFix(t *testing.T) {
	a := newAccount(t)
	for text, want := range map[string]string{
		"\nalow = []": `policy.toml:2: unknown key "alow"; did you mean "allow"?`,
		"[sandbx]":    `:1: unknown key "sandbx"; did you mean "sandbox"?`,
		"[grants.x]\nwhen = 'always'\nnetwrk = true":                             `:3: unknown key "grants.x.netwrk"; did you mean "network"?`,
		"[grants.x]\n\nwhen = 'aprove'":                                          `:3: grants.x.when: unknown value "aprove"; did you mean "approve"?`,
		"[grants.x]\nwhen='always'\nsockets = ['gpg']":                           "choose from ssh-agent",
		"[sandbox]\nbackend = 'Bubblewrap'":                                      `:2: sandbox.backend: unknown value "Bubblewrap"; did you mean "bubblewrap"?`,
		"[limits]\nallow = ['x']":                                                ":2: unknown key \"limits.allow\"; allow belongs at the top",
		"allow = [\n'a',\n# why\n3]":                                             ":4: allow: expected text in quotes",
		"allow = 'make'":                                                         "allow must be a list",
		"allow = ['go ... test']":                                                "... can only end a rule",
		"allow = ['make && make install']":                                       "no shell reads it",
		"allow = ['echo \"x']":                                                   "never closed",
		"allow = [' ']":                                                          "a rule is empty",
		"allow = [“make”]":                                                       "use straight quotes",
		"\n\nfiles = True":                                                       ":3: ",
		"files = 'true'":                                                         "without quotes",
		"files = true\nfiles = false":                                            ":2: ",
		"users = ['ada, bob']":                                                   "each in its own quotes",
		"[projects]\nroot = '/x'":                                                "double brackets",
		"[[projects]]\nname = 'x'":                                               ":1: a project needs a folder",
		"[[projects]]\nroot = 'src'":                                             "must begin with / or ~/",
		"[[projects]]\nroot = '$HOME/src'":                                       "variables are not expanded",
		"[[projects]]\nroot='/a/x'\n[[projects]]\nroot='/b/x'":                   `:3: there is already a project "x"`,
		"[sandbox]\ndeny = ['~/*/secrets']":                                      "taken literally",
		"[env.set]\nPATH = '/bin:.'":                                             `"." must begin with /`,
		"[env.set]\nPATH = '/bin:'":                                              `"" must begin with /`,
		"[env]\npass = ['A=b']":                                                  "values go in set",
		"[grants.x]\nnetwork = true":                                             ":1: grants.x needs when",
		"[grants.x]\nwhen = 'always'\ncommands = []":                             ":3: grants.x.commands is empty",
		"[grants.x]\nwhen = 'request'\napprovers = ['bob']":                      `:3: grants.x has approvers`,
		"[grants.x]\nwhen = 'always'\nports = [70000]":                           "from 1 to 65535",
		"[grants.x]\nwhen = 'always'\nhosts = ['example.org']":                   ":3: grants.x.hosts",
		"[grants.x]\nwhen='always'\nprojects=['apj']\n[[projects]]\nroot='/api'": `:3: grants.x.projects: there is no project "apj"; did you mean "api"?`,
		"[limits]\nlog = '5 bananas'":                                            `write it like "256MiB"`,
		"[limits]\nlog = '5GiB'":                                                 "larger than limits.disk",
		"[limits]\nkeep = 7":                                                     `write it like "90s"`,
		strings.Repeat("#\n", 1<<20):                                             "larger than 1 MiB",
	} {
		_, err := a.load(text)
		assert.ErrorContains(t, err, want)
		assert.Equal(t, protocol.StatusRefused, protocol.AsError(err).Status())
		assert.Contains(t, protocol.AsError(err).Hint, "policy edit")
	}
}

func TestPolicyDAddsAndNeverOverrides(t *testing.T) {
	a := newAccount(t)
	a.write("conf/policy.d/a.toml", "allow = ['go']\nusers = ['bob']\nsandbox.mask = ['*.pem']\n[grants.x]\nports = [2]\n[grants.y]\nwhen = 'always'")
	a.write("conf/policy.d/.a.toml", "an editor's scratch file")
	a.write("conf/policy.d/a.toml~", "a backup")
	p := a.mustLoad("allow = ['sh']\n[grants.x]\nwhen = 'request'\nports = [1]")
	assert.Equal(t, Position{a.path("conf/policy.d/a.toml"), 1}, p.Allow[1].At)
	assert.Equal(t, []string{"me", "bob"}, p.Users)
	assert.Equal(t, append(defaultMask(), "*.pem"), p.Sandbox.Mask)
	assert.Equal(t, []int{1, 2}, p.grant("x").Ports)
	assert.Equal(t, []string{"x", "y"}, p.GrantNames())

	for _, twice := range []string{"files = false", "[grants.z]\nwhen = 'always'", "env.set.A = 'b'", "sandbox.backend = 'off'"} {
		a.write("conf/policy.d/b.toml", twice)
		_, err := a.load(twice)
		assert.ErrorContains(t, err, "b.toml:")
		assert.ErrorContains(t, err, "is already set at "+a.File())
	}
}

// FuzzPolicy also checks that whatever is valid can be edited.
func FuzzPolicy(f *testing.F) {
	f.Add(fullPolicy)
	for _, layout := range layouts {
		f.Add(layout)
	}
	host := Host{Home: "/home/ada", Dir: f.TempDir()}
	f.Fuzz(func(t *testing.T, text string) {
		e := &Editor{host: host}
		if e.Replace([]byte(text)) != nil {
			return
		}
		_, err := e.Allow("added")
		require.NoError(t, err)
		_, _, err = e.AddProject("/added", "", nil)
		require.NoError(t, err)
		require.NoError(t, e.SetBackend("off"))
		require.NoError(t, e.AddUser("added"))
	})
}

func TestTheDocumentedExampleIsValid(t *testing.T) {
	page, err := os.ReadFile("../../docs/policy.md")
	require.NoError(t, err)
	_, example, _ := strings.Cut(string(page), "```toml\n")
	example, _, _ = strings.Cut(example, "```")
	assert.Equal(t, []string{"database", "deploy"}, newAccount(t).mustLoad(example).GrantNames())
}
