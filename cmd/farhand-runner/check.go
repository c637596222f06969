package main

import (
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/text"
	"github.com/farhand/farhand/runner/enrollment"
	"github.com/farhand/farhand/runner/policy"
	"github.com/farhand/farhand/runner/sandbox"
)

// verdict is what check --json prints. It names variables without their values, which may be secret.
type verdict struct {
	Allowed   bool                 `json:"allowed"`
	Error     *protocol.Error      `json:"error,omitempty"`
	Rule      string               `json:"rule,omitempty"`
	RuleAt    string               `json:"rule_at,omitempty"`
	Path      string               `json:"path,omitempty"`
	Project   string               `json:"project,omitempty"`
	Cwd       string               `json:"cwd,omitempty"`
	Grants    []string             `json:"grants,omitempty"`
	Pending   []string             `json:"needs_approval,omitempty"`
	Approvers []string             `json:"approvers,omitempty"`
	Variables []string             `json:"variables,omitempty"`
	Sandbox   *sandbox.Description `json:"sandbox,omitempty"`
}

func checkCommand() *cobra.Command {
	var (
		start     protocol.Start
		user      string
		variables []string
		run       bool
	)
	cmd := cli.ReportsSession(&cobra.Command{
		Use:   "check [flags] [--] [CMD [ARG...]]",
		Short: "Say what the policy would decide, and by which rule",
		Long: `Say what the policy would decide for a command, by which rule, and what its box
would hold. With no command, it checks your shell. Nothing runs without --run.

The status is 0 if the command is allowed, 126 if it is refused, and 127 if it is not found.`,
		Example: `  farhand-runner check -- make test
  farhand-runner check --cwd ~/src/api --grant git -- git commit
  farhand-runner check --run --grant packages -- npm install`,
	})
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.StringVar(&start.Project, "project", "", "start in the project `NAME` (default: the one that holds this folder)")
	flags.StringVar(&start.Cwd, "cwd", "", "start in `DIR`, absolute or relative to the project")
	flags.StringSliceVar(&start.Grants, "grant", nil, "ask for the grant `NAME`; may be repeated")
	flags.StringArrayVarP(&variables, "env", "e", nil, "set `NAME=VALUE` as a client would; may be repeated")
	flags.BoolVar(&start.ReadOnly, "read-only", false, "ask for a read-only box")
	flags.StringVar(&user, "user", "", "ask as the user `NAME` (default: the owner)")
	flags.BoolVar(&run, "run", false, "run the command in its box, here and with no relay")
	asJSON := cli.JSONFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("json", "run")
	completeFromPolicy(cmd, "project", (*policy.Policy).ProjectNames)
	completeFromPolicy(cmd, "grant", (*policy.Policy).GrantNames)

	cmd.RunE = onMachine(func(m machine, cmd *cobra.Command, args []string) error {
		start.Command, start.Env = args, map[string]string{}
		for _, pair := range variables {
			name, value, ok := strings.Cut(pair, "=")
			if !ok {
				return cli.Usagef(cmd, "write -e NAME=VALUE, not %q", pair)
			}
			start.Env[name] = value
		}
		decision, err := m.decide(start, user)
		if err == nil && run {
			return runInBox(decision)
		}
		v := verdict{}
		if err == nil {
			v, err = explain(decision)
		}
		switch {
		case *asJSON && err != nil:
			_ = cli.PrintJSON(verdict{Error: protocol.AsError(err)})
			return cli.Status(protocol.AsError(err).Status())
		case *asJSON:
			return cli.PrintJSON(v)
		case err == nil:
			v.print()
		}
		return err
	})
	return cmd
}

func completeFromPolicy(cmd *cobra.Command, flag string, names func(*policy.Policy) []string) {
	_ = cmd.RegisterFlagCompletionFunc(flag, func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		if host, err := policy.ThisHost(); err == nil {
			if p, err := policy.Load(host); err == nil {
				return names(p), cobra.ShellCompDirectiveNoFileComp
			}
		}
		return nil, cobra.ShellCompDirectiveNoFileComp
	})
}

// ownRequest asks as somebody whom the policy admits, for checks that are not about users.
func ownRequest(p *policy.Policy, start protocol.Start) policy.Request {
	user := policy.Owner
	if len(p.Users) > 0 {
		user = p.Users[0]
	}
	return policy.Request{User: user, Owner: policy.Owner, Start: start}
}

func (m machine) decide(start protocol.Start, user string) (*policy.Decision, error) {
	p, err := policy.Load(m.host)
	if err != nil {
		return nil, err
	}
	if strings.HasPrefix(start.Cwd, "~") {
		if start.Cwd, err = m.folder(start.Cwd); err != nil {
			return nil, err
		}
	}
	if !filepath.IsAbs(start.Cwd) {
		start.Near, _ = startingPoint(p, nil)
	}
	request := ownRequest(p, start)
	if all, _ := enrollment.List(m.dirs); len(all) > 0 {
		request.User, request.Owner = all[0].Owner, all[0].Owner
	}
	if user != "" {
		request.User = user
	}
	return p.Decide(request)
}

func explain(d *policy.Decision) (verdict, error) {
	if _, err := os.Stat(d.Path); err != nil {
		return verdict{}, protocol.Errorf(protocol.CodeNoCommand, "rule %q allows it, but there is no file %s", d.Rule.Text, d.Path)
	}
	box, err := sandbox.Describe(d.Box)
	v := verdict{
		Allowed: true, Rule: d.Rule.Text, RuleAt: d.Rule.At.String(), Path: d.Path, Project: d.Project, Cwd: d.Cwd,
		Grants: d.Grants, Pending: d.Pending, Approvers: d.Approvers, Sandbox: &box,
	}
	for _, pair := range d.Env {
		name, _, _ := strings.Cut(pair, "=")
		v.Variables = append(v.Variables, name)
	}
	return v, err
}

func (v verdict) print() {
	lines := []string{
		fmt.Sprintf("allowed by rule %q at %s", v.Rule, v.RuleAt),
		fmt.Sprintf("runs %s in %s of project %q", v.Path, v.Cwd, v.Project),
	}
	if len(v.Pending) > 0 {
		lines = append(lines, fmt.Sprintf("waits until %s approves: %s", strings.Join(v.Approvers, " or "), strings.Join(v.Pending, ", ")))
	}
	lines = slices.Concat(lines, []string{"variables: " + strings.Join(v.Variables, " "), "", strings.TrimRight(v.Sandbox.String(), "\n")})
	fmt.Println(text.Lines(strings.Join(lines, "\n")))
}

// runInBox waits for no approval: whoever can run it can also edit the policy.
func runInBox(d *policy.Decision) error {
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGHUP)
	process, err := sandbox.Start(d.Box, sandbox.Command{
		Path: d.Path, Args: d.Argv, Env: d.Env, Dir: d.Cwd, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
	})
	if err != nil {
		signal.Stop(signals)
		return err
	}
	go func() {
		for received := range signals {
			_ = process.Signal(received.(syscall.Signal)) // it may have ended
		}
	}()
	status, err := process.Wait()
	signal.Stop(signals)
	close(signals)
	switch {
	case err != nil:
		return err
	case status.Signal != 0:
		return cli.Status(128 + int(status.Signal))
	}
	return cli.Status(status.Code)
}
