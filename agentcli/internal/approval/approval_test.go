package approval

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/farhand/farhand/protocol/agent"
)

type fixture struct {
	*Desk
	dir      string
	events   []agent.Event
	verdicts []Verdict
}

// newFixture has the files old and keep, the folder build, and the links link (to keep) and out (to the parent).
func newFixture(t *testing.T, config Config) *fixture {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	require.NoError(t, os.Mkdir(filepath.Join(dir, "build"), 0o755))
	for _, name := range []string{"old", "keep", "build/old"} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), nil, 0o644))
	}
	require.NoError(t, os.Symlink("keep", filepath.Join(dir, "link")))
	require.NoError(t, os.Symlink("..", filepath.Join(dir, "out")))
	f := &fixture{dir: dir}
	config.Dir, config.Emit = dir, func(e agent.Event) { f.events = append(f.events, e) }
	f.Desk = New(config)
	return f
}

func (f *fixture) shell(command string) Request {
	return Request{Tool: "Bash", Summary: command, Command: command, Dir: f.dir}
}

func (f *fixture) change(name string, remove bool) Request {
	return Request{Tool: "Write", Changes: []Change{{Path: f.dir + "/" + name, Delete: remove}}}
}

func (f *fixture) last() agent.Event { return f.events[len(f.events)-1] }

// asks reports whether a person is asked.
func (f *fixture) asks(req Request) bool {
	f.Ask("key", req, func(v Verdict) { f.verdicts = append(f.verdicts, v) })
	return f.last().Type == agent.TypeApprovalRequested
}

func (f *fixture) allowAlways(t *testing.T, req Request) (covers string) {
	require.True(t, f.asks(req))
	covers = f.last().Always
	f.Decide(agent.Input{RequestID: f.last().RequestID, Decision: agent.AllowAlways})
	return covers
}

func TestAlwaysCoversOnlyWhatWasShown(t *testing.T) {
	f := newFixture(t, Config{})
	f.allowAlways(t, f.shell("ls"))
	f.allowAlways(t, f.shell(`CI=1 make test 2>&1 | grep -v "^ok"`))
	require.False(t, f.asks(f.shell(" ls\n")))
	require.False(t, f.asks(f.shell(`CI=1  make test 2>&1|grep -v "^ok"`)))
	for _, command := range []string{
		"ls; touch x", "ls $(touch x)", "ls `touch x`", "lsof", "ls -l", "ls > x", "ls &", "ls\ntouch x", "ls && touch x", "ls | sh",
		"./ls", "PATH=. ls", "ls <(touch x)", "(ls)", "! ls", "ls\r", "ls #\rtouch x", "ls() { :; }", "ls '", "make test", "CI=2 make test",
	} {
		require.True(t, f.asks(f.shell(command)), command)
	}
	elsewhere, unusual := f.shell("ls"), f.shell("ls")
	elsewhere.Dir, unusual.Unusual = "/", true
	require.True(t, f.asks(elsewhere))
	require.True(t, f.asks(unusual))

	require.Equal(t, "edits to keep", f.allowAlways(t, f.change("keep", false)))
	require.False(t, f.asks(f.change("keep", false)))
	require.True(t, f.asks(f.change("keep", true)))
	require.True(t, f.asks(Request{Changes: []Change{{Path: f.dir + "/keep"}, {Path: f.dir + "/old"}}}))

	fetch := func(url string) Request { return Request{Tool: "WebFetch", Input: json.RawMessage(`"` + url + `"`)} }
	f.allowAlways(t, fetch("a"))
	require.False(t, f.asks(fetch("a")))
	require.True(t, f.asks(fetch("b")))
}

func TestCommandThatExpandsIsNeverRemembered(t *testing.T) {
	f := newFixture(t, Config{})
	for _, command := range []string{"rm *.o", "rm $X", `rm "$X"`, "sh -c $(cat x)", "rm ~/x", "rm {a,b}", "X=$Y make", "a[$(x)]=1", "cat <<E\n$X\nE", "echo > $F"} {
		require.Empty(t, f.allowAlways(t, f.shell(command)), command)
		require.True(t, f.asks(f.shell(command)), command)
	}
}

func TestModes(t *testing.T) {
	f := newFixture(t, Config{})
	f.allowAlways(t, f.shell("make"))
	f.SetMode(agent.ModeAcceptEdits)
	require.False(t, f.asks(f.change("new/file", false)))
	for _, name := range []string{"../x", "build/../../x", "out/x", "link", ".git/config", "a/.CLAUDE/settings.json", ".mcp.json"} {
		require.True(t, f.asks(f.change(name, false)), name)
	}
	require.True(t, f.asks(f.change("old", true)))
	require.True(t, f.asks(f.shell("touch x")))

	f.SetMode(agent.ModePlan)
	require.True(t, f.asks(f.shell("make")))

	f.SetMode(agent.ModeAllowAll)
	require.False(t, f.asks(f.shell("rm $X")))
	require.True(t, f.asks(Request{Tool: "plan", Interactive: true}))
}

func TestPreapprovedDeletionIsThatAloneAndOnce(t *testing.T) {
	f := newFixture(t, Config{})
	plan := agent.Deletions("Delete: file old\nDelete: file ./old\nDelete: dir build/\nDelete: branch wip\n" +
		"Delete: dir out\nDelete: dir .\nDelete: file ../x\nDelete: branch -\nDelete: file out/" + filepath.Base(f.dir) + "/keep")
	f.Preapprove(plan)
	for _, command := range []string{
		"rm keep", "rm old keep", "rm keep old", "rm old; rm keep", "rm old > keep", "rm ol?", "rm $(echo old)", "rm -r old", "rm build", "rm build/old",
		"rm -r build/..", "rm -r out/", "rm -r .", "rm ../x", "rm out/" + filepath.Base(f.dir) + "/keep", "./rm old", "X=1 rm old", "sudo rm old", "rm old &",
		"rm --no-preserve-root -r build", "git branch -D main", "git branch -D wip main", "git -C .. branch -D wip", "git branch -D -", "rm wip",
	} {
		require.True(t, f.asks(f.shell(command)), command)
	}
	for _, command := range []string{"rm old", "git branch -D wip"} {
		require.True(t, f.asks(Request{Command: command, Dir: f.dir + "/build"}), command)
	}
	require.True(t, f.asks(f.change("old", false)))
	require.True(t, f.asks(Request{Changes: []Change{{f.dir + "/old", true}, {f.dir + "/keep", true}}}))

	for _, req := range []Request{
		f.shell("rm old"), f.shell(`rm -f -- "` + f.dir + `/old"`), f.change("old", true), f.shell("rm -r build"), f.shell("rm -rf ./build/"), f.shell("git branch -D wip"),
	} {
		f.Preapprove(plan)
		require.False(t, f.asks(req), "%+v", req)
		require.Equal(t, agent.CausePreapproved, f.last().Cause)
		require.True(t, f.asks(req), "a second use, before the first has run: %+v", req)
	}
	f.Preapprove(plan)
	f.EndTurn()
	require.True(t, f.asks(f.shell("rm old")))
}

func TestLateAnswerIsToldTheOutcome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Config{})
		f.asks(f.shell("a"))
		first := f.last().RequestID
		f.asks(f.shell("b"))
		second := f.last()
		require.Equal(t, 24*time.Hour, time.Until(second.ExpiresAt))

		f.Decide(agent.Input{RequestID: first, Decision: agent.Deny, By: "alice"})
		f.Decide(agent.Input{RequestID: first, Decision: agent.AllowAlways, By: "bob"})
		require.Equal(t, agent.CodeAlreadySettled, f.last().Code)
		require.Contains(t, f.last().Message, "alice answered deny")

		time.Sleep(24 * time.Hour) // and no timer has fired, as after a sleep
		f.Decide(agent.Input{RequestID: second.RequestID, Decision: agent.Allow})
		require.Equal(t, agent.CauseTimeout, f.last().Cause)
		require.Len(t, f.verdicts, 2)
		require.False(t, f.verdicts[0].Allow || f.verdicts[1].Allow)
		require.Contains(t, f.verdicts[1].Message(), "timed out")
		require.True(t, f.asks(f.shell("a")))
	})
}

func TestTimeoutCanAllowButNeverAPlan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Config{Timeout: time.Minute, OnTimeout: agent.Allow})
		f.asks(f.shell("a"))
		f.asks(Request{Interactive: true})
		time.Sleep(time.Minute)
		f.Expire()
		require.Equal(t, []bool{true, false}, []bool{f.verdicts[0].Allow, f.verdicts[1].Allow})
	})
}

func TestRequestTooLargeToShowIsDenied(t *testing.T) {
	f := newFixture(t, Config{})
	require.False(t, f.asks(Request{Diff: strings.Repeat("\x01", agent.MaxRequest/6+1)}), "escapes count")
	require.False(t, f.verdicts[0].Allow)
	for range agent.MaxOpenRequests {
		require.True(t, f.asks(f.shell("make")))
	}
	require.False(t, f.asks(f.shell("make")))
	require.False(t, f.verdicts[1].Allow)
}

func TestEveryRequestIsSettledExactlyOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var ids []string
		resolved, answered := map[string]int{}, map[int]int{}
		desk := New(Config{Dir: "/", Emit: func(e agent.Event) {
			switch e.Type {
			case agent.TypeApprovalResolved:
				resolved[e.RequestID]++
			case agent.TypeApprovalRequested:
				ids = append(ids, e.RequestID)
			}
		}})
		word, asked := rapid.SampledFrom([]string{"a", "b", "c"}), 0
		t.Repeat(map[string]func(*rapid.T){
			"ask": func(t *rapid.T) {
				n := asked
				asked++
				desk.Ask(word.Draw(t, "key"), Request{Command: word.Draw(t, "command")}, func(Verdict) { answered[n]++ })
			},
			"decide": func(t *rapid.T) {
				decision := rapid.SampledFrom([]agent.Decision{agent.Allow, agent.AllowAlways, agent.Deny}).Draw(t, "decision")
				desk.Decide(agent.Input{RequestID: append(ids, "unknown")[rapid.IntRange(0, len(ids)).Draw(t, "id")], Decision: decision})
			},
			"withdraw": func(t *rapid.T) { desk.Withdraw(word.Draw(t, "key")) },
			"end":      func(*rapid.T) { desk.EndTurn() },
		})
		desk.EndTurn()
		require.Len(t, resolved, asked)
		for n := range asked {
			require.Equal(t, 1, answered[n])
		}
		for _, count := range resolved {
			require.Equal(t, 1, count)
		}
	})
}

// FuzzWordsAgreeWithBash has bash print the words that we read as literal.
func FuzzWordsAgreeWithBash(f *testing.F) {
	for _, seed := range []string{`a 'b c' "d\"e\\f\$g\h"`, `'it'"'"'s' "" x=y`, "a\\\nb", `"é" a,b @c %d`, `$'x' "a$" b\ c`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, args string) {
		command := `printf '%s\0' first ` + args
		literalScript(command)
		words, ok := Words(command)
		if !ok {
			return
		}
		bash := exec.Command("bash", "--norc", "--restricted", "-c", command)
		bash.Dir, bash.Env = t.TempDir(), []string{"PATH=/nonexistent"}
		out, err := bash.Output()
		require.NoError(t, err)
		require.Equal(t, words[2:], strings.Split(string(bytes.TrimSuffix(out, []byte{0})), "\x00"))
	})
}
