package e2e

import (
	"encoding/json"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/e2e/internal/harness"
	"github.com/farhand/farhand/e2e/testkit"
	"github.com/farhand/farhand/protocol/api"
)

// A freshAccount has never seen Farhand. It uses the XDG folders, and its PATH
// has a few programs and no package manager.
type freshAccount struct {
	t             *testing.T
	home, project string
	env           []string
}

func newFreshAccount(t *testing.T) *freshAccount {
	testkit.Need(t, "bwrap")
	home := filepath.Join(harness.TempDir(t), "José A")
	a := &freshAccount{t: t, home: home, project: filepath.Join(home, "src", "my api")}
	require.NoError(t, os.MkdirAll(a.project, 0o755))
	require.NoError(t, os.Mkdir(filepath.Join(home, "bin"), 0o755))
	for _, program := range []string{"sh", "cat", "echo", "pwd", "git"} {
		require.NoError(t, os.Symlink(testkit.Need(t, program), filepath.Join(home, "bin", program)))
	}
	a.env = []string{"HOME=" + home, "PATH=" + home + "/bin", "SHELL=" + home + "/bin/sh", "TERM=xterm", "FARHAND_RELAY_LISTEN=127.0.0.1:0"}
	t.Cleanup(func() { a.runner("stop", "--all") })
	return a
}

func (a *freshAccount) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(harness.Bin(a.t, program), args...)
	cmd.Dir, cmd.Env = a.project, append([]string{}, a.env...)
	return cmd
}

func (a *freshAccount) runner(args ...string) harness.Result {
	return harness.Run(a.t, a.command("farhand-runner", args...))
}

func (a *freshAccount) enroll(token string, args ...string) harness.Result {
	cmd := a.command("farhand-runner", append([]string{"enroll", "--no-agents"}, args...)...)
	cmd.Stdin = strings.NewReader(token)
	return harness.Run(a.t, cmd)
}

func (a *freshAccount) policyFile() string {
	return filepath.Join(a.home, ".config", "farhand", "runner", "policy.toml")
}

func (a *freshAccount) policy() string {
	content, err := os.ReadFile(a.policyFile())
	require.NoError(a.t, err)
	return string(content)
}

func assertEnds(t *testing.T, result harness.Result, status int, says string) {
	t.Helper()
	assert.Equal(t, status, result.Status, result.Stderr)
	assert.Contains(t, result.Stdout+result.Stderr, says)
}

func awaitMachines(t *testing.T, user *harness.User, what string, ready func([]api.Machine) bool) {
	t.Helper()
	testkit.Eventually(t, what, func() bool {
		var machines []api.Machine
		user.JSON(t, &machines, "machines")
		return ready(machines)
	})
}

func oneOnline(machines []api.Machine) bool { return len(machines) == 1 && machines[0].Online }

func TestFromEnrollingToLeaving(t *testing.T) {
	t.Parallel()
	alice, a := harness.StartRelay(t).Admin, newFreshAccount(t)
	token := alice.Must(t, "token", "create", "--machine", "laptop")

	// No wrong turn spends the token or leaves a policy.
	assertEnds(t, a.runner("start"), 78, "farhand-runner enroll")
	assertEnds(t, a.runner("allow", "cat"), 1, "farhand-runner enroll")
	assertEnds(t, a.runner("doctor"), 1, "fix: get a token")
	assertEnds(t, a.enroll(""), 1, "no token was given")
	assertEnds(t, a.enroll("", token), 2, "paste the token at its prompt")
	assertEnds(t, a.enroll(alice.Token), 1, "that is a login token")
	assertEnds(t, a.enroll(token[:len(token)-5]), 1, "cut short")
	assertEnds(t, a.enroll(token, "--root", "missing"), 1, "is not a folder")
	assertEnds(t, a.enroll(token, "--allow", "a ... b"), 1, "can only end")
	assertEnds(t, a.enroll(token, "--sandbox", "bwrap"), 1, "choose bubblewrap")
	atHome := a.command("farhand-runner", "enroll")
	atHome.Dir = a.home
	assertEnds(t, harness.Run(t, atHome), 1, "--root DIR")
	assert.NoFileExists(t, a.policyFile())

	assertEnds(t, a.enroll(" \""+token[:30]+"\r\n"+token[30:]+"\" \r\n"), 0, "next: farhand-runner service install")
	first := a.policy()
	assert.Contains(t, first, `root = "~/src/my api"`)
	assert.Contains(t, first, `backend = "bubblewrap"`)
	assertEnds(t, a.enroll(token, "--shared"), 1, "farhand token create")
	assert.Equal(t, first, a.policy(), "a used token changes nothing")
	secrets, _ := filepath.Glob(filepath.Join(a.home, ".local/state/farhand/runner/relays/*"))
	require.Len(t, secrets, 1)
	info, err := os.Stat(secrets[0])
	require.NoError(t, err)
	assert.EqualValues(t, 0o600, info.Mode())

	assertEnds(t, a.runner("doctor"), 1, "fix: farhand-runner service install")
	runner := harness.Start(t, a.command("farhand-runner", "start"))
	awaitMachines(t, alice, "laptop to be online", oneOnline)
	assertEnds(t, a.runner("start"), 1, "already")
	testkit.Eventually(t, "the runner's doctor to be content", func() bool { return a.runner("doctor").Status == 0 })
	assertEnds(t, a.runner("status"), 0, `as "laptop", connected`)
	assertEnds(t, alice.Run(t, "doctor"), 0, "websocket")
	assert.Equal(t, a.project, alice.Must(t, "run", "laptop", "sh", "-c", "pwd"))

	// A refusal names the command that lifts it, which needs no restart.
	assertEnds(t, alice.Run(t, "run", "laptop", "echo", "a b"), 126, "farhand-runner allow echo")
	assertEnds(t, a.runner("check", "--", "echo", "a b"), 126, "does not allow")
	assertEnds(t, a.runner("allow", "echo", "a b"), 0, "allowed")
	assertEnds(t, a.runner("check", "--grant", "git", "--", "echo", "a b"), 0, a.policyFile()+":")
	assertEnds(t, a.runner("check", "--run", "--", "sh", "-c", "echo $FARHAND_SANDBOX; exit 3"), 3, "bubblewrap")
	assertEnds(t, a.runner("check", "--user", "bob", "--json", "--", "sh"), 126, `"allowed": false`)
	assert.Equal(t, "a b", alice.Must(t, "run", "laptop", "echo", "a b"))
	assert.Equal(t, 126, alice.Run(t, "run", "laptop", "echo", "a", "b").Status)

	// A second relay keeps the policy, adds what is named, and is dialled at once.
	second, web := harness.StartRelay(t), filepath.Join(a.home, "web")
	require.NoError(t, os.Mkdir(web, 0o755))
	assertEnds(t, a.enroll(second.Admin.Must(t, "token", "create", "--machine", "desk"), "--root=~/web/", "--allow", "pwd"), 0, `project "web"`)
	assert.Contains(t, a.policy(), "# What Farhand may do")
	awaitMachines(t, second.Admin, "desk to be online", oneOnline)
	assert.Equal(t, web, second.Admin.Must(t, "run", "desk", "--project", "web", "pwd"))
	assert.Equal(t, "a b", alice.Must(t, "run", "laptop", "--project", "my api", "echo", "a b"))

	// Enrolling again keeps the sessions in reach.
	id := alice.Must(t, "run", "-d", "laptop", "--project", "web", "sh", "-c", "read line; exit $line")
	assertEnds(t, a.enroll(alice.Must(t, "token", "create", "--machine", "laptop")), 0, "enrolled")
	testkit.Eventually(t, "the session to be reached again", func() bool {
		send := alice.Farhand(t, "send", id)
		send.Stdin = strings.NewReader("9\n")
		harness.Run(t, send) // the link may be changing over, so the session's end is what counts
		return !strings.Contains(a.runner("status").Stdout, id)
	})
	testkit.Eventually(t, "the relay to learn its status", func() bool { return alice.Run(t, "wait", id).Status == 9 })

	assertEnds(t, a.runner("unenroll"), 1, "name the one to leave")
	second.Stop(t)
	assertEnds(t, a.runner("doctor"), 1, "cannot reach the relay")
	assertEnds(t, a.runner("unenroll", "desk"), 1, "--force")
	assertEnds(t, a.runner("unenroll", "desk", "--force"), 0, "farhand machines rm desk")
	assertEnds(t, a.runner("unenroll"), 0, "left")
	awaitMachines(t, alice, "laptop to be gone", func(machines []api.Machine) bool { return len(machines) == 0 })
	a.runner("stop")
	runner.Wait(t)
}

func TestATokenBrokenOverLinesIsPastedWhole(t *testing.T) {
	t.Parallel()
	token := harness.StartRelay(t).Admin.Token
	for paste, says := range map[string]string{
		"\r " + token[:30] + "\r" + token[30:50] + " \r" + token[50:] + "\r": "logged in",
		token[:30] + "\r" + token + "\r":                                     "logged in",
		token[:30] + "\r\r":                                                  "cut short",
	} {
		term := harness.NewUser(t, "").Terminal(t, "login")
		term.See(t, "not shown")
		term.Type(t, paste)
		assert.Contains(t, term.Wait(t).Stdout, says)
	}
}

func TestPolicyEditNeverLeavesItInvalid(t *testing.T) {
	t.Parallel()
	a := newFreshAccount(t)
	const valid = "allow = ['sh']\n"
	harness.WriteFile(t, a.policyFile(), valid)
	edit := func(content string) harness.Result {
		cmd := a.command("farhand-runner", "policy", "edit")
		cmd.Env = append(cmd.Env, `EDITOR=printf %s "$CONTENT" >`, "CONTENT="+content)
		return harness.Run(t, cmd)
	}
	assertEnds(t, edit("\nalow = []"), 1, `policy.toml:2: unknown key "alow"; did you mean "allow"?`)
	assert.Equal(t, valid, a.policy())
	kept, err := os.ReadFile(strings.Replace(a.policyFile(), ".toml", ".draft.toml", 1))
	require.NoError(t, err)
	assert.Equal(t, "\nalow = []", string(kept))

	harness.WriteFile(t, a.policyFile(), "broken by hand")
	assertEnds(t, a.runner("allow", "cat"), 1, "policy edit")
	assertEnds(t, a.runner("doctor"), 1, "policy.toml:1")
	assertEnds(t, edit("allow = ['missing'] # mended\n"), 0, "valid")
	assertEnds(t, a.runner("project", "add", "."), 0, `"my api"`)
	assert.Equal(t, "allow = ['missing'] # mended\n\n[[projects]]\nname = \"my api\"\nroot = \"~/src/my api\"\n", a.policy())
	assertEnds(t, a.runner("doctor"), 1, "not on the policy's PATH")
}

func TestUp(t *testing.T) {
	t.Parallel()
	a := newFreshAccount(t)
	up := func(args ...string) *exec.Cmd {
		return a.command("farhand", append([]string{"up", "--no-agents"}, args...)...)
	}
	running := func() bool {
		var status struct{ Running bool }
		require.NoError(t, json.Unmarshal([]byte(a.runner("status", "--json").Stdout), &status))
		return status.Running
	}

	assert.Equal(t, "hi", harness.Must(t, up("--", "echo", "hi")))
	assert.False(t, running(), "it stops what it started")
	assertEnds(t, harness.Run(t, a.command("farhand", "doctor")), 1, "start it with farhand up")
	sub := filepath.Join(a.project, "sub")
	require.NoError(t, os.Mkdir(sub, 0o755))
	again := up("--", "sh", "-c", "pwd; cat; exit 3")
	again.Dir, again.Stdin = sub, strings.NewReader("input")
	assert.Equal(t, harness.Result{Stdout: sub + "\ninput", Status: 3}, harness.Run(t, again))
	assertEnds(t, harness.Run(t, up("--allow", "sh", "--", "cat")), 126, "does not allow")
	assertEnds(t, harness.Run(t, up("--lissen", "x")), 125, "unknown flag: --lissen")

	// Without a command it stays up, and the user is logged in.
	staying := harness.Start(t, up())
	address := staying.Expect(t, `(?m)^http://\S+:(\d+)\S*\n`)
	assert.Equal(t, "there", harness.Must(t, a.command("farhand", "run", "local", "echo", "there")))
	assert.Equal(t, "beside", harness.Must(t, up("--", "echo", "beside")))
	assert.True(t, running(), "it leaves alone what it did not start")
	var tokens []api.Token
	require.NoError(t, json.Unmarshal([]byte(harness.Must(t, a.command("farhand", "token", "ls", "--json"))), &tokens))
	assert.Len(t, tokens, 1, "repeating it makes no more admin tokens")
	staying.Signal(syscall.SIGINT)
	assert.Zero(t, staying.Wait(t).Status)
	assert.False(t, running())

	// Left to choose, it moves off a port that has been taken. If the test
	// cannot have the port, something else has taken it, which is as good.
	if squatter, err := net.Listen("tcp", "127.0.0.1:"+address[1]); err == nil {
		defer squatter.Close()
	}
	const elsewhere = `{"url": "https://relay.invalid", "secret": "kept"}`
	login := filepath.Join(a.home, ".config", "farhand", "client", "login.json")
	harness.WriteFile(t, login, elsewhere)
	moved := up("--", "echo", "moved")
	moved.Env = append(moved.Env, "FARHAND_RELAY_LISTEN=")
	assert.Equal(t, "moved", harness.Must(t, moved))
	saved, err := os.ReadFile(login)
	require.NoError(t, err)
	assert.Equal(t, elsewhere, string(saved), "a login to another relay is kept")
}
