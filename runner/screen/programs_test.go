package screen

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/e2e/mockmodel"
	"github.com/farhand/farhand/e2e/testkit"
)

const programCols, programRows = 80, 24

// step types keys once the screen shows a text.
type step struct{ await, keys string }

var untilExit = step{await: "\x00"}

// record runs a program with a Screen as its only terminal, and returns its
// output up to the last step.
func record(t *testing.T, home string, env, argv []string, steps ...step) []byte {
	cmd := exec.CommandContext(testkit.Context(t), testkit.Need(t, argv[0]), argv[1:]...)
	cmd.Dir = home
	cmd.Env = append(env, "PATH="+os.Getenv("PATH"), "HOME="+home, "TMPDIR="+home, "TERM=xterm-256color", "LC_ALL=C.UTF-8")
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Cols: programCols, Rows: programRows})
	require.NoError(t, err)
	defer func() {
		_ = cmd.Cancel()
		terminal.Close()
		_ = cmd.Wait()
	}()

	s := New(programCols, programRows)
	var output []byte
	buf := make([]byte, 32<<10)
	for _, step := range steps {
		for !strings.Contains(s.Text(false), step.await) {
			n, err := terminal.Read(buf)
			if err != nil && step == untilExit {
				return output
			}
			require.NoError(t, err, "waiting for %q on:\n%s", step.await, s.Text(false))
			output = append(output, buf[:n]...)
			_, answer := s.Feed(buf[:n])
			_, err = terminal.Write(answer)
			require.NoError(t, err)
		}
		_, err = terminal.WriteString(step.keys)
		require.NoError(t, err)
	}
	return output
}

func recordClaude(t *testing.T, home string) []byte {
	config := fmt.Sprintf(`{"hasCompletedOnboarding":true,"projects":{%q:{"hasTrustDialogAccepted":true}},
		"customApiKeyResponses":{"approved":[%q],"rejected":[]}}`, home, mockmodel.Key[len(mockmodel.Key)-20:])
	require.NoError(t, os.WriteFile(filepath.Join(home, ".claude.json"), []byte(config), 0o600))
	model := mockmodel.Start(t)
	model.Script(func(string) string {
		return `@@say # Plan\n` + strings.Repeat(`- **bold** 日本語 and \n`, 30) + `\nThe end.`
	})
	env := append(model.Configure(t, home), "DISABLE_AUTOUPDATER=1")
	return record(t, home, env, []string{"claude", "--permission-mode", "default", "hello"}, step{await: "The end."})
}

func TestRestoreMatchesTmuxOnRealPrograms(t *testing.T) {
	t.Parallel()
	for name, run := range map[string]func(t *testing.T, home string) []byte{
		"vim": func(t *testing.T, home string) []byte {
			return record(t, home, nil, []string{"vim", "-u", "NONE", "-N", "-n", "-c", "syntax on | set number title mouse=a hlsearch", "file.c"},
				step{"line 1 ", "\x04\x05\x05/line 150\r"}, step{"line 150", ":vsplit\r\x19\x19ddOtyped 文字\x1b"},
				step{"typed", ":qa!\r"}, untilExit)
		},
		"less": func(t *testing.T, home string) []byte {
			return record(t, home, nil, []string{"less", "file.c"},
				step{"line 1 ", " kk/line 150\r"}, step{"line 151", "G"}, step{await: "(END)"})
		},
		"top": func(t *testing.T, home string) []byte {
			return record(t, home, nil, []string{"top", "-d", "0.2", "-n", "3"}, step{await: "PID"}, untilExit)
		},
		"claude": recordClaude,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := startTmux(t)
			home := testkit.TempDir(t)
			var file []byte
			for i := range 200 {
				file = fmt.Appendf(file, "int f%d(void) {\treturn %[1]d; } /* line %[1]d 日本語 e\u0301 %s*/\n", i+1, strings.Repeat("long ", i%7*3))
			}
			require.NoError(t, os.WriteFile(filepath.Join(home, "file.c"), file, 0o600))
			output := run(t, home)

			cuts := 4
			if testkit.Soak() {
				cuts = 100
			}
			random := rand.New(rand.NewPCG(1, 2))
			for range cuts {
				m.compare(programCols, programRows, output, random.IntN(len(output)+1), false)
			}
			m.compare(programCols, programRows, output, len(output), false)
		})
	}
}
