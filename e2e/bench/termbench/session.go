package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/creack/pty"
)

// A session is one run of a client, seen from the user's side.
type session struct {
	in       io.WriteCloser
	out      io.ReadCloser
	cmd      *exec.Cmd
	stderr   bytes.Buffer // pipe mode only
	watchdog *time.Timer
	timedOut atomic.Bool
}

func command(p prefix, remote ...string) (*exec.Cmd, error) {
	if p.unsupported() {
		return nil, errors.ErrUnsupported
	}
	argv := slices.Concat([]string(p), remote)
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.WaitDelay = time.Second // a daemon that the client leaves may hold its pipes
	return cmd, nil
}

// openPTY runs a remote mode with the client on a terminal, and waits until the
// far end is ready.
func openPTY(cfg config, t target, mode string, n int64) (*session, error) {
	cmd, err := command(t.pty, cfg.remote, "remote", mode, strconv.FormatInt(n, 10))
	if err != nil {
		return nil, err
	}
	cmd.Env = append(os.Environ(), "TERM=xterm-256color")
	master, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 80})
	if err != nil {
		return nil, err
	}
	s := &session{in: master, out: master, cmd: cmd}
	s.watch(cfg.timeout)
	return s, s.awaitReady()
}

// openPipe is openPTY with the client on pipes.
func openPipe(cfg config, t target, mode string, n int64) (*session, error) {
	s, err := startPipe(cfg, t, cfg.remote, "remote", mode, strconv.FormatInt(n, 10))
	if err != nil {
		return nil, err
	}
	return s, s.awaitReady()
}

// startPipe starts any remote command with the client on pipes.
func startPipe(cfg config, t target, remote ...string) (*session, error) {
	cmd, err := command(t.pipe, remote...)
	if err != nil {
		return nil, err
	}
	s := &session{cmd: cmd}
	cmd.Stderr = &s.stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if s.in, err = cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if s.out, err = cmd.StdoutPipe(); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	s.watch(cfg.timeout)
	return s, nil
}

// watch kills the client after d, which ends any read or write stuck on it.
func (s *session) watch(d time.Duration) {
	s.watchdog = time.AfterFunc(d, func() {
		s.timedOut.Store(true)
		s.kill()
	})
}

// kill ends the client's process group, and with it children such as a proxy
// command.
func (s *session) kill() { _ = syscall.Kill(-s.cmd.Process.Pid, syscall.SIGKILL) }

// awaitReady skips output up to readyMark, a byte at a time so as to take
// nothing after it.
func (s *session) awaitReady() error {
	var seen []byte
	b := make([]byte, 1)
	for !bytes.HasSuffix(seen, []byte(readyMark)) {
		if _, err := s.out.Read(b); err != nil {
			return s.abort(fmt.Errorf("far end never became ready (output %q): %w", seen[max(0, len(seen)-200):], err))
		}
		seen = append(seen, b[0])
	}
	return nil
}

func (s *session) send(key byte) error {
	_, err := s.in.Write([]byte{key})
	return err
}

// finish discards the remaining output and waits for the client to exit.
func (s *session) finish() error {
	_, _ = io.Copy(io.Discard, s.out) // on Linux a pty ends with EIO, not EOF
	return s.explain(s.reap())
}

// quit ends an "echo" or "text" session.
func (s *session) quit() error {
	if err := s.send(quitKey); err != nil {
		return s.abort(err)
	}
	return s.finish()
}

// abort kills the client and returns cause, explained.
func (s *session) abort(cause error) error {
	s.kill()
	_ = s.reap()
	return s.explain(cause)
}

func (s *session) reap() error {
	err := s.cmd.Wait()
	s.watchdog.Stop()
	s.in.Close()
	if errors.Is(err, exec.ErrWaitDelay) {
		return nil
	}
	return err
}

// explain adds what is known of the reaped client to err.
func (s *session) explain(err error) error {
	if s.timedOut.Load() {
		return errors.New("timed out")
	}
	if msg := strings.TrimSpace(s.stderr.String()); err != nil && msg != "" {
		return fmt.Errorf("%w (stderr %q)", err, msg)
	}
	return err
}
