package sandbox

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/e2e/testkit"
	"github.com/farhand/farhand/runner/sandbox/internal/shim"
)

// attempts are what a test can have this program try inside a box. Each prints
// "ok" or its error.
var attempts = map[string]func(args []string) error{
	"dial": func(args []string) error {
		conn, err := net.Dial(args[0], os.ExpandEnv(args[1]))
		if err == nil {
			_, err = conn.Write([]byte("hello"))
		}
		return err
	},
	"serve": func(args []string) error {
		listener, err := net.Listen("tcp", args[0])
		if err != nil {
			return err
		}
		fmt.Println(listener.Addr().(*net.TCPAddr).Port)
		for {
			conn, err := listener.Accept()
			if err != nil {
				return err
			}
			fmt.Fprint(conn, "from the box")
			conn.Close()
		}
	},
}

func TestMain(m *testing.M) {
	if len(os.Args) > 2 && os.Args[1] == "attempt" {
		if err := attempts[os.Args[2]](os.Args[3:]); err != nil {
			fmt.Print(err)
		} else {
			fmt.Print("ok")
		}
		syscall.Exit(0) // os.Exit would sleep for the race detector
	}
	os.Exit(m.Run())
}

var usualMasks = []string{".env", ".env.*", "!*.example"}

// fixture is a home folder with a project in it.
type fixture struct {
	*testing.T
	Spec
	top string
	dir string // where commands start
}

func newFixture(t *testing.T, backend Backend) *fixture {
	top, err := os.MkdirTemp("/tmp", "box") // short enough for sockets, and open to another user
	require.NoError(t, err)
	t.Cleanup(func() { shim.RemoveTree(top) })
	top = resolve(top).path
	f := &fixture{T: t, top: top, Spec: Spec{
		Backend: backend, Unenforced: backend.Gaps(),
		Home: top + "/home", Project: top + "/home/project", Store: top + "/own/store", Own: []string{top + "/own"},
		Mask: usualMasks,
	}}
	require.NoError(t, os.MkdirAll(f.Project, 0o755))
	return f
}

// write makes a file, relative to the project, and returns its path.
func (f *fixture) write(name, content string) string {
	path := filepath.Join(f.Project, name)
	require.NoError(f, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(f, os.WriteFile(path, []byte(content), 0o644))
	return path
}

func (f *fixture) env() []string {
	return []string{
		"PATH=/usr/bin:/bin", "LC_ALL=C", "HOME=" + f.Home, "GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@example.invalid", "GIT_COMMITTER_NAME=test", "GIT_COMMITTER_EMAIL=test@example.invalid",
	}
}

// host runs a script in the project, outside any box.
func (f *fixture) host(script string) string {
	cmd := exec.CommandContext(testkit.Context(f), "/bin/sh", "-ec", script)
	cmd.Dir, cmd.Env = f.Project, f.env()
	out, err := cmd.CombinedOutput()
	require.NoError(f, err, "%s", out)
	return string(out)
}

func shell(script string) Command {
	return Command{Path: "/bin/sh", Args: []string{"sh", "-c", script}}
}

func attempt(args ...string) Command {
	return Command{Args: append([]string{"test", "attempt"}, args...)}
}

// start runs c with no input, and gives a pipe with both its outputs.
func (f *fixture) start(c Command) (*Process, *os.File, error) {
	null, err := os.Open(os.DevNull)
	require.NoError(f, err)
	defer null.Close()
	r, w, err := os.Pipe()
	require.NoError(f, err)
	defer w.Close()
	f.Cleanup(func() { r.Close() })
	deadline, _ := testkit.Context(f).Deadline()
	require.NoError(f, r.SetReadDeadline(deadline))
	c.Env, c.Dir, c.Stdin, c.Stdout, c.Stderr = append(f.env(), c.Env...), f.dir, null, w, w
	p, err := Start(f.Spec, c)
	if err == nil {
		f.endWithTest(p)
	}
	return p, r, err
}

func (f *fixture) endWithTest(p *Process) {
	f.Cleanup(func() {
		p.Kill()
		_, _ = p.Wait()
	})
}

func (f *fixture) run(c Command) (string, Status) {
	f.Helper()
	p, output, err := f.start(c)
	require.NoError(f, err)
	out, err := io.ReadAll(output)
	require.NoError(f, err, "%s", out)
	status, err := p.Wait()
	require.NoError(f, err)
	return strings.TrimSpace(string(out)), status
}

// sh gives all that a script prints in the box.
func (f *fixture) sh(script string) string {
	f.Helper()
	out, _ := f.run(shell(script))
	return out
}

func (f *fixture) try(args ...string) string {
	f.Helper()
	out, _ := f.run(attempt(args...))
	return out
}

// with gives a copy of the fixture under a changed policy.
func (f *fixture) with(change func(*Spec)) *fixture {
	changed := *f
	change(&changed.Spec)
	return &changed
}

func (f *fixture) unboxed() *fixture {
	return f.with(func(s *Spec) { s.Backend, s.ReadOnly = Off, false })
}

func (f *fixture) readOnly() *fixture { return f.with(func(s *Spec) { s.ReadOnly = true }) }

// listen opens a socket that the test owns. Connections wait in its backlog.
func (f *fixture) listen(network, address string) net.Listener {
	listener, err := net.Listen(network, address)
	require.NoError(f, err)
	f.Cleanup(func() { listener.Close() })
	return listener
}

func portOf(listener net.Listener) int { return listener.Addr().(*net.TCPAddr).Port }

// await reads until want has come, and returns all that it read.
func await(t testing.TB, r io.Reader, want string) string {
	t.Helper()
	var seen []byte
	for one := make([]byte, 1); !strings.HasSuffix(string(seen), want); seen = append(seen, one[0]) {
		_, err := io.ReadFull(r, one)
		require.NoError(t, err, "waiting for %q after %q", want, seen)
	}
	return string(seen)
}
