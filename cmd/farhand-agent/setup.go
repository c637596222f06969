package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/farhand/farhand/agentcli/setup"
	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/agent"
	"github.com/farhand/farhand/protocol/home"
)

const (
	checkTimeout = 6 * time.Minute // longer than a session gives an agent to start
	installHint  = "npm install -g @anthropic-ai/claude-code, or @openai/codex; then: farhand-agent setup"
)

var agentNames = []string{agent.Claude, agent.Codex}

// machine is the runner's side of things.
type machine struct {
	file     string // ours, in policy.d
	projects []setup.Project
}

func thisMachine() (machine, error) {
	dir, err := home.Runner.Config()
	if err != nil {
		return machine{}, err
	}
	if _, err := os.Stat(filepath.Join(dir, "policy.toml")); err != nil {
		return machine{}, protocol.Errorf(protocol.CodeNotFound, "this machine has no policy in %s", dir).
			WithHint("run farhand-runner enroll, which also sets up the agents")
	}
	return machine{filepath.Join(dir, "policy.d", "agents.toml"), setup.Projects(dir, os.Getenv("HOME"))}, nil
}

func (m machine) policyFor(agents []*setup.Installed) ([]byte, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return setup.Policy(self, agents, m.projects)
}

// check asks the runner about an agent's command line. With --run the agent starts in its box, and
// since its input is empty, ends before any request to a model.
func (m machine) check(ctx context.Context, name string, flags ...string) error {
	runner, err := cli.Sibling("farhand-runner")
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	if len(m.projects) > 0 {
		flags = append(flags, "--project", m.projects[0].Name)
	}
	cmd := exec.CommandContext(ctx, runner, append(append([]string{"check"}, flags...), "--", agent.Program, name)...)
	var stderr bytes.Buffer
	cmd.Stderr, cmd.WaitDelay = &stderr, time.Minute
	if err := cmd.Run(); err != nil {
		said := strings.NewReplacer("farhand-runner: ", "", agent.Program+": ", "").Replace(strings.TrimSpace(stderr.String()))
		return fmt.Errorf("%s does not start in the box (%w): %s", name, err, said)
	}
	return nil
}

func setupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "setup",
		Short: "Let the installed agents work in this machine's boxes",
		Long: `Find claude and codex, write their rules and grants to policy.d/agents.toml, and
check that each starts in a box. Run it again after you install or move an agent,
or change its gateway. No key is copied: the runner passes on its own variables.`,
		Example: "  farhand-agent setup\n  ANTHROPIC_BASE_URL=https://gateway.example farhand-agent setup",
		Args:    cobra.NoArgs,
	}
	skipCheck := cmd.Flags().Bool("no-check", false, "do not start the agents")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		m, err := thisMachine()
		if err != nil {
			return err
		}
		var agents []*setup.Installed
		var failures []error
		for _, name := range agentNames {
			found, err := setup.Find(os.Environ(), name)
			if err == nil {
				err = found.Reserve()
			}
			if err == nil {
				agents = append(agents, found)
			} else if !errors.Is(err, setup.ErrNotInstalled) {
				failures = append(failures, err)
			}
		}
		if len(agents) == 0 {
			if len(failures) == 0 {
				cli.Noticef("found no coding agent; to add one: %s", installHint)
			}
			return errors.Join(failures...)
		}
		if err := m.write(cmd.Context(), agents); err != nil {
			return err
		}
		for _, a := range agents {
			failures = append(failures, m.report(cmd.Context(), a, *skipCheck))
		}
		return errors.Join(failures...)
	}
	return cmd
}

// write takes the file back if the runner finds fault with it, since that would refuse every session.
func (m machine) write(ctx context.Context, agents []*setup.Installed) error {
	policy, err := m.policyFor(agents)
	if err != nil {
		return err
	}
	previous, noPrevious := os.ReadFile(m.file)
	if bytes.Equal(previous, policy) {
		return nil
	}
	if err := home.WriteFile(m.file, policy); err != nil {
		return err
	}
	err = m.check(ctx, agents[0].Name)
	switch {
	case err == nil || !strings.Contains(err.Error(), filepath.Base(m.file)):
		cli.Noticef("wrote %s", m.file)
		return nil
	case noPrevious != nil:
		return errors.Join(err, os.Remove(m.file))
	}
	return errors.Join(err, home.WriteFile(m.file, previous))
}

func (m machine) report(ctx context.Context, a *setup.Installed, skipCheck bool) error {
	if a.Login == "" {
		cli.Noticef("%s is set up, but logged out; %s", a.Name, a.LoginHint)
		return nil
	}
	if !skipCheck {
		if err := m.check(ctx, a.Name, "--run"); err != nil {
			return err
		}
	}
	cli.Noticef("%s is ready, and logs in with %s", a.Name, a.Login)
	if strings.HasPrefix(a.Login, "$") {
		cli.Noticef("the runner must have %s too: start it, or run farhand-runner service install, from this shell", a.Login)
	}
	return nil
}
