package e2e

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/e2e/internal/harness"
	"github.com/farhand/farhand/e2e/testkit"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/client"
)

// lifeline is a named pipe in a project. A command holds it open, so it ends when
// the command and all its descendants have.
type lifeline struct{ reader *os.File }

func newLifeline(t *testing.T, m *harness.Machine, name string) lifeline {
	path := filepath.Join(m.Project, name)
	require.NoError(t, syscall.Mkfifo(path, 0o600))
	reader, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	require.NoError(t, err)
	t.Cleanup(func() { _ = reader.Close() })
	return lifeline{reader}
}

func (l lifeline) waitGone(t *testing.T) {
	ended := make(chan error, 1)
	go func() {
		_, err := io.Copy(io.Discard, l.reader)
		ended <- err
	}()
	require.NoError(t, testkit.Receive(t, ended))
}

func TestCommandsAndPipes(t *testing.T) {
	t.Parallel()
	for name, options := range map[string][]harness.Option{"no box": nil, "bubblewrap": {harness.Boxed}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := harness.New(t, options...)
			for name, test := range map[string]func(*testing.T, *harness.World){
				"the last output precedes the status": testLastOutput,
				"streams and arguments are exact":     testExactStreams,
				"a closed stdout ends the command":    testClosedStdout,
				"signals are passed on":               testSignals,
				"a failed start ends once":            testFailedStart,
				"cwd stays in the project":            testCwd,
				"kill ends the whole tree":            testKillTree,
				"detached sessions":                   testDetached,
				"a terminal":                          testTerminal,
			} {
				t.Run(name, func(t *testing.T) { test(t, w) })
			}
		})
	}
}

func testLastOutput(t *testing.T, w *harness.World) {
	rounds := 2
	if testkit.Soak() {
		rounds = 200
	}
	for round := range rounds {
		for _, mode := range []string{"-t", "-T"} {
			name := fmt.Sprint("last", round, mode)
			result := w.Run(t, "run", "m", mode, "-n", "--name", name, "sh", "-c", "seq 100000; printf END; exit 7")
			require.Equal(t, 7, result.Status, result.Stderr)
			require.True(t, strings.HasSuffix(strings.ReplaceAll(result.Stdout, "\r", ""), "\n100000\nEND"))
			require.True(t, result.Stdout == w.Run(t, "logs", name).Stdout, "the log differs")
		}
	}
}

func testExactStreams(t *testing.T, w *harness.World) {
	count := w.Farhand(t, "run", "m", "wc", "-l")
	count.Stdin = strings.NewReader("a\nb\nc\n")
	require.Equal(t, "3", harness.Must(t, count))
	require.Equal(t, harness.Result{Stdout: "o\n", Stderr: "e\n", Status: 42}, w.Run(t, "run", "m", "sh", "-c", "echo o; echo e >&2; exit 42"))

	words := []string{"", "a b", "$HOME", "*", "-t", "--", "\xff\n"}
	result := w.Run(t, slices.Concat([]string{"run", "-T", "m", "-n", "--", "printf", `%s\0`}, words)...)
	require.Equal(t, strings.Join(words, "\x00")+"\x00", result.Stdout)
	require.Equal(t, "done", w.Must(t, "run", "m", "sh", "-c", "sleep 999 & echo done"), "a descendant must not hold the session open")
}

func testClosedStdout(t *testing.T, w *harness.World) {
	yes := w.Farhand(t, "run", "m", "yes")
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	yes.Stdout = writer
	process := harness.Start(t, yes)
	require.NoError(t, writer.Close())
	line, err := bufio.NewReader(reader).ReadString('\n')
	require.NoError(t, err)
	require.Equal(t, "y\n", line)
	require.NoError(t, reader.Close())
	require.Equal(t, harness.Result{Status: 128 + int(syscall.SIGPIPE)}, process.Wait(t))
}

func testSignals(t *testing.T, w *harness.World) {
	// Endless input that the command never reads must not hold the signal up.
	trapping := w.Farhand(t, "run", "m", "sh", "-c", `trap 'exit 9' TERM; echo ready; while :; do sleep 0.1; done`)
	zeros, err := os.Open("/dev/zero")
	require.NoError(t, err)
	defer zeros.Close()
	trapping.Stdin = zeros
	process := harness.Start(t, trapping)
	process.Expect(t, "ready")
	process.Signal(syscall.SIGTERM)
	require.Equal(t, 9, process.Wait(t).Status)

	require.Equal(t, 137, w.Run(t, "run", "m", "sh", "-c", "kill -9 $$").Status)
	require.Equal(t, 124, w.Run(t, "run", "m", "--timeout", "10ms", "sleep", "999").Status)
}

func testFailedStart(t *testing.T, w *harness.World) {
	missing := w.Run(t, "run", "m", "no-such-program")
	require.Equal(t, 127, missing.Status)
	require.Contains(t, missing.Stderr, harness.SystemPath)
	harness.WriteFile(t, filepath.Join(w.Machine.Project, "plain.txt"), "text")
	require.Equal(t, 126, w.Run(t, "run", "m", "./plain.txt").Status)
	require.Equal(t, 127, w.Run(t, "run", "m", "-d", "no-such-program").Status)
	testkit.Eventually(t, "no session to be running", func() bool { return w.Must(t, "ls", "--json") == "[]" })
}

func testCwd(t *testing.T, w *harness.World) {
	project := w.Machine.Project
	require.NoError(t, os.Mkdir(project+"-sibling", 0o755))
	require.NoError(t, os.Mkdir(filepath.Join(project, "sub"), 0o755))
	require.NoError(t, os.Symlink(project+"-sibling", filepath.Join(project, "out")))
	require.NoError(t, os.Symlink(filepath.Join(project, "sub"), filepath.Join(project, "in")))
	for _, outside := range []string{"out", "..", "../proj-sibling", project + "-sibling"} {
		result := w.Run(t, "run", "m", "--cwd", outside, "pwd")
		require.Equal(t, 126, result.Status, "%s: %+v", outside, result)
	}
	require.Equal(t, filepath.Join(project, "sub"), w.Must(t, "run", "m", "--cwd", "in", "pwd", "-P"))
}

func testKillTree(t *testing.T, w *harness.World) {
	testkit.Need(t, "setsid")
	line := newLifeline(t, w.Machine, "tree")
	process := harness.Start(t, w.Farhand(t, "run", "m", "--name", "tree", "sh", "-c",
		`exec 3>tree; setsid sh -c 'echo ready; exec sleep 999' & exec sleep 999`))
	process.Expect(t, "ready")
	w.Must(t, "kill", "tree")
	require.Equal(t, 143, process.Wait(t).Status)
	line.waitGone(t)
}

func testDetached(t *testing.T, w *harness.World) {
	id := w.Must(t, "run", "m", "-d", "--name", "job", "sh", "-c", `echo early; read x; echo "got $x" >&2; exit 3`)
	require.NotZero(t, w.Run(t, "rm", id).Status, "a running session must not be removed")
	send := w.Farhand(t, "send", id[:10])
	send.Stdin = strings.NewReader("hello\n")
	harness.Must(t, send)
	require.Equal(t, 3, w.Run(t, "wait", "job").Status)
	require.Contains(t, w.Run(t, "send", "job").Stderr, "has ended")
	require.Equal(t, harness.Result{Stdout: "early\n", Stderr: "got hello\n"}, w.Run(t, "logs", "job"))

	listed := func() *api.Session {
		var sessions []api.Session
		w.JSON(t, &sessions, "ls", "--all")
		if i := slices.IndexFunc(sessions, func(s api.Session) bool { return s.ID == id }); i >= 0 {
			return &sessions[i]
		}
		return nil
	}
	testkit.Eventually(t, "the exit in the index", func() bool { return listed().State == protocol.Exited })
	require.Equal(t, 3, *listed().ExitCode)
	w.Must(t, "rm", "job")
	testkit.Eventually(t, "the removal in the index", func() bool { return listed() == nil })
}

func testTerminal(t *testing.T, w *harness.World) {
	first := w.Terminal(t, "run", "m", "--name", "shell", "env", "PS1=prompt>", "bash", "--norc")
	first.See(t, "prompt>")
	first.Type(t, "sh -c 'echo sleep$((1+1)); exec sleep 999'\r")
	first.See(t, "sleep2")
	first.Type(t, "\x03")
	first.Expect(t, `(?s)sleep2.*prompt>`) // the kernel echoes ^C only after it has sent the signal
	first.Resize(t, 100, 30)
	first.Type(t, "echo status $?; until [ \"$(stty size)\" = '30 100' ]; do sleep 0.05; done; echo size$((1+1))\r")
	first.See(t, "status 130\nsize2")
	first.Type(t, "\x1dd")
	require.Zero(t, first.Wait(t).Status)

	second := w.Terminal(t, "attach", "shell")
	second.See(t, "size2")
	second.Type(t, "exit 5\r")
	require.Equal(t, 5, second.Wait(t).Status)
}

func TestCtrlCWorksUnderARunnerThatIgnoresIt(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Machine.Kill()
	start := w.Machine.Runner(t, "start")
	deaf := exec.Command("sh", append([]string{"-c", `trap '' INT QUIT HUP; exec "$@"`, "sh"}, start.Args...)...)
	deaf.Env = start.Env
	harness.Start(t, deaf).Expect(t, "connected")
	testkit.Eventually(t, "the machine to be back", func() bool { return w.Run(t, "run", "m", "true").Status == 0 })

	term := w.Terminal(t, "run", "m", "sh", "-c", "echo ready; exec sleep 999")
	term.See(t, "ready")
	term.Type(t, "\x03")
	require.Equal(t, 130, term.Wait(t).Status)
}

func TestARetriedStartRunsOnce(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	c, id := w.Client(t), protocol.NewID()
	for range 2 {
		a, err := c.Attach(testkit.Context(t), "m", client.Options{Session: id, Start: &protocol.Start{Command: []string{"sh", "-c", "echo ran >>count"}}})
		require.NoError(t, err)
		_, err = a.Wait()
		require.NoError(t, err)
	}
	require.Equal(t, "ran", w.Must(t, "run", "m", "cat", "count"))
}

func TestAGibibytePassesUnchangedInLittleMemory(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("reads peak memory from /proc")
	}
	// Twice the memory limit shows that nothing holds on to the stream.
	size := int64(128 << 20)
	if testkit.Soak() {
		size = 1 << 30
	}
	w := harness.New(t)
	stdin, feed, err := os.Pipe()
	require.NoError(t, err)
	drain, stdout, err := os.Pipe()
	require.NoError(t, err)
	cat := w.Farhand(t, "run", "m", "sh", "-c", "ps -o ppid= -p $PPID >&2; exec cat")
	cat.Stdin, cat.Stdout = stdin, stdout
	process := harness.Start(t, cat)
	_, _ = stdin.Close(), stdout.Close()

	// An odd length keeps the block out of step with frames, so a repeated or swapped one shows.
	block := make([]byte, 1<<20+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(block)
	blocks := int(size >> 20)
	go func() {
		for range blocks {
			_, _ = feed.Write(block)
		}
	}()
	got := make([]byte, len(block))
	for i := range blocks {
		_, err := io.ReadFull(drain, got)
		require.NoError(t, err)
		require.True(t, bytes.Equal(block, got), "block %d has the sum %x", i, sha256.Sum256(got[:64]))
	}

	holder, err := strconv.Atoi(process.Expect(t, `(\d+)\n`)[1])
	require.NoError(t, err)
	for name, pid := range map[string]int{"client": process.Pid(), "relay": w.Relay.Pid(), "runner": w.Machine.Pid(), "holder": holder} {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		require.NoError(t, err)
		var peak int
		_, err = fmt.Sscanf(string(status[bytes.Index(status, []byte("VmHWM:")):]), "VmHWM: %d kB", &peak)
		require.NoError(t, err)
		t.Logf("%s peaked at %d MiB", name, peak>>10)
		require.Less(t, peak, 64<<10, name)
	}
	require.NoError(t, feed.Close())
	rest, err := io.ReadAll(drain)
	require.NoError(t, err)
	require.Empty(t, rest)
	require.Zero(t, process.Wait(t).Status)
}

func TestBadInputNamesItsCauseAndFix(t *testing.T) {
	t.Parallel()
	w := harness.New(t, harness.Allow("echo", "cat"))
	running := w.Must(t, "run", "m", "-d", "cat")
	fails := func(cmd *exec.Cmd, status int, words ...string) {
		t.Helper()
		result := harness.Run(t, cmd)
		require.Equal(t, status, result.Status, "%q: %s", cmd.Args, result.Stderr)
		require.Empty(t, result.Stdout)
		for _, word := range words {
			require.Contains(t, result.Stderr, word)
		}
	}
	fails(harness.NewUser(t, "").Farhand(t, "run", "m", "echo"), 125, "not logged in", "farhand login")
	fails(harness.NewUser(t, w.Token[:60]).Farhand(t, "run", "m", "echo"), 125, "cut short", "hint:")
	fails(w.Farhand(t, "run", "nowhere", "echo"), 125, "nowhere", "hint:")
	fails(w.Farhand(t, "run", "m", "ls"), 126, "ls", "farhand-runner allow")
	fails(w.Farhand(t, "run", "m", "-e", "LD_PRELOAD=x", "echo"), 126, "LD_PRELOAD", "hint:")
	fails(w.Farhand(t, "run", "m", "--nope", "echo"), 125, "--nope", "--help")
	fails(w.Farhand(t, "atach"), 2, `"attach"`)
	fails(w.Farhand(t, "logs", "nothing"), 1, "nothing", "hint:")
	fails(w.Farhand(t, "login", w.Token), 2, "not taken as an argument")

	unreadable := w.Farhand(t, "run", "m", "cat")
	folder, err := os.Open(w.Home)
	require.NoError(t, err)
	defer folder.Close()
	unreadable.Stdin = folder
	fails(unreadable, 125, "read input", "farhand kill")

	w.Machine.SetPolicy(t, "broken", "\nallow = [")
	fails(w.Farhand(t, "run", "m", "echo"), 126, "broken.toml:2")
	w.Must(t, "kill", running)
	require.Equal(t, 143, w.Run(t, "wait", running).Status, "the running session was disturbed")

	w.Machine.Kill()
	w.Machine.WaitOnline(t, false)
	fails(w.Farhand(t, "run", "m", "echo"), 125, "offline", "hint:")
}

func TestLoginIsSavedAndForgotten(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	desk := harness.NewUser(t, "")
	login := desk.Farhand(t, "login")
	login.Stdin = strings.NewReader("\"" + w.Token + "\"\r\n")
	harness.Must(t, login)
	require.Equal(t, "hi", desk.Must(t, "run", "m", "--name", "greeting", "echo", "hi"))
	require.Contains(t, desk.Must(t, "__complete", "run", ""), "m\n")
	require.Contains(t, desk.Must(t, "__complete", "logs", ""), "greeting\n")
	require.Contains(t, desk.Must(t, "__complete", "run", "--project", ""), "proj\n")
	require.Contains(t, desk.Must(t, "__complete", "run", "m", "--project", ""), "proj\n")
	desk.Must(t, "logout")
	require.Equal(t, 125, desk.Run(t, "run", "m", "true").Status)
}

func TestASavedLoginIsNotSentToWhateverTookAStoppedRelaysPort(t *testing.T) {
	t.Parallel()
	own := harness.StartRelay(t)
	desk := &harness.User{Home: own.Home}
	logIn := func(token string) {
		login := desk.Farhand(t, "login")
		login.Stdin = strings.NewReader(token)
		harness.Must(t, login)
	}
	logIn(own.Admin.Token)
	desk.Must(t, "machines")
	own.Stop(t)
	script := &harness.User{Home: own.Home, Token: own.Admin.Token}
	require.Contains(t, script.Run(t, "machines").Stderr, "farhand up")

	other := harness.StartRelay(t, "--listen", own.Address)
	refused := desk.Run(t, "run", "m", "true")
	require.Equal(t, protocol.StatusFailed, refused.Status)
	require.Regexp(t, `your own relay at \S+ is not running\n.*farhand up`, refused.Stderr)
	logIn(other.Admin.Token)
	desk.Must(t, "machines")
}

func TestATerminalIsAskedForWhatIsMissing(t *testing.T) {
	t.Parallel()
	second := harness.TempDir(t)
	w := harness.New(t, harness.Policy(fmt.Sprintf("[[projects]]\nname = \"second\"\nroot = %q", second)))
	unasked := w.Run(t, "run", "m", "pwd")
	require.Equal(t, 125, unasked.Status)
	require.Contains(t, unasked.Stderr, "second")

	run := w.Terminal(t, "run", "m", "sh", "-c", "pwd; cat")
	run.Type(t, run.Expect(t, `(\d)  second`)[1]+"\r")
	run.See(t, second)
	attach := w.Terminal(t, "attach")
	attach.See(t, "which session?")
	attach.Type(t, "\r")
	attach.See(t, second)
}
