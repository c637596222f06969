package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/term"

	"github.com/farhand/farhand/e2e/internal/harness"
	"github.com/farhand/farhand/e2e/testkit"
	"github.com/farhand/farhand/runner/screen"
)

const detachKeys = "\x1dd"

func TestTerminals(t *testing.T) {
	t.Parallel()
	w := harness.New(t, harness.Boxed, harness.Policy("[limits]\nlog = \"256KiB\""))
	for name, test := range map[string]func(*testing.T, *harness.World){
		"a reattach brings its own size":                     testReattachResizes,
		"a reattach restores what the log has long lost":     testReattachRestoresModes,
		"a query gets one answer, whoever is attached":       testQueriesAreAnsweredOnce,
		"the detach key works offline":                       testDetachOffline,
		"a small frozen viewer changes and slows nothing":    testFrozenViewer,
		"little stands between Ctrl-C and the prompt":        testCtrlCOnASlowLink,
		"a command goes on with nobody attached":             testOutputNeedsNoReader,
		"a script drives a full-screen program, and replays": testScriptDrivesVim,
	} {
		t.Run(name, func(t *testing.T) { test(t, w) })
	}
}

func detachFrom(t *testing.T, terminal *harness.Terminal) harness.Result {
	t.Helper()
	terminal.Type(t, detachKeys)
	result := terminal.Wait(t)
	require.Zero(t, result.Status)
	return result
}

// emulated is a terminal of 80×24 that has been sent output.
func emulated(output string) *screen.Screen {
	s := screen.New(80, 24)
	s.Feed([]byte(output))
	return s
}

func awaitProjectFile(t *testing.T, m *harness.Machine, name string) {
	t.Helper()
	testkit.Eventually(t, "the file "+name, func() bool {
		_, err := os.Stat(filepath.Join(m.Project, name))
		return err == nil
	})
}

func testReattachResizes(t *testing.T, w *harness.World) {
	first := w.Terminal(t, "run", "m", "--name", "sized", "--", "sh", "-c",
		`trap 'echo winch $(stty size)' WINCH; echo start $(stty size); while :; do sleep 0.1; done`)
	first.See(t, "start 24 80")
	detachFrom(t, first)
	second := harness.StartTerminal(t, w.Farhand(t, "attach", "sized"), 132, 50)
	second.See(t, "start 24 80")
	second.See(t, "winch 50 132")
	second.Type(t, "\x03")
	require.Equal(t, 130, second.Wait(t).Status)
}

func testReattachRestoresModes(t *testing.T, w *harness.World) {
	stayed := w.Terminal(t, "run", "m", "--name", "modes", "--", "sh", "-c",
		`printf '\033[H\033[2Junderneath\033[?1049h\033[?1002;1006;2004h\033[?25l\033[3;20r\033[1;35m'; seq 60000; printf 日本END
		read go; printf '\033[?1049lLEFT'; read go`)
	stayed.See(t, "END")
	require.Contains(t, w.Run(t, "logs", "modes").Stderr, "missing")

	returned := w.Terminal(t, "attach", "modes")
	same := func() bool {
		return string(emulated(stayed.Stdout.String()).Snapshot(false)) == string(emulated(returned.Stdout.String()).Snapshot(false))
	}
	returned.See(t, "END")
	testkit.Eventually(t, "both terminals to be in one state", same)
	require.Regexp(t, `\x1b\[\?[\d;]*2004[\d;]*h`, returned.Stdout.String())
	returned.Type(t, "\r")
	returned.See(t, "underneathLEFT")
	returned.Type(t, "\r")
	require.Zero(t, stayed.Wait(t).Status)
}

func testQueriesAreAnsweredOnce(t *testing.T, w *harness.World) {
	// Each round asks three things, and shows all the input that comes before the next key.
	id := w.Must(t, "run", "-d", "-t", "m", "--", "bash", "-c", `stty -icanon -echo
		for round in 1 2; do
			printf '\033[6n\033]11;?\a\033[c'; IFS= read -r -d c answers; echo "asked $round"
			IFS= read -r -d '!' stray; echo "round $round: ${answers//[^R\/?]/} stray=${#stray}"
		done`)
	for range 3 {
		visit := w.Terminal(t, "attach", id)
		visit.See(t, "asked 1")
		require.NotRegexp(t, `\x1b\[6n|\x1b\]11;\?|\x1b\[c`, detachFrom(t, visit).Stdout)
	}
	writer, viewer := w.Terminal(t, "attach", id), w.Terminal(t, "attach", "--view", id)
	writer.See(t, "asked 1")
	viewer.See(t, "asked 1")
	writer.Type(t, "!")
	writer.See(t, "asked 2")
	writer.Type(t, "!")
	for _, terminal := range []*harness.Terminal{writer, viewer} {
		require.NotRegexp(t, `\x1b\[6n|\x1b\]11;\?|\x1b\[c`, terminal.Wait(t).Stdout, "a real terminal would answer too")
		require.Contains(t, terminal.Screen(), "round 1: R//? stray=0")
		require.Contains(t, terminal.Screen(), "round 2: R//? stray=0")
	}
}

func testDetachOffline(t *testing.T, w *harness.World) {
	user, network := behindProxy(t, w.Relay)
	cmd := user.Farhand(t, "run", "m", "--name", "offline", "--", "sh", "-c",
		`printf '\033[?1049h\033[?25l\033[?1003;1006;2004h\033[>1uready'; exec sleep 999`)
	cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", `read go; "$@" 2>/dev/null; printf 'left=%s' $?; read go`, "sh"}, cmd.Args...)
	terminal := harness.StartTerminal(t, cmd, 80, 24)
	before, err := term.GetState(int(terminal.TTY.Fd()))
	require.NoError(t, err)
	terminal.Type(t, "\r")
	terminal.See(t, "ready")

	network.Refuse(1 << 20)
	network.Cut()
	terminal.See(t, "reconnecting")
	terminal.Type(t, "\x1b[93;5u"+"d") // Ctrl-], as a terminal spells it in kitty's mode
	terminal.See(t, "left=0")
	after, err := term.GetState(int(terminal.TTY.Fd()))
	require.NoError(t, err)
	require.Equal(t, before, after)
	const wipe = "\x1b[H\x1b[2J\x1b7"
	require.Equal(t, string(emulated(wipe).Snapshot(false)), string(emulated(terminal.Stdout.String()+wipe).Snapshot(false)))
	w.Must(t, "kill", "offline")
}

func testFrozenViewer(t *testing.T, w *harness.World) {
	writer := w.Terminal(t, "run", "m", "--name", "watched", "--", "sh", "-c", "echo ready; read go; seq 60000; echo size $(stty size); read go")
	writer.See(t, "ready")
	viewer := harness.StartTerminal(t, w.Farhand(t, "attach", "--view", "watched"), 40, 10)
	viewer.Expect(t, "ready")
	viewer.Signal(syscall.SIGSTOP)
	writer.Type(t, "\r")
	writer.See(t, "60000\nsize 24 80")
	viewer.Signal(syscall.SIGCONT)
	viewer.Expect(t, "size 24 80")
	writer.Type(t, "\r")
	require.Zero(t, viewer.Wait(t).Status)
}

// The promise is two seconds at 100 KB/s. Counting bytes holds it on a machine of any speed.
func testCtrlCOnASlowLink(t *testing.T, w *harness.World) {
	const rate = 100_000
	user, network := behindProxy(t, w.Relay)
	network.Throttle(rate)
	terminal := user.Terminal(t, "run", "m", "--", "sh", "-c", "trap 'echo prompt; exit' INT; yes")
	testkit.Eventually(t, "a flood", func() bool { return len(terminal.Stdout.String()) > rate })
	terminal.Type(t, "\x03")
	shown := len(terminal.Stdout.String())
	output := terminal.Wait(t).Stdout
	require.Contains(t, output[len(output)-200:], "prompt")
	require.Less(t, len(output)-shown, 2*rate)
	t.Logf("%d bytes came after Ctrl-C", len(output)-shown)
}

func testOutputNeedsNoReader(t *testing.T, w *harness.World) {
	lines := "400000" // more than any window, and than the log
	if testkit.Soak() {
		lines = "5000000"
	}
	terminal := w.Terminal(t, "run", "m", "--", "sh", "-c", "seq "+lines+"; touch done")
	terminal.Expect(t, `\n2\r`)
	terminal.HangUp()
	awaitProjectFile(t, w.Machine, "done")
}

func testScriptDrivesVim(t *testing.T, w *harness.World) {
	id := w.Must(t, "run", "-d", "-t", "m", "--", testkit.Need(t, "vim"), "-u", "NONE", "-n", "note.txt")
	shows := func(text string) {
		testkit.Eventually(t, "the screen to show "+text, func() bool { return strings.Contains(w.Must(t, "screen", id), text) })
	}
	send := func(keys string) {
		cmd := w.Farhand(t, "send", id)
		cmd.Stdin = strings.NewReader(keys)
		harness.Must(t, cmd)
	}
	shows(`"note.txt"`)
	send("ihéllo\x1b")
	shows("héllo")
	send(":wq\r")
	w.Must(t, "wait", id)
	note, err := os.ReadFile(filepath.Join(w.Machine.Project, "note.txt"))
	require.NoError(t, err)
	require.Equal(t, "héllo\n", string(note))

	header, events, _ := strings.Cut(w.Must(t, "export", id), "\n")
	require.Contains(t, header, `{"version":2,`)
	var replay strings.Builder
	for line := range strings.Lines(events) {
		var event [3]any
		require.NoError(t, json.Unmarshal([]byte(line), &event))
		if event[1] == "o" {
			replay.WriteString(event[2].(string))
		}
	}
	require.Contains(t, replay.String(), "wq")
	require.Equal(t, w.Run(t, "logs", id).Stdout, replay.String())
}
