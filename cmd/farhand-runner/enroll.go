package main

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/runner"
	"github.com/farhand/farhand/runner/enrollment"
	"github.com/farhand/farhand/runner/policy"
)

const tokenVariable = "FARHAND_ENROLL_TOKEN"

func enrollCommand() *cobra.Command {
	var (
		wishes    cli.EnrollFlags
		relay, as string
	)
	cmd := &cobra.Command{
		Use:   "enroll [flags]",
		Short: "Join a relay, and write the policy",
		Long: `Trade a one-time token for this machine's credential, and write a commented policy.

Make the token with "farhand token create --machine NAME". It is read from a
prompt, from stdin or from FARHAND_ENROLL_TOKEN.

The first policy has this folder as its project, allows your shell and the build
tools on your PATH, uses the best sandbox that works, and admits only you.
Enrolling again, or with another relay, keeps what is there and adds what you name.`,
		Example: `  farhand-runner enroll --root ~/src/api --root ~/src/web
  farhand-runner enroll --allow 'make test' --allow 'go test ...' --shared < token`,
		RunE: onMachine(func(m machine, cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				return cli.Usagef(cmd, "enroll takes no arguments: paste the token at its prompt, and name a folder with --root")
			}
			plan, err := m.planPolicy(wishes)
			if err != nil {
				return err
			}
			token, err := readToken(relay)
			if err != nil {
				return err
			}
			if as != "" { // farhand up has prepared the policy, and does the talking
				_, err := enrollment.Enroll(cmd.Context(), m.dirs, token, as)
				m.reload(cmd.Context())
				return err
			}
			return m.enroll(cmd.Context(), token, plan)
		}),
	}
	wishes.Register(cmd)
	cmd.Flags().StringVar(&relay, "relay", "", "reach the relay at this `URL`, not the one in the token")
	cmd.Flags().StringVar(&as, "as", "", "replace the enrollment of this name")
	_ = cmd.Flags().MarkHidden("as")
	return cmd
}

func readToken(relay string) (protocol.Token, error) {
	pasted, err := cli.ReadToken(tokenVariable, "enrollment token", protocol.EnrollToken)
	if err != nil {
		return protocol.Token{}, err
	}
	_ = os.Unsetenv(tokenVariable) // the programs that are run from here need not see it
	token, err := protocol.ParseToken(pasted, protocol.EnrollToken)
	if err == nil && relay != "" {
		token.URL, err = protocol.ParseRelayURL(relay)
	}
	return token, err
}

// enroll rehearses the policy first, since the token works only once, and saves
// it last, so that a refused token changes nothing.
func (m machine) enroll(ctx context.Context, token protocol.Token, plan *policyPlan) error {
	if err := plan.rehearse(ctx); err != nil {
		return err
	}
	e, err := enrollment.Enroll(ctx, m.dirs, token, "")
	if err != nil {
		return err
	}
	cli.Noticef("enrolled as %q with %s; the owner is %s", e.Machine, e.URL, e.Owner)
	if err := plan.save(); err != nil {
		return err
	}
	if !plan.wishes.NoAgents {
		setUpAgents(ctx)
	}
	m.reload(ctx)
	if p, err := policy.Load(m.host); err == nil {
		if err := p.Admit(e.Owner, e.Owner); err != nil {
			cli.Report(err)
		}
		named := slices.DeleteFunc(slices.Clone(p.Users), func(name string) bool { return name == policy.Owner })
		if all, _ := enrollment.List(m.dirs); len(all) > 1 && len(named) > 0 {
			cli.Noticef("one policy serves every relay, so it also admits this relay's users %s", strings.Join(named, ", "))
		}
	}
	if report, err := runner.Status(ctx, m.dirs); err == nil && report.PID == 0 {
		cli.Noticef("next: farhand-runner service install (or, in the foreground: farhand-runner start)")
	}
	return nil
}

// setUpAgents lets farhand-agent add its rules. Commands work without them.
func setUpAgents(ctx context.Context) {
	program, ok := cli.Beside("farhand-agent")
	if !ok {
		return
	}
	cmd := exec.CommandContext(ctx, program, "setup")
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	if cmd.Run() != nil {
		cli.Noticef("coding agents are not set up; to try again: farhand-agent setup")
	}
}

func errNotEnrolled() error {
	return protocol.Errorf(protocol.CodeNotFound, "this machine is not enrolled with any relay").
		WithHint("get a token with farhand token create --machine NAME, then run: farhand-runner enroll")
}
