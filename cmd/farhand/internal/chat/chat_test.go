package chat

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/protocol/agent"
	"github.com/farhand/farhand/protocol/api"
	emulator "github.com/farhand/farhand/runner/screen"
)

// terminal is a chat on an emulated terminal. Its calls to the relay stay in the outbox.
type terminal struct {
	*chat
	emulated *emulator.Screen
}

func (t terminal) Write(p []byte) (int, error) {
	t.emulated.Feed(p)
	return len(p), nil
}

func newTerminal(cols, rows int) terminal {
	t := terminal{&chat{outbox: make(chan func(), maxOutbox)}, emulator.New(cols, rows)}
	t.screen = screen{out: t, size: func() (int, int) { return cols, rows }}
	t.printer = Printer{Answer: &t.screen, Activity: &t.screen}
	t.show(agent.Event{Type: agent.TypeState, State: agent.StateIdle})
	return t
}

func (t terminal) show(events ...agent.Event) {
	for _, e := range events {
		t.onEvent(e)
		t.draw()
	}
}

func (t terminal) press(keys string) {
	t.onTyped([]byte(keys))
	t.draw()
}

func (t terminal) text() string { return strings.TrimSpace(t.emulated.Text(true)) }

func request(id, command string) agent.Event {
	return agent.Event{Type: agent.TypeApprovalRequested, RequestID: id, Tool: "Bash", Summary: command}
}

func TestNothingFromAMachineActsOnTheTerminal(t *testing.T) {
	const bad = "a\x1b]52;c;x\a\r\u009b\u202eb"
	quoted, err := json.Marshal(bad)
	require.NoError(t, err)
	e := agent.Event{
		By: bad, Text: bad, Tool: bad, Input: quoted, Output: bad, Summary: bad, Diff: bad, Plan: bad, Reason: bad, Message: bad, Role: bad,
	}
	for _, e.Type = range []agent.Type{
		agent.TypeHistory, agent.TypePrompt, agent.TypeTextDelta, agent.TypeText, agent.TypeToolCall, agent.TypeToolResult,
		agent.TypeApprovalRequested, agent.TypeApprovalResolved, agent.TypeResult, agent.TypeNotice, agent.TypeError,
	} {
		var out strings.Builder
		p := Printer{Answer: &out, Activity: &out}
		p.Print(e)
		require.Contains(t, out.String(), `a\x1b]52`, e.Type)
		if e.Type == agent.TypeApprovalRequested {
			p.input(e)
			p.question(agent.Question{Question: bad, Options: []agent.Option{{Label: bad, Description: bad}}})
			require.NotContains(t, out.String(), "\u202e")
		}
		require.False(t, strings.ContainsAny(out.String(), "\x1b\a\r\u009b"), e.Type)
	}
}

func TestRequestIsShownWhole(t *testing.T) {
	term := newTerminal(80, 10)
	term.show(request("1", "ls\n"+strings.Repeat("true\n", 100)+"touch hidden"))
	require.Contains(t, term.text(), "│ touch hidden")
}

// decisions counts the calls to the relay that are not prompts.
func (t terminal) decisions() int { return len(t.outbox) - len(t.unsent) }

func TestChoiceAnswersOnlyTheRequestOnTheScreen(t *testing.T) {
	term := newTerminal(80, 24)
	term.onEvent(request("1", "first"))
	term.press("y") // typed before the request was drawn
	term.press("\r")
	term.press("\x1b[A\r") // recalled
	term.press("\x1b[200~y\x1b[201~\r")
	term.press("a\r") // not on offer
	require.Zero(t, term.decisions())

	term.show(request("2", "second"), request("1", "first"))
	require.NotContains(t, term.text(), "second")
	term.press("y\ry\r")
	require.Equal(t, 1, term.decisions())

	term.show(request("3", "third"), agent.Event{Type: agent.TypeApprovalResolved, RequestID: "1", Decision: agent.Allow})
	require.Contains(t, term.text(), "allow Bash second?")
	term.press("y") // and somebody else answers first
	term.show(agent.Event{Type: agent.TypeApprovalResolved, RequestID: "2", Decision: agent.Allow})
	term.press("\r")
	require.Equal(t, 1, term.decisions())

	term.Session = api.Session{Access: "view"}
	term.press("y\r")
	require.Equal(t, 1, term.decisions())
}

func TestMessageBegunAtAnApprovalDoesNotAnswerIt(t *testing.T) {
	asked := request("1", "make deploy")
	asked.Always = "this exact command"
	for _, access := range []string{"", "approve"} { // the second may only answer, and so cannot send it
		term := newTerminal(80, 24)
		term.Session = api.Session{Access: access}
		term.show(asked)
		for _, message := range []string{"wait, why?", "actually, stop", "you should not", "no need for that"} {
			term.press(message + "\r")
			require.Zero(t, term.decisions())
			require.Contains(t, term.text(), message)
			term.press("\x15")
		}
		term.press("No\r")
		require.Equal(t, 1, term.decisions())
	}
}

func TestStreamedTextAndTypingDoNotMix(t *testing.T) {
	term := newTerminal(20, 8)
	for _, word := range strings.SplitAfter("one two three four five 日本語 six\nseven", " ") {
		term.show(agent.Event{Type: agent.TypeTextDelta, Text: word})
		term.press("abcd")
	}
	term.show(agent.Event{Type: agent.TypeText, Text: "repeated"})
	require.Equal(t, "onetwothreefourfive日本語sixseven>"+strings.Repeat("abcd", 7), strings.Join(strings.Fields(term.text()), ""))

	term.press("\x15" + strings.Repeat("a line\n", 30)) // taller than the terminal
	term.press("\x15")
	require.NotContains(t, term.text(), "a line")
}

func TestPromptIsPendingUntilTheAgentHasIt(t *testing.T) {
	term := newTerminal(80, 24)
	term.press("world\x01hello \x1b[F!\x7f\r")
	require.Contains(t, term.text(), "pending: hello world")
	term.show(agent.Event{Type: agent.TypePrompt, ID: term.unsent[0].ID, By: "alice", Text: "hello world"})
	require.Equal(t, "alice> hello world\n\n>", term.text())

	term.press("\x1b[A again\r")
	term.farewell()
	term.draw()
	require.Contains(t, term.text(), "not sent: hello world again")
}

func TestNumbersChooseOptions(t *testing.T) {
	q := agent.Question{Options: []agent.Option{{Label: "a"}, {Label: "b"}}}
	require.Equal(t, []string{"b", "3", "1 2", "2 more"}, []string{chosenOptions(q, "2"), chosenOptions(q, "3"), chosenOptions(q, "1 2"), chosenOptions(q, "2 more")})
	q.MultiSelect = true
	require.Equal(t, "a, b", chosenOptions(q, "1,2"))
}

func TestFeedSkipsTheTailOfACutLine(t *testing.T) {
	var texts []string
	feed := Feed{Handle: func(e agent.Event) { texts = append(texts, e.Text) }}
	for _, part := range []string{"cut\"}\n{\"type\":\"text\",", `"text":"a"}` + "\n" + `{"type":"text","text":"b"}`, "\n"} {
		_, _ = feed.Write([]byte(part))
	}
	require.Equal(t, []string{"a", "b"}, texts)
}

// FuzzKeys checks that a paste split anywhere stays one paste, and that no keys break the screen.
func FuzzKeys(f *testing.F) {
	f.Add("é\x1b[D\x1bb日\x1bf\x17\n\x1b[3~\x10\x0e", uint8(9))
	f.Add("y\r\xff\x1b[201", uint8(17))
	f.Fuzz(func(t *testing.T, typed string, cut uint8) {
		term := newTerminal(10, 4)
		for _, k := range term.keyboard.read([]byte(typed)) {
			term.editor.press(k)
			term.draw()
		}
		if strings.Contains(typed, pasteEnd) {
			return
		}
		var k keyboard
		paste := []byte(pasteStart + typed + pasteEnd)
		at := min(max(2, int(cut)), len(paste))
		keys := append(k.read(paste[:at]), k.read(paste[at:])...)
		require.Len(t, keys, 1)
		require.True(t, keys[0].pasted)
	})
}
