package agentcli

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/agentcli/internal/claude"
	"github.com/farhand/farhand/agentcli/internal/driver"
	"github.com/farhand/farhand/protocol/agent"
)

// These tests use fakes, for misbehaviour that the real agents cannot be made to show.

const (
	fakeReady   = `{"type":"control_response","response":{"subtype":"success","request_id":"initialize"}}`
	fakeRequest = `{"type":"control_request","request_id":"r","request":{"subtype":"can_use_tool","tool_name":"Bash","input":{"command":"make","Command":"ls"}}}`
)

// puppet is a claude that says only what the test has it say.
type puppet struct {
	lines   chan line
	prompts chan string // their uuids
	killed  chan struct{}
}

func (p *puppet) Lines() <-chan line { return p.lines }
func (p *puppet) CloseInput()        {}
func (p *puppet) say(text string)    { p.lines <- line{data: []byte(text)} }

func (p *puppet) Kill() string {
	close(p.killed)
	return "killed"
}

func (p *puppet) Send(message []byte) error {
	var m struct{ Type, UUID string }
	err := json.Unmarshal(message, &m)
	if m.Type == "user" {
		p.prompts <- m.UUID
	}
	return err
}

func (p *puppet) finish(prompt, summary string) {
	p.say(`{"type":"result","result":"` + summary + `","user_message_uuids":["` + prompt + `"]}`)
}

func withPuppet(t *testing.T, test func(t *testing.T, c *client, p *puppet)) {
	synctest.Test(t, func(t *testing.T) {
		p := &puppet{lines: make(chan line), prompts: make(chan string, 10), killed: make(chan struct{})}
		launch := driver.Launch{Options: agent.Options{Agent: agent.Claude, ApprovalTimeout: time.Minute}, Dir: t.TempDir(), Env: driver.Env{"HOME=" + t.TempDir()}}
		test(t, newClient(t, func(ctx context.Context, in io.Reader, out io.Writer) (err error) {
			s := newSession(launch, box{}, out)
			if _, s.driver, err = (claude.Agent{}).Prepare(launch, s); err != nil {
				return err
			}
			s.program = p
			return s.run(ctx, in)
		}), p)
	})
}

func TestInterruptEndsAnAgentThatHangs(t *testing.T) {
	withPuppet(t, func(t *testing.T, c *client, p *puppet) {
		p.say(fakeReady)
		c.prompt("one")
		c.prompt("two")
		c.send(agent.Input{Type: agent.TypeInterrupt})
		start := time.Now()
		<-p.killed
		require.Equal(t, interruptTimeout, time.Since(start))
		require.ErrorContains(t, c.end(), "--resume")
		require.Len(t, c.all(agent.TypeResult), 2)
		require.Len(t, p.prompts, 1)
	})
}

func TestAgentThatNeverStartsIsEnded(t *testing.T) {
	withPuppet(t, func(t *testing.T, c *client, p *puppet) {
		<-p.killed
		require.ErrorContains(t, c.end(), "did not start")
	})
}

func TestTurnThatFinishesFirstKeepsItsResultAndNoOtherStarts(t *testing.T) {
	withPuppet(t, func(t *testing.T, c *client, p *puppet) {
		p.say(fakeReady)
		c.prompt("one")
		c.prompt("queued")
		synctest.Wait()
		c.stop()
		synctest.Wait()
		c.prompt("late")
		p.say(fakeRequest)
		p.finish(<-p.prompts, "finished")
		require.ErrorIs(t, c.end(), context.Canceled)

		results := c.all(agent.TypeResult)
		require.Len(t, results, 2)
		require.True(t, results[0].Succeeded())
		require.True(t, results[1].Interrupted)
		require.Empty(t, p.prompts)
		require.Empty(t, c.all(agent.TypeApprovalRequested))
	})
}

func TestEachIDIsActedOnOnceAndSyncRepeatsWhatIsOpen(t *testing.T) {
	withPuppet(t, func(t *testing.T, c *client, p *puppet) {
		p.say(fakeReady)
		for range 2 {
			c.send(agent.Input{Type: agent.TypePrompt, ID: "p", Text: "one"})
			require.Equal(t, "p", c.next(agent.TypeAck).ID)
		}
		p.say(fakeRequest)
		request := c.next(agent.TypeApprovalRequested)
		require.Equal(t, "make", request.Summary, "a key in another case is not what runs")

		c.send(agent.Input{Type: agent.TypeSync})
		c.next(agent.TypeConversation)
		require.Equal(t, request.RequestID, c.next(agent.TypeApprovalRequested).RequestID)
		require.Equal(t, []string{request.RequestID}, c.next(agent.TypeState).Pending)

		require.Equal(t, agent.CauseTimeout, c.next(agent.TypeApprovalResolved).Cause)
		require.Equal(t, request.ExpiresAt, time.Now().UTC())
		p.finish(<-p.prompts, "")
		require.NoError(t, c.end())
		require.Len(t, c.all(agent.TypeResult), 1)
	})
}

func TestRequestDoesNotWaitOnceNobodyCanAnswer(t *testing.T) {
	withPuppet(t, func(t *testing.T, c *client, p *puppet) {
		p.say(fakeReady)
		c.prompt("one")
		c.input.Close()
		start := time.Now()
		p.say(fakeRequest)
		c.next(agent.TypeApprovalRequested)
		resolved := c.next(agent.TypeApprovalResolved)
		require.Equal(t, agent.Deny, resolved.Decision)
		require.Contains(t, resolved.Reason, "input has ended")
		require.Zero(t, time.Since(start))
	})
}

func TestPlannerReadsDoNotFillItsOutput(t *testing.T) {
	var out strings.Builder
	s := newSession(driver.Launch{Options: agent.Options{Plan: true}}, box{}, &out)
	for range 200 {
		s.Emit(agent.Event{Type: agent.TypeToolResult, OK: new(true), Output: strings.Repeat("a line\n", 5000)})
	}
	require.Less(t, out.Len(), 1<<20, "the relay reads no more of a planner")
}

func TestModelIsToldWhatTheRunnerDescribes(t *testing.T) {
	description, err := os.ReadFile("../runner/sandbox/testdata/description.json")
	require.NoError(t, err)
	env := driver.Env{"FARHAND_SANDBOX=" + string(description)}
	told := readBox(env).explain(env)
	for _, want := range []string{
		`seatbelt sandbox that holds the project "/home/project"`, "proxy.example:443", "5432", "ssh-agent", "/home/.cache",
		"/home/project/.env", "/home/project/secrets", `in force: ["packages"]`, "conversation: git.",
	} {
		require.Contains(t, told, want)
	}
}

func TestOnlyClaudesOwnWorktreesGoUnwatched(t *testing.T) {
	dir := t.TempDir()
	watch := watchConfig(dir, dir)
	writeFile(t, filepath.Join(dir, ".claude/worktrees/a/main.go"), "")
	writeFile(t, filepath.Join(dir, ".claude/skills/worktrees/SKILL.md"), "")
	require.Equal(t, []string{".claude/skills/worktrees/SKILL.md"}, watch.changed())
}

func TestStrangeLinesPassHarmlessly(t *testing.T) {
	withPuppet(t, func(t *testing.T, c *client, p *puppet) {
		p.say(fakeReady)
		_, err := io.WriteString(c.input, "\n{\"type\":\"from_the_future\"}\n{\"type\":\"set_mode\",\"mode\":\"x\"}\nplain words\n")
		require.NoError(t, err)
		require.Equal(t, agent.CodeBadInput, c.next(agent.TypeError).Code)
		prompt := <-p.prompts
		for _, strange := range []string{"", "not json", "[]", `{"type":"new"}`, `{"type":"assistant","message":7}`, `{"type":"user","message":{"content":{}}}`} {
			p.say(strange)
		}
		p.say(`{"type":"user","message":{"content":[{"type":"tool_result","content":"start` + strings.Repeat("é", agent.MaxToolOutput) + `end"}]}}`)
		output := c.next(agent.TypeToolResult)
		require.True(t, output.Truncated)
		require.LessOrEqual(t, len(output.Output), agent.MaxToolOutput)
		require.True(t, strings.HasPrefix(output.Output, "start") && strings.HasSuffix(output.Output, "end") && strings.Contains(output.Output, "[shortened"))

		p.finish("another", "a background command ended")
		require.Empty(t, c.next(agent.TypeResult).PromptID)
		p.finish(prompt, "ours")
		require.NoError(t, c.end())
		require.Equal(t, "ours", c.last(agent.TypeResult).Summary)
	})
}

// scripted starts a session whose claude is a shell script.
func scripted(t *testing.T, script string) *client {
	dir := t.TempDir()
	program := filepath.Join(dir, "claude")
	writeFile(t, program, "#!/bin/sh\n"+script)
	return startClient(t, Config{Options: agent.Options{Agent: agent.Claude}, Dir: dir, Env: []string{"HOME=" + dir, "PATH=" + dir + ":/usr/bin:/bin"}})
}

func TestCrashIsReportedWithItsLastWords(t *testing.T) {
	c := scripted(t, "read _; echo '"+fakeReady+"'; read _; echo '"+fakeRequest+"'; echo out of memory >&2; tail -f /dev/null & exit 3")
	c.prompt("one")
	require.Error(t, c.wait())
	require.ErrorContains(t, c.end(), "exit status 3: out of memory")
	require.Equal(t, agent.CodeCrashed, c.last(agent.TypeError).Code)
	require.Equal(t, agent.CauseWithdrawn, c.last(agent.TypeApprovalResolved).Cause)
	require.False(t, c.last(agent.TypeResult).Succeeded())
}

func TestLinesBeforeAnOverlongOneAreDelivered(t *testing.T) {
	c := scripted(t, "read _; echo '"+fakeReady+`'; read _; echo '{"type":"assistant","message":{"content":"kept"}}'; head -c 67108865 /dev/zero; echo; cat`)
	c.prompt("one")
	require.ErrorContains(t, c.end(), "the limit is 67108864")
	require.Equal(t, "kept", c.last(agent.TypeText).Text)
}

func TestRefusalsNameTheirFix(t *testing.T) {
	dir := t.TempDir()
	installed := []string{"HOME=" + dir, "FARHAND_CLAUDE=/bin/sh"}
	for fix, config := range map[string]Config{
		"npm install -g @openai/codex": {Options: agent.Options{Agent: agent.Codex}, Env: installed},
		"put --mode allow-all before":  {Options: agent.Options{Agent: agent.Claude, Args: []string{"--dangerously-skip-permissions"}}, Env: installed},
		"no arguments but --model":     {Options: agent.Options{Agent: agent.Claude, Plan: true, Args: []string{"--tools", "Bash"}}, Env: installed},
		"to continue":                  {Options: agent.Options{Agent: agent.Claude}, Continue: true, Env: installed},
	} {
		config.Dir = dir
		c := startClient(t, config)
		require.ErrorContains(t, c.end(), fix)
		require.Contains(t, c.last(agent.TypeError).Message, fix)
	}
}

func TestNoAgentStartsAfterTheSessionHasEnded(t *testing.T) {
	dir := t.TempDir()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	writeFile(t, filepath.Join(dir, "claude"), "not a program: starting it would fail")
	config := Config{Options: agent.Options{Agent: agent.Claude}, Dir: dir, Env: []string{"HOME=" + dir, "PATH=" + dir}}
	config.Stdin, config.Stdout = strings.NewReader("hello\n"), io.Discard
	require.ErrorIs(t, Run(ctx, config), context.Canceled)
}
