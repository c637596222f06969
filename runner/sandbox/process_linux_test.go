package sandbox

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/farhand/farhand/e2e/testkit"
	"github.com/farhand/farhand/protocol"
)

// daemon leaves the session and keeps the output open, which so tells of its end.
const daemon = `(setsid sh -c 'echo up; touch "$0"; exec sleep 999' up &); until test -e up; do sleep 0.05; done; rm up; echo set;`

func init() {
	attempts["type"] = func([]string) error {
		key := byte('x')
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, 0, unix.TIOCSTI, uintptr(unsafe.Pointer(&key))); errno != 0 {
			return errno
		}
		return nil
	}
	// hold is a holder, with a variable and a descriptor that its box must not get.
	attempts["hold"] = func(args []string) error {
		if _, err := unix.Open(args[1], unix.O_RDONLY, 0); err != nil {
			return err
		}
		spec := Spec{Backend: Backend(args[0]), Unenforced: Gaps(), Project: args[1], Home: args[1] + "-home", Store: args[1] + "-store"}
		c := shell(args[2])
		c.Env, c.Stdin, c.Stdout, c.Stderr = []string{"PATH=/usr/bin:/bin"}, os.Stdin, os.Stdout, os.Stdout
		p, err := Start(spec, c)
		if err == nil {
			_, err = p.Wait()
		}
		return err
	}
}

// hold runs script under a holder of its own, which ignores signals as one
// started by nohup does.
func (f *fixture) hold(script string) (*exec.Cmd, io.Reader) {
	self, err := os.Executable()
	require.NoError(f, err)
	cmd := exec.Command("/bin/sh", "-c", `trap '' INT QUIT HUP TSTP TTOU PIPE; exec "$@"`, "sh", self, "attempt", "hold", string(f.Backend), f.Project, script)
	cmd.Env = append(os.Environ(), "RUNNER_SECRET=canary")
	output, err := cmd.StdoutPipe()
	require.NoError(f, err)
	deadline, _ := testkit.Context(f).Deadline()
	require.NoError(f, output.(*os.File).SetReadDeadline(deadline))
	require.NoError(f, cmd.Start())
	f.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return cmd, output
}

// onTerminal starts c on a pty, and gives the master.
func (f *fixture) onTerminal(c Command) (*Process, *os.File) {
	master, slave, err := pty.Open()
	require.NoError(f, err)
	defer slave.Close()
	f.Cleanup(func() { master.Close() })
	c.Env, c.Terminal, c.Stdin, c.Stdout, c.Stderr = f.env(), true, slave, slave, slave
	p, err := Start(f.Spec, c)
	require.NoError(f, err)
	f.endWithTest(p)
	context.AfterFunc(testkit.Context(f), p.Kill) // which ends a read of the master
	return p, master
}

func (f *fixture) requireEnd(p *Process, want Status) {
	f.Helper()
	status, err := p.Wait()
	require.NoError(f, err)
	require.Equal(f, want, status)
}

func TestGuardNothingIsInherited(t *testing.T) {
	each(t, func(f *fixture) {
		_, output := f.hold(`ls /proc/$$/fd; grep -E 'SigIgn|SigBlk' /proc/self/status; env; cat /proc/$PPID/environ`)
		out, err := io.ReadAll(output)
		require.NoError(f, err)
		require.Regexp(f, "^0\n1\n2\nSigBlk:\t0+\nSigIgn:\t0+\n", string(out))
		require.NotContains(f, string(out), "canary")
	}, Bubblewrap, Landlock, Off)
}

func TestGuardOtherProcessesAreOutOfReach(t *testing.T) {
	each(t, func(f *fixture) {
		if f.Backend == Bubblewrap {
			require.Regexp(f, `^/proc/1 /proc/\d+$`, f.sh("echo /proc/[0-9]*"))
			require.Contains(f, f.sh("kill 1; kill -INT 1; readlink -v /proc/1/exe"), "Permission denied")
		} else if landlockABI() < abiScopes {
			f.Skip("this Landlock does not confine signals")
		}
		other, _, err := f.unboxed().start(shell("exec sleep 999"))
		require.NoError(f, err)
		script := fmt.Sprintf("kill -0 %d 2>/dev/null && echo reached", other.pid)
		require.Empty(f, f.sh(script))
		require.Equal(f, "reached", f.unboxed().sh(script))
	}, Bubblewrap, Landlock)
}

func TestGuardNoTypingIntoTheTerminal(t *testing.T) {
	each(t, func(f *fixture) {
		typed := func(f *fixture) string {
			_, master := f.onTerminal(attempt("type"))
			out, _ := io.ReadAll(master) // ends with EIO
			return string(out)
		}
		require.Equal(f, "operation not permitted", typed(f))
		require.Regexp(f, "ok|input/output error", typed(f.unboxed()), "unless the kernel has TIOCSTI turned off")
	}, Bubblewrap, Landlock)
}

func TestGuardTerminalAndSignalsWork(t *testing.T) {
	each(t, func(f *fixture) {
		p, master := f.onTerminal(shell(`trap 'echo int' INT; trap 'stty size' WINCH; trap 'echo term; exit 9' TERM
			tty >/dev/null && echo ready >/dev/tty; while :; do sleep 0.05; done`))
		await(f, master, "ready")
		fmt.Fprint(master, "\x03")
		await(f, master, "int")
		require.NoError(f, pty.Setsize(master, &pty.Winsize{Rows: 50, Cols: 132}))
		await(f, master, "50 132")
		require.NoError(f, p.Signal(syscall.SIGTERM))
		await(f, master, "term")
		f.requireEnd(p, Status{Code: 9})

		// Job control, and a signal for the job in the foreground alone.
		p, master = f.onTerminal(Command{Path: "/bin/bash", Args: []string{"bash", "--norc", "-i"}})
		const job = `sh -c 'echo $((6*7))up; exec sleep 999'` + "\n"
		fmt.Fprint(master, job)
		await(f, master, "42up")
		fmt.Fprint(master, "\x1a")
		await(f, master, "Stopped")
		fmt.Fprint(master, "disown -a; "+job)
		await(f, master, "42up")
		require.NoError(f, p.Signal(syscall.SIGUSR1))
		await(f, master, "User defined signal 1")
		fmt.Fprint(master, "exit 3\nexit 3\n")
		f.requireEnd(p, Status{Code: 3})
	}, Bubblewrap, Landlock, Off)
}

func TestGuardDaemonEndsWithItsSession(t *testing.T) {
	each(t, func(f *fixture) {
		require.Equal(f, "up\nset", f.sh(daemon))

		p, output, err := f.start(shell(daemon + "sleep 999"))
		require.NoError(f, err)
		await(f, output, "set")
		p.Kill()
		f.requireEnd(p, Status{Signal: syscall.SIGKILL})
		_, err = io.ReadAll(output)
		require.NoError(f, err)

		holder, held := f.hold(daemon + "sleep 999")
		await(f, held, "set")
		require.NoError(f, holder.Process.Kill())
		_, err = io.ReadAll(held)
		require.NoError(f, err)
	}, Bubblewrap, Landlock, Off)
}

func TestStatusAndArgumentsAreExact(t *testing.T) {
	each(t, func(f *fixture) {
		_, status := f.run(shell("exit 143"))
		require.Equal(f, Status{Code: 143}, status)
		_, status = f.run(shell("kill $$"))
		require.Equal(f, Status{Signal: syscall.SIGTERM}, status)

		long := strings.Repeat("x", 100_000)
		out, _ := f.run(Command{Path: "/bin/sh", Args: []string{"sh", "-c", `printf '[%s]' "$0" "$@"`, "", "\xff\n", long, long, long}})
		require.True(f, out == "[][\xff\n]"+strings.Repeat("["+long+"]", 3))

		p, output, err := f.start(shell("exec >&- 2>&-; exec sleep 999"))
		require.NoError(f, err)
		_, err = io.ReadAll(output)
		require.NoError(f, err, "only the command holds its streams")
		require.NoError(f, p.Signal(syscall.SIGHUP))
		f.requireEnd(p, Status{Signal: syscall.SIGHUP})
	}, Bubblewrap, Landlock, Off)
}

func TestStartFailuresHaveTheirCodes(t *testing.T) {
	each(t, func(f *fixture) {
		f.host(`echo true > plain; printf '#!/bin/sh\r\n' > windows; chmod +x windows`)
		for path, want := range map[string]struct {
			code protocol.Code
			hint string
		}{
			"./missing": {protocol.CodeNoCommand, ""},
			"./plain":   {protocol.CodeNotExecutable, "chmod +x"},
			"./windows": {protocol.CodeNotExecutable, "line endings"},
		} {
			_, _, err := f.start(Command{Path: path, Args: []string{path}})
			require.True(f, protocol.HasCode(err, want.code), "%s: %v", path, err)
			require.Contains(f, protocol.AsError(err).Hint, want.hint)
		}
	}, Bubblewrap, Off)
}

func TestKilledBoxIsReportedAndLeavesNothing(t *testing.T) {
	each(t, func(f *fixture) {
		p, output, err := f.start(shell("echo up; sleep 999"))
		require.NoError(f, err)
		await(f, output, "up")
		require.NoError(f, p.outermost.Kill())
		_, err = p.Wait()
		require.True(f, protocol.HasCode(err, protocol.CodeLost), err)
		_, err = io.ReadAll(output)
		require.NoError(f, err)
	}, Bubblewrap, Off)
}
