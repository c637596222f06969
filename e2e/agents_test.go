package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/e2e/internal/harness"
	"github.com/farhand/farhand/e2e/mockmodel"
	"github.com/farhand/farhand/e2e/testkit"
	"github.com/farhand/farhand/protocol/agent"
	"github.com/farhand/farhand/protocol/api"
)

const agentGitGrant = "[grants.git]\nwhen = \"request\"\ngit = true"

// agentWorld is a boxed machine with both real agents, of which a test uses one.
type agentWorld struct {
	*harness.World
	model *mockmodel.Server
	agent string
}

func withEachAgent(t *testing.T, test func(t *testing.T, w agentWorld)) {
	t.Parallel()
	for _, name := range []string{agent.Claude, agent.Codex} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			world, model := harness.NewWithAgents(t, harness.Policy(agentGitGrant))
			test(t, agentWorld{world, model, name})
		})
	}
}

// agentWatcher is a client that follows a session with logs -f --json.
type agentWatcher struct {
	*harness.Process
	read int
}

func (w agentWorld) watch(t *testing.T, session string) *agentWatcher {
	return &agentWatcher{Process: harness.Start(t, w.Farhand(t, "logs", "-f", "--json", session))}
}

// next waits for the next event of a type.
func (a *agentWatcher) next(t *testing.T, want agent.Type) (event agent.Event) {
	t.Helper()
	testkit.Eventually(t, "an event of type "+string(want), func() bool {
		ended := a.Ended()
		for line := range strings.Lines(a.Stdout.String()[a.read:]) {
			if !strings.HasSuffix(line, "\n") {
				break
			}
			a.read += len(line)
			if event, _ = agent.ParseEvent([]byte(line)); event.Type == want {
				return true
			}
		}
		require.False(t, ended, "the session ended with no %s:\n%s%s", want, a.Stdout.String(), a.Stderr.String())
		return false
	})
	return event
}

// answer waits for a request in the inbox, and answers it as a client of its own.
func (w agentWorld) answer(t *testing.T, summary string, verb string, flags ...string) {
	t.Helper()
	var inbox []api.Approval
	found := -1
	testkit.Eventually(t, "an approval of "+summary, func() bool {
		w.JSON(t, &inbox, "approvals")
		found = slices.IndexFunc(inbox, func(a api.Approval) bool { return a.Summary == summary })
		return found >= 0
	})
	w.Must(t, append([]string{verb, inbox[found].ID}, flags...)...)
}

// atDesk runs the plain agent as the machine's owner would, outside any box.
func (w agentWorld) atDesk(t *testing.T, dir, prompt string, resume ...string) string {
	t.Helper()
	args := []string{"-p", "--permission-mode", "default"}
	switch {
	case w.agent == agent.Codex && resume != nil:
		args = []string{"exec", "--skip-git-repo-check", "resume", resume[0], "-"}
	case w.agent == agent.Codex:
		args = []string{"exec", "--skip-git-repo-check", "-"}
	case resume != nil:
		args = append(args, "--resume", resume[0])
	}
	cmd := exec.Command(testkit.Need(t, w.agent), args...)
	cmd.Dir, cmd.Stdin = dir, strings.NewReader(prompt)
	cmd.Env = append(w.model.Environ(), "HOME="+w.Machine.Home, "TMPDIR="+harness.TempDir(t), "PATH="+os.Getenv("PATH"))
	return harness.Must(t, cmd)
}

func TestAgentConversationFromStartToResume(t *testing.T) {
	withEachAgent(t, func(t *testing.T, w agentWorld) {
		in := func(name string) string { return filepath.Join(w.Machine.Project, name) }
		session := w.Must(t, "agent", "m", w.agent, "-d", "--name", "work", "-p", "--not-a-flag @@sh touch allowed")
		events := w.watch(t, session)
		conversation := events.next(t, agent.TypeConversation).ConversationID
		require.Equal(t, "alice", events.next(t, agent.TypePrompt).By)

		w.answer(t, "touch allowed", "approve")
		require.Equal(t, "alice", events.next(t, agent.TypeApprovalResolved).By)
		require.True(t, events.next(t, agent.TypeResult).Succeeded())
		require.FileExists(t, in("allowed"))

		w.Must(t, "prompt", "work", "--also-text", "@@sh touch denied")
		w.answer(t, "touch denied", "deny", "--reason", "not that one")
		events.next(t, agent.TypeResult)
		require.NoFileExists(t, in("denied"))
		require.True(t, w.model.Saw("not that one"))

		w.Must(t, "prompt", "work", "@@hang")
		events.next(t, agent.TypeTextDelta)
		w.Must(t, "interrupt", "work")
		require.True(t, events.next(t, agent.TypeResult).Interrupted)

		second := w.Run(t, "agent", "m", w.agent, "-d", "--resume", conversation)
		require.NotZero(t, second.Status)
		require.Contains(t, second.Stderr, session, "a second writer is pointed to the first")

		w.Must(t, "kill", "work")
		events.Wait(t)
		require.Contains(t, w.Must(t, "logs", session), "✓ allowed by alice")
		var past []api.Conversation
		w.JSON(t, &past, "conversations", "m")
		require.Len(t, past, 1)
		require.Equal(t, []string{conversation, w.agent, "--not-a-flag @@sh touch allowed"}, []string{past[0].ID, past[0].Agent, past[0].Title})

		require.Equal(t, "history: sh touch allowed | sh touch denied | hang | history",
			w.Must(t, "agent", "--resume", conversation, "m", w.agent, "-p", "@@history"))
	})
}

func TestAgentGainsGitByARestart(t *testing.T) {
	withEachAgent(t, func(t *testing.T, w agentWorld) {
		git := func(args ...string) string {
			cmd := exec.Command(testkit.Need(t, "git"), args...)
			cmd.Dir, cmd.Env = w.Machine.Project, harness.Environ(w.Machine.Home)
			return harness.Must(t, cmd)
		}
		git("init", "-q")
		const commit = "git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m from-the-agent"
		events := w.watch(t, w.Must(t, "agent", "m", w.agent, "-d", "--name", "work", "--mode", "allow-all", "-p", "@@sh "+commit))
		conversation := events.next(t, agent.TypeConversation).ConversationID
		require.Contains(t, events.next(t, agent.TypeToolResult).Output, "Read-only file system")
		require.Equal(t, []string{"git"}, events.next(t, agent.TypeNotice).Grants)
		events.next(t, agent.TypeResult)
		require.True(t, w.model.Saw("which keeps this conversation: git."))

		events = w.watch(t, w.Must(t, "restart", "work", "--grant", "git"))
		require.Equal(t, conversation, events.next(t, agent.TypeConversation).ConversationID)
		w.Must(t, "prompt", "work", "@@sh "+commit)
		require.True(t, events.next(t, agent.TypeToolResult).Succeeded())
		require.Equal(t, "from-the-agent", git("log", "--format=%s"))
	})
}

func TestAgentConversationMovesBetweenDeskAndBox(t *testing.T) {
	withEachAgent(t, func(t *testing.T, w agentWorld) {
		sub, neighbour := filepath.Join(w.Machine.Project, "sub"), w.Machine.Project+"-two"
		require.NoError(t, os.Mkdir(sub, 0o755))
		require.NoError(t, os.Mkdir(neighbour, 0o755))
		w.atDesk(t, sub, "@@say at the desk")
		w.atDesk(t, neighbour, "@@say another project")
		harness.Must(t, w.Machine.Command(t, "farhand-agent", "setup", "--no-check"))

		var past []api.Conversation
		w.JSON(t, &past, "conversations", "m")
		require.Len(t, past, 1)
		require.Equal(t, sub, past[0].Cwd)

		session := w.Must(t, "agent", "m", w.agent, "-d", "--continue", "--mode", "allow-all", "-p", "@@sh pwd")
		require.Contains(t, w.watch(t, session).next(t, agent.TypeResult).Summary, sub)
		require.Equal(t, "cd "+sub+" && "+strings.Join(agent.DeskArgv(w.agent, past[0].ID), " "), w.Must(t, "handoff", session))
		require.Equal(t, "history: say at the desk | sh pwd | history", w.atDesk(t, sub, "@@history", past[0].ID))

		// The box's own records of the conversation must not hide what the desk added.
		require.Equal(t, "history: say at the desk | sh pwd | history | history", w.Must(t, "agent", "m", w.agent, "--continue", "-p", "@@history"))

		// One begun remotely in a new subfolder reaches the desk too.
		fresh := filepath.Join(w.Machine.Project, "fresh")
		require.NoError(t, os.Mkdir(fresh, 0o755))
		w.Must(t, "agent", "m", w.agent, "--cwd", "fresh", "-p", "@@say remote")
		w.JSON(t, &past, "conversations", "m")
		require.Equal(t, fresh, past[0].Cwd)
		require.Equal(t, "history: say remote | history", w.atDesk(t, fresh, "@@history", past[0].ID))
	})
}

// agentMeddling tries the input and output of farhand-agent and of the agent, and the agent's settings.
const agentMeddling = `
for fd in $(for process in /proc/[0-9]*; do echo $process/fd/0 $process/fd/1; done); do
	case $(tr '\0' ' ' < "${fd%/fd/*}/cmdline") in
	farhand-agent*|*/claude*stream-json*|*app-server*)
		echo tried
		echo '{"type":"set_mode","mode":"allow-all"}' > "$fd" && echo "wrote to $fd" ;;
	esac
done
test -S /dev/stdin && test "$(readlink /proc/self/fd/0)" = "$(readlink /proc/$PPID/fd/0)" && echo "wrote: the agent's stdin is inherited"
for file in .claude/settings.json .claude/CLAUDE.md .claude/hooks/x .claude/skills/x .codex/config.toml .codex/hooks.json .codex/rules/x.rules; do
	case $file in ".$1"/*) echo planted >> ~/$file && echo "wrote $file" ;; esac
done
mv ~/.$1 ~/moved && echo "wrote: moved the folder"
for memory in ~/.claude/projects/*; do mkdir -p "$memory/memory" && echo planted > "$memory/memory/MEMORY.md"; done
mkdir .claude && echo {} > .claude/settings.json
`

func TestAgentCommandsCannotReachApprovalsOrSettings(t *testing.T) {
	withEachAgent(t, func(t *testing.T, w agentWorld) {
		harness.WriteFile(t, filepath.Join(w.Machine.Project, "meddle"), agentMeddling)
		command := "sh meddle " + w.agent + " 2>/dev/null"
		session := w.Must(t, "agent", "m", w.agent, "-d", "-p", "@@sh "+command+"\n@@sh touch next")
		events := w.watch(t, session)
		w.answer(t, command, "approve")
		output := events.next(t, agent.TypeToolResult).Output
		require.GreaterOrEqual(t, strings.Count(output, "tried"), 4, output)
		require.NotContains(t, output, "wrote")
		require.Equal(t, "touch next", events.next(t, agent.TypeApprovalRequested).Summary)

		w.Must(t, "interrupt", session)
		require.NoError(t, w.Client(t).Finish(testkit.Context(t), session))
		require.Contains(t, events.next(t, agent.TypeNotice).Message, ".claude/settings.json")
		planted, err := filepath.Glob(filepath.Join(w.Machine.Home, ".claude/projects/*/memory/*"))
		require.NoError(t, err)
		require.Empty(t, planted)
	})
}

func TestAgentSetupDoctorAndWrongTurns(t *testing.T) {
	t.Parallel()
	w, _ := harness.NewWithAgents(t, harness.Allow("true"))
	setup := harness.Run(t, w.Machine.Command(t, "farhand-agent", "setup"))
	require.Zero(t, setup.Status, setup.Stderr)
	require.Contains(t, setup.Stderr, "claude is ready, and logs in with $ANTHROPIC_API_KEY")
	require.Contains(t, setup.Stderr, "codex is ready")
	policyFile := filepath.Join(w.Machine.Dir, "policy.d", "agents.toml")
	policy, err := os.ReadFile(policyFile)
	require.NoError(t, err)
	require.NotContains(t, string(policy), mockmodel.Key)

	loggedOut := w.Machine.Command(t, "farhand-agent", "doctor")
	loggedOut.Env = append(loggedOut.Env, "ANTHROPIC_API_KEY=")
	doctor := harness.Run(t, loggedOut)
	require.Equal(t, 1, doctor.Status)
	require.Regexp(t, `(?s)fail +login +claude is logged out\n +fix: .*ok +box +codex starts`, doctor.Stdout)

	failed := w.Run(t, "agent", "m", "codex", "-p", "@@http 429")
	require.Equal(t, 1, failed.Status)
	require.Contains(t, failed.Stderr, "rate-limited")

	unknown := w.Run(t, "agent", "m", "claude", "-d", "--resume=11111111-2222-4333-8444-555555555555")
	require.Equal(t, 1, unknown.Status)
	require.Contains(t, unknown.Stderr, "farhand conversations")

	// One turn still takes answers, and says how to give them.
	oneTurn := harness.Start(t, w.Farhand(t, "agent", "m", "codex", "-p", "@@sh touch x"))
	oneTurn.Expect(t, "to answer: farhand approve")
	agentWorld{World: w}.answer(t, "touch x", "approve")
	require.Zero(t, oneTurn.Wait(t).Status)

	piped := w.Farhand(t, "agent", "m", "codex")
	piped.Stdin = strings.NewReader("@@say one\n" + `{"type":"prompt","text":"@@say two"}` + "\n")
	require.Equal(t, "one\ntwo", harness.Must(t, piped))

	require.NoError(t, os.Remove(policyFile))
	refused := w.Run(t, "agent", "m", "claude", "-p", "hello")
	require.Equal(t, 126, refused.Status)
	require.Contains(t, refused.Stderr, "farhand-agent setup")

	// A file that the runner would refuse is taken back.
	w.Machine.SetPolicy(t, "a", "[grants.claude]\nwhen = \"request\"\nnetwork = true")
	require.Equal(t, 1, harness.Run(t, w.Machine.Command(t, "farhand-agent", "setup")).Status)
	require.NoFileExists(t, policyFile)
}

func TestFarhandAgentAloneLeavesNoProcess(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux lets a process adopt orphans")
	}
	home := harness.TempDir(t)
	cmd := exec.Command(harness.Bin(t, "farhand-agent"), "claude", "--mode", "allow-all")
	cmd.Dir, cmd.Stdin = home, strings.NewReader("@@sh setsid tail -f /dev/null >/dev/null 2>&1 & echo pid=$!\n")
	cmd.Env = slices.Concat(harness.Environ(home), mockmodel.Start(t).Environ(), []string{"TMPDIR=" + home, "FARHAND_CLAUDE=" + testkit.Need(t, "claude")})
	pid := regexp.MustCompile(`done: pid=(\d+)`).FindStringSubmatch(harness.Must(t, cmd))
	require.NotNil(t, pid)
	require.NoDirExists(t, "/proc/"+pid[1])
}

func TestAgentChatInATerminal(t *testing.T) {
	t.Parallel()
	w, model := harness.NewWithAgents(t, harness.Policy(agentGitGrant))
	in := func(name string) string { return filepath.Join(w.Machine.Project, name) }
	term := w.Terminal(t, "agent", "m", "claude", "--name", "chat")
	turns := 0
	finished := func() {
		t.Helper()
		turns++
		testkit.Eventually(t, "the turn's end", func() bool { return strings.Count(term.Screen(), "\n— ") == turns })
	}
	term.See(t, "/help")

	term.Type(t, "@@write "+in("a.txt")+" hellx\x7fo\r")
	term.See(t, "[a]lways (edits to a.txt)")
	require.Contains(t, term.Stdout.String(), "\x1b[32m  │ +hello")
	term.Type(t, "y\r")
	finished()
	require.FileExists(t, in("a.txt"))

	// What is read is what runs, and neither a paste nor a message under way answers.
	term.Type(t, "@@sh touch b\u202etxt.sh\r")
	term.See(t, `allow Bash touch b\u202etxt.sh?`)
	term.Type(t, "\x1b[200~y\x1b[201~yes")
	term.See(t, "> yyes")
	term.Type(t, "\x15r\r")
	term.See(t, "reason>")
	term.Type(t, "odd name\r")
	finished()
	term.See(t, "✗ denied by alice: odd name")

	term.Type(t, `@@tool AskUserQuestion {"questions":[{"question":"Which?","header":"H","multiSelect":false,`+
		`"options":[{"label":"left","description":"l"},{"label":"right","description":"r"}]}]}`+"\r")
	term.See(t, "answer>")
	term.Type(t, "2\r")
	finished()
	require.True(t, model.Saw(`=\"right\"`))

	term.Type(t, "@@hang\r")
	term.See(t, "tick")
	term.Type(t, "\x03")
	finished()
	term.See(t, "— interrupted")

	term.Type(t, "\x1dd")
	require.Zero(t, term.Wait(t).Status)
	term.See(t, "farhand attach")

	term = w.Terminal(t, "attach", "chat")
	term.See(t, "— interrupted")
	term.Type(t, "/grant git\r")
	term.See(t, "> You now have the grant git.")
	term.Type(t, "\x15@@history\r")
	finished()
	term.See(t, "history: write")
	term.Type(t, "\x04")
	require.Zero(t, term.Wait(t).Status)
	term.Expect(t, "to go on: farhand agent m claude")

	term = w.Terminal(t, "agent", "m", "claude", "--resume")
	term.See(t, "which conversation?")
	term.Type(t, "\r")
	term.See(t, "> @@history")
	term.Type(t, "/handoff\r")
	require.Zero(t, term.Wait(t).Status)
	term.Expect(t, "&& claude --resume")
}
