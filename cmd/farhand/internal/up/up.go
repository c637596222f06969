// Package up brings a relay and a runner up on this machine. It runs the
// sibling programs, so that farhand links neither of them.
package up

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/client"
	"github.com/farhand/farhand/protocol/home"
	"github.com/farhand/farhand/protocol/link"
)

// startTimeout bounds the wait for a program to be ready.
const startTimeout = 2 * time.Minute

// Options says what to bring up.
type Options struct {
	Enroll  cli.EnrollFlags
	Serve   []string // flags for farhand-relay serve, each as one word
	Command []string // what will be run, if anything
}

// Stack is a relay with this machine online. Of its two programs, it has
// started those that were not running already.
type Stack struct {
	Login        link.Relay
	Project, Cwd string // where a command should start

	options       Options
	dir           string // for locks, logs and the login
	users         *lock
	relay, runner *child
}

// Start brings the stack up. The caller must Stop it.
func Start(ctx context.Context, options Options) (*Stack, error) {
	dir, err := home.Client.State()
	if err != nil {
		return nil, err
	}
	s := &Stack{options: options, dir: dir}
	if s.users, err = openLock(dir, "up.users"); err != nil {
		return nil, err
	}
	if err := s.start(ctx); err != nil {
		s.Stop()
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return nil, err
	}
	return s, nil
}

func (s *Stack) start(ctx context.Context) error {
	// Each up holds users shared for its whole life, and starting alone while it starts.
	starting, err := openLock(s.dir, "up.starting")
	if err != nil {
		return err
	}
	defer starting.Close()
	if err := errors.Join(s.users.take(ctx, syscall.LOCK_SH), starting.take(ctx, syscall.LOCK_EX)); err != nil {
		return err
	}
	var prepared cli.Prepared
	out, err := output(ctx, "farhand-runner", nil, slices.Concat([]string{"prepare"}, s.options.Enroll.Args(), []string{"--"}, s.options.Command)...)
	if err == nil {
		err = json.Unmarshal(out, &prepared)
	}
	if err != nil {
		return err
	}
	s.Project, s.Cwd = prepared.Project, prepared.Cwd

	address, err := s.startRelay(ctx)
	if err != nil {
		return err
	}
	if err := s.logIn(ctx, address); err != nil {
		return err
	}
	c := client.New(s.Login)
	defer c.Close()
	machine, err := localMachine(ctx, c)
	if err == nil && (machine == nil || prepared.URL != s.Login.URL || prepared.Pin != s.Login.Pin) {
		err = enroll(ctx, c)
	}
	if err == nil && !prepared.Running {
		s.runner, err = startChild(s.dir, "farhand-runner", "start")
	}
	if err != nil {
		return err
	}
	return s.await(ctx, "this machine to come online", func() (bool, error) {
		machine, err := localMachine(ctx, c)
		return machine != nil && machine.Online, err
	})
}

func localMachine(ctx context.Context, c *client.Client) (*api.Machine, error) {
	machines, err := c.Machines(ctx)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(machines, func(m api.Machine) bool { return m.Name == cli.LocalMachine }); i >= 0 {
		return &machines[i], nil
	}
	return nil, nil
}

func enroll(ctx context.Context, c *client.Client) error {
	token, err := c.CreateToken(ctx, api.TokenRequest{Machine: cli.LocalMachine})
	if err != nil {
		return err
	}
	_, err = output(ctx, "farhand-runner", []string{"FARHAND_ENROLL_TOKEN=" + token.Token}, "enroll", "--as", cli.LocalMachine)
	return err
}

// output runs a sibling program to its end. One that fails has said why itself.
func output(ctx context.Context, name string, env []string, args ...string) ([]byte, error) {
	program, err := cli.Sibling(name)
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), env...), os.Stderr
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		return nil, cli.Status(protocol.StatusFailed)
	}
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", name, args[0], err)
	}
	return out, nil
}

// await polls, and gives up as soon as a program that it depends on has ended.
func (s *Stack) await(ctx context.Context, what string, ready func() (bool, error)) error {
	timeout := time.After(startTimeout)
	for pause := 2 * time.Millisecond; ; pause = min(pause*3/2, 200*time.Millisecond) {
		if done, err := ready(); done || err != nil {
			return err
		}
		select {
		case <-time.After(pause):
		case <-s.relay.ended():
			return s.relay.failure()
		case <-s.runner.ended():
			return s.runner.failure()
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-timeout:
			return protocol.Errorf(protocol.CodeUnavailable, "waited %v for %s", startTimeout, what).
				WithHint("see the logs in %s, and run: farhand-runner doctor", s.dir)
		}
	}
}

// Logs names the files to which the programs that were started write.
func (s *Stack) Logs() string {
	var paths []string
	for _, c := range []*child{s.relay, s.runner} {
		if c != nil {
			paths = append(paths, c.log)
		}
	}
	return strings.Join(paths, " and ")
}

// Started reports whether Stop has anything to stop.
func (s *Stack) Started() bool { return s.relay != nil || s.runner != nil }

// Wait returns nil when ctx ends, and an error if a program ends before that.
func (s *Stack) Wait(ctx context.Context) error {
	select {
	case <-s.relay.ended():
		return s.relay.failure()
	case <-s.runner.ended():
		return s.runner.failure()
	case <-ctx.Done():
		return nil
	}
}

// WaitForOthers waits until no other farhand up uses what this one started.
func (s *Stack) WaitForOthers(ctx context.Context) {
	if s.Started() && !s.users.try(syscall.LOCK_EX) {
		s.users.try(syscall.LOCK_UN)
		cli.Noticef("another farhand up is using this relay; waiting for it to end (Ctrl-C stops the relay now)")
		_ = s.users.take(ctx, syscall.LOCK_EX)
	}
}

// Stop ends the programs that Start started. Sessions go on.
func (s *Stack) Stop() {
	s.runner.stop()
	s.relay.stop()
	s.users.Close()
}
