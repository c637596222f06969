package policy

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/runner/sandbox"
)

// with returns a policy that has the project api and the account's PATH.
func (a *account) with(text string) *Policy {
	a.t.Helper()
	return a.mustLoad("env.set.PATH = '~/bin'\n" + text + "\n[[projects]]\nroot = '~/api'\n")
}

func decide(p *Policy, start protocol.Start) (*Decision, error) {
	return p.Decide(Request{User: "ada", Owner: "ada", Start: start})
}

func run(line string, grants ...string) protocol.Start {
	return protocol.Start{Command: strings.Fields(line), Grants: grants}
}

func assertRefused(t *testing.T, err error, cause string) {
	t.Helper()
	if assert.ErrorContains(t, err, cause) {
		assert.Equal(t, protocol.StatusRefused, protocol.AsError(err).Status())
		assert.NotEmpty(t, protocol.AsError(err).Hint)
	}
}

func TestRules(t *testing.T) {
	a := newAccount(t)
	require.NoError(t, os.Symlink("bin", a.path("linked")))
	for _, c := range []struct{ rule, allowed, refused string }{
		{"git", "git | git push -f | ~/bin/git | ~/linked/git", "./git | ~/api/git | go | gitk"},
		{"make test", "make test", "make | make test x | make tests | make -C / test"},
		{"go test ...", "go test | go test -run X ./...", "go | go run x"},
		{"go test ./...", "go test ./...", "go test . | go test ./... x"},
		{"go '...'", "go ...", "go | go x"},
		{"make *", "make all | make a-b", "make | make -f | make a/b | make .. | make a b"},
		{"make '*'", "make *", "make all"},
		{"make -j* docs/*/x", "make -j4 docs/a/x | make -j docs/a/x", "make -k docs/a/x | make -j docs/../x | make -j docs/a/b/x | make -j docs//x"},
		{"make a*a", "make aa | make aba", "make a"},
		{"./scripts/*.sh", "./scripts/a.sh | scripts/a.sh -x | ~/api/scripts/a.sh", "sub/scripts/a.sh | ./scripts/../a.sh | ./scripts/x/a.sh | a.sh"},
		{"~/bin/go", "go | ~/bin/go", "git"},
		{"~/linked/go", "~/linked/go", "./go"},
		{"g*", "git | go x", "make | ./git"},
		{"*", "make | ./git | /anything -x", ""},
	} {
		p := a.with("allow = [" + Quote(c.rule) + "]")
		for line := range strings.SplitSeq(c.allowed, " | ") {
			_, err := decide(p, run(strings.ReplaceAll(line, "~", a.Home)))
			assert.NoError(t, err, "rule %s: %s", c.rule, line)
		}
		for line := range strings.SplitSeq(c.refused, " | ") {
			if line != "" {
				_, err := decide(p, run(strings.ReplaceAll(line, "~", a.Home)))
				assertRefused(t, err, "does not allow")
			}
		}
	}
}

func TestWildcardsAgreeWithARegularExpression(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	path := func(alphabet string) string {
		elements := make([]string, 1+random.IntN(2))
		for i := range elements {
			for range 1 + random.IntN(3) {
				elements[i] += string(alphabet[random.IntN(len(alphabet))])
			}
		}
		return strings.Join(elements, "/")
	}
	for range 2000 {
		written, word := path("ab**"), path("ab")
		want := regexp.MustCompile("^" + strings.ReplaceAll(written, "*", "[^/]*") + "$").MatchString(word)
		require.Equal(t, want, pattern(strings.Split(written, "*")).matches(word), "%s against %s", written, word)
	}
}

func TestARelativeRuleStartsFromTheProjectRoot(t *testing.T) {
	a := newAccount(t)
	p := a.with("allow = ['./scripts/*.sh']")
	_, err := decide(p, protocol.Start{Command: []string{"./scripts/a.sh"}, Cwd: "sub"})
	assertRefused(t, err, "does not allow")

	d, err := decide(p, protocol.Start{Command: []string{"./a.sh"}, Cwd: "scripts"})
	require.NoError(t, err)
	assert.Equal(t, []string{a.path("api/scripts/a.sh"), "scripts"}, []string{d.Path, d.Cwd})

	// The kernel would follow link before the dots, so the cleaned path is the one to run.
	require.NoError(t, os.Symlink("sub/scripts", a.path("api/link")))
	d, err = decide(p, run("link/../scripts/a.sh"))
	require.NoError(t, err)
	assert.Equal(t, a.path("api/scripts/a.sh"), d.Path)
}

func TestProgramsAreFoundOnThePolicysPathOnly(t *testing.T) {
	a := newAccount(t)
	a.Environ = []string{"PATH=" + a.path("web"), "SHELL=" + a.path("bin/sh")}
	p := a.with("allow = ['x', 'git', 'sh']\nenv.accept = ['PATH']")
	_, err := decide(p, run("x"))
	assert.ErrorContains(t, err, a.path("bin"))
	assert.Equal(t, protocol.StatusNotFound, protocol.AsError(err).Status())

	d, err := decide(p, protocol.Start{Command: []string{"git"}, Env: map[string]string{"PATH": a.path("api")}})
	require.NoError(t, err)
	assert.Equal(t, a.path("bin/git"), d.Path)

	d, err = decide(p, protocol.Start{})
	require.NoError(t, err)
	assert.Equal(t, []string{a.path("bin/sh")}, d.Argv)
}

func TestOnlyNamedUsersAreAdmitted(t *testing.T) {
	a := newAccount(t)
	for users, want := range map[string][]string{
		"":                     {"ada"},
		"users = []":           nil,
		"users = ['bob']":      {"bob"},
		"users = ['me','bob']": {"ada", "bob"},
		"users = ['*']":        {"ada", "bob", "me"},
	} {
		p := a.with("allow = ['*']\nfiles = true\n" + users)
		for _, user := range []string{"ada", "bob", "me", ""} {
			request := Request{User: user, Owner: "ada", Start: run("go")}
			_, err := p.Decide(request)
			_, copyErr := p.DecideCopy(request)
			assert.Equal(t, slices.Contains(want, user), err == nil, "%s: %q", users, user)
			assert.Equal(t, err, copyErr)
		}
	}
}

func TestChoosingAProjectAndFolder(t *testing.T) {
	a := newAccount(t)
	p := a.with("allow = ['*']\n[[projects]]\nroot = '~/web'\n[[projects]]\nroot = '~/gone'")
	project := func(start protocol.Start) (string, error) {
		start.Command = []string{"go"}
		d, err := decide(p, start)
		if err != nil {
			return "", err
		}
		return d.Project + ":" + d.Cwd, nil
	}
	for want, start := range map[string]protocol.Start{
		"api:.":       {Project: "api", Near: "web"},
		"web:.":       {Near: "web"},
		"api:sub":     {Cwd: a.path("api/sub")},
		"api:scripts": {Project: "api", Cwd: "sub/../scripts/"},
	} {
		got, err := project(start)
		assert.NoError(t, err)
		assert.Equal(t, want, got)
	}
	_, err := project(protocol.Start{Near: "other"})
	assert.Equal(t, []string{"web", "gone", "api"}, protocol.AsError(err).Choices)
	_, err = project(protocol.Start{Project: "apo"})
	assertRefused(t, err, `did you mean "api"`)
	_, err = project(protocol.Start{Project: "gone"})
	assertRefused(t, err, "is not a folder")

	a.write("api2/x", "")
	require.NoError(t, os.Symlink(a.path("web"), a.path("api/out")))
	for _, cwd := range []string{"..", "out", a.path("api2"), "../web"} {
		_, err = project(protocol.Start{Project: "api", Cwd: cwd})
		assert.True(t, protocol.HasCode(err, protocol.CodeForbidden), "%s: %v", cwd, err)
	}
}

func TestASessionGetsOnlyTheNamedVariables(t *testing.T) {
	a := newAccount(t)
	a.Environ = []string{"EDITOR=vi", "SECRET=1", "KEY=2", "LC_TIME=C", "FARHAND_TOKEN=3", "LANG=de_DE.UTF-8"}
	p := a.with(`allow = ['*']
env.pass = ['EDITOR', 'LC_*', 'F*', 'ABSENT']
env.accept = ['CI', 'MODE']
[grants.key]
when = 'request'
env = ['KEY']
set.MODE = '{project}'`)
	start := run("go")
	start.Env = map[string]string{"CI": "1", "MODE": "client"}
	d, err := decide(p, start)
	require.NoError(t, err)
	assert.Equal(t, []string{
		"CI=1", "EDITOR=vi", "HOME=" + a.Home, "LANG=de_DE.UTF-8", "LC_TIME=C", "MODE=client", "PATH=" + a.path("bin"), "TERM=dumb", "USER=ada",
	}, d.Env)

	start.Grants, start.Terminal = []string{"key"}, &protocol.Terminal{Term: "vt100"}
	d, err = decide(p, start)
	require.NoError(t, err)
	assert.Subset(t, d.Env, []string{"KEY=2", "MODE=api", "TERM=vt100"})
	assert.Equal(t, map[string]string{"EDITOR": "vi", "KEY": "2", "LC_TIME": "C"}, p.Passed())

	start.Env["LD_PRELOAD"] = "x"
	_, err = decide(p, start)
	assertRefused(t, err, `does not accept the variable "LD_PRELOAD"`)
}

const grantsPolicy = `allow = ['*']
sandbox.deny = ['{root}/secrets']
[grants.database]
when = 'always'
ports = [5432]
[grants.agent]
when = 'always'
commands = ['go run ...']
hosts = ['model.example:443']
state = ['~/.agent']
write = ['~/.agent/{project}']
[grants.network]
when = 'request'
network = true
git = true
reveal = ['.env']
[grants.web]
when = 'request'
projects = ['web']
[grants.deploy]
when = 'approve'
commands = ['make deploy']
approvers = ['me', 'bob']
[grants.bob]
when = 'approve'
approvers = ['bob']
[grants.owner]
when = 'approve'
[[projects]]
root = '~/web'`

func inAPI(start protocol.Start) protocol.Start {
	start.Project = "api"
	return start
}

func TestGrantsApplyOnlyAsTheOwnerSaid(t *testing.T) {
	a := newAccount(t)
	p := a.with(grantsPolicy)
	d, err := decide(p, inAPI(run("make")))
	require.NoError(t, err)
	assert.Equal(t, []string{"database"}, d.Grants)
	assert.Equal(t, sandbox.Spec{
		Backend: p.Sandbox.Backend, Project: a.path("api"), Home: a.Home, Store: d.Box.Store, Mask: defaultMask(), Ports: []int{5432},
		Hide: []string{a.path(".ssh"), a.path("web")}, Deny: []string{a.path("api/secrets")}, Own: a.Own,
		Grants: []sandbox.Grant{
			{Name: "database", When: "always", Active: true}, {Name: "network", When: "request"},
			{Name: "bob", When: "approve"}, {Name: "owner", When: "approve"},
		},
	}, d.Box)

	d, err = decide(p, inAPI(run("go run .", "network", "network")))
	require.NoError(t, err)
	assert.Equal(t, []string{"database", "agent", "network"}, d.Grants)
	assert.True(t, d.Box.Network && d.Box.Git)
	assert.Equal(t, []string{a.path(".agent/api")}, d.Box.Write)
	assert.DirExists(t, a.path(".agent/api"))
	assert.Empty(t, d.Pending)

	for cause, start := range map[string]protocol.Start{
		`no grant "netwrk"; did you mean "network"`: run("make", "netwrk"),
		`not for project "api"`:                     run("make", "web"),
		`only for the commands "make deploy"`:       run("make deploy x", "deploy"),
		"nobody is an approver of all":              run("make", "bob", "owner"),
	} {
		_, err := decide(p, inAPI(start))
		assertRefused(t, err, cause)
	}
}

func TestApproversMustBeGoodForEveryPendingGrant(t *testing.T) {
	p := newAccount(t).with(grantsPolicy)
	for grants, want := range map[string][]string{"owner": {"ada"}, "deploy": {"ada", "bob"}, "deploy bob": {"bob"}} {
		d, err := decide(p, inAPI(run("make deploy", strings.Fields(grants)...)))
		require.NoError(t, err)
		assert.Equal(t, strings.Fields(grants), d.Pending)
		assert.Equal(t, want, d.Approvers)
	}
}

func TestReadOnlyKeepsOnlyHostsVariablesAndFiles(t *testing.T) {
	a := newAccount(t)
	start := inAPI(run("go run .", "network", "owner"))
	start.ReadOnly = true
	d, err := decide(a.with(grantsPolicy), start)
	require.NoError(t, err)
	assert.True(t, d.Box.ReadOnly)
	assert.False(t, d.Box.Network || d.Box.Git)
	assert.Empty(t, d.Box.Ports)
	assert.Empty(t, d.Box.Reveal)
	assert.Equal(t, []string{"model.example:443"}, d.Box.Hosts)
	assert.Equal(t, []string{a.path(".agent")}, d.Box.State)
	assert.Equal(t, []string{"owner"}, d.Pending, "what it keeps of a grant still needs approval")
	assert.NoDirExists(t, a.path(".agent/api"))
}

func TestAMissingSocketRefusesUnlessOptional(t *testing.T) {
	t.Setenv("SSH_AUTH_SOCK", "")
	p := newAccount(t).with("allow = ['*']\ngrants.must = { when = 'request', sockets = ['ssh-agent'] }\ngrants.may = { when = 'request', optional_sockets = ['ssh-agent'] }")
	_, err := decide(p, run("git", "must"))
	assert.ErrorContains(t, err, `grant "must"`)
	d, err := decide(p, run("git", "may"))
	require.NoError(t, err)
	assert.Empty(t, d.Box.Sockets)
}

func TestACopyNeedsFilesAndHasNoGrants(t *testing.T) {
	a := newAccount(t)
	request := Request{User: "ada", Owner: "ada", Start: inAPI(run("", "network"))}
	_, err := a.with(grantsPolicy).DecideCopy(request)
	assertRefused(t, err, "does not allow copying")
	d, err := a.with("files = true\n" + grantsPolicy).DecideCopy(request)
	require.NoError(t, err)
	assert.Empty(t, d.Box.Reveal)
	assert.Empty(t, d.Box.Ports)
}

func TestProjectsDoNotShareAStore(t *testing.T) {
	a := newAccount(t)
	p := a.with("[[projects]]\nname = 'other'\nroot = '~/api/sub/scripts'\n[[projects]]\nroot = '~/api/scripts'")
	first, err := p.Box(p.Projects[0])
	require.NoError(t, err)
	second, err := p.Box(p.Projects[1])
	require.NoError(t, err)
	assert.NotEqual(t, first.Store, second.Store)
	assert.Equal(t, a.Stores, filepath.Dir(first.Store))
}

func TestAPolicyLinkedFromAProjectIsOutOfTheBox(t *testing.T) {
	a := newAccount(t)
	a.write("api/dotfiles/policy.toml", "")
	a.write("api/dotfiles/more/a.toml", "")
	require.NoError(t, os.Mkdir(a.Dir, 0o700))
	require.NoError(t, os.Symlink(a.path("api/dotfiles/policy.toml"), a.File()))
	require.NoError(t, os.Symlink(a.path("api/dotfiles/more"), a.path("conf/policy.d")))
	d, err := decide(a.with("allow = ['*']"), run("go"))
	require.NoError(t, err)
	assert.Equal(t, []string{a.Dir, a.path("api/dotfiles/policy.toml"), a.path("api/dotfiles/more")}, d.Box.Own)
}
