package harness

import (
	"bytes"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/e2e/testkit"
)

// Output collects what a process prints.
type Output struct {
	mu    sync.Mutex
	bytes bytes.Buffer
}

func (o *Output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.bytes.Write(p)
}

func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.bytes.String()
}

// Process is a started program. It is killed when its test ends.
type Process struct {
	Cmd *exec.Cmd
	// Stdout and Stderr stay empty where Cmd has its own.
	Stdout, Stderr Output
	done           chan struct{}
}

// Result is how a program ended.
type Result struct {
	Stdout, Stderr string
	Status         int // 128+n after signal n
}

// Start starts cmd.
func Start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{Cmd: cmd, done: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.Stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.Stderr
	}
	cmd.WaitDelay = testkit.Patience / 2
	require.NoError(t, cmd.Start())
	go func() {
		defer close(p.done)
		_ = cmd.Wait()
	}()
	t.Cleanup(func() {
		p.Kill()
		if stderr := p.Stderr.String(); t.Failed() && stderr != "" {
			t.Logf("stderr of %.200s:\n%s", strings.Join(cmd.Args, " "), tail(stderr))
		}
	})
	return p
}

func tail(s string) string { return s[max(0, len(s)-4000):] }

// Run runs cmd to its end.
func Run(t testing.TB, cmd *exec.Cmd) Result {
	t.Helper()
	return Start(t, cmd).Wait(t)
}

// Must runs cmd, which must succeed, and returns its stdout without the space around it.
func Must(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	result := Run(t, cmd)
	require.Zero(t, result.Status, "%.300q\n%s%s", cmd.Args, tail(result.Stdout), tail(result.Stderr))
	return strings.TrimSpace(result.Stdout)
}

// Wait waits for the process to end.
func (p *Process) Wait(t testing.TB) Result {
	t.Helper()
	select {
	case <-p.done:
	case <-time.After(testkit.Patience):
		t.Fatalf("%.300q does not end\n%s", p.Cmd.Args, tail(p.Stdout.String()))
	}
	result := Result{Stdout: p.Stdout.String(), Stderr: p.Stderr.String(), Status: p.Cmd.ProcessState.ExitCode()}
	if status, ok := p.Cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		result.Status = 128 + int(status.Signal())
	}
	return result
}

// Expect waits until stdout or stderr matches a regular expression, and returns its groups.
func (p *Process) Expect(t testing.TB, pattern string) []string {
	t.Helper()
	return p.expect(t, pattern, p.Ended)
}

func (p *Process) expect(t testing.TB, pattern string, complete func() bool) []string {
	t.Helper()
	var groups []string
	expression := regexp.MustCompile(pattern)
	testkit.Eventually(t, "output that matches "+pattern, func() bool {
		ended := complete()
		if groups = expression.FindStringSubmatch(p.Stdout.String()); groups == nil {
			groups = expression.FindStringSubmatch(p.Stderr.String())
		}
		if ended && groups == nil {
			t.Fatalf("%.300q ended (%v) without printing %s\n%s", p.Cmd.Args, p.Cmd.ProcessState, pattern, tail(p.Stdout.String()))
		}
		return groups != nil
	})
	return groups
}

// Ended reports whether the process has ended.
func (p *Process) Ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Pid is the process's id.
func (p *Process) Pid() int { return p.Cmd.Process.Pid }

// Signal signals the process, if it still runs.
func (p *Process) Signal(s os.Signal) { _ = p.Cmd.Process.Signal(s) }

// Kill kills the process, and waits for that.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.done
}
