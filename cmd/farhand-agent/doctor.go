package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/farhand/farhand/agentcli/setup"
	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/cmd/internal/doctor"
	"github.com/farhand/farhand/protocol"
)

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "doctor",
		Short:   "Check the agents, their logins and their boxes",
		Long:    "Check each agent's version and login, and that it starts in a box. No request goes to a model, so a refused key is not found out.",
		Example: "  farhand-agent doctor",
		Args:    cobra.NoArgs,
	}
	asJSON := cli.JSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		var report doctor.Report
		var agents []*setup.Installed
		missing := 0
		for _, name := range agentNames {
			switch a, err := setup.Find(os.Environ(), name); {
			case errors.Is(err, setup.ErrNotInstalled):
				missing++
				report.Warn(name, "not installed", installHint)
			case err != nil:
				report.Fail(name, withFix(err, "correct that file"))
			default:
				agents = append(agents, a)
				examineAgent(cmd.Context(), &report, a)
			}
		}
		if missing == len(agentNames) {
			report.Fail("agents", withFix(errors.New("no coding agent is installed"), installHint))
		} else if len(agents) > 0 {
			examineMachine(cmd.Context(), &report, agents)
		}
		return report.Print(*asJSON)
	}
	return cmd
}

func withFix(err error, fix string) error {
	return protocol.Errorf(protocol.CodeInvalid, "%v", err).WithHint("%s", fix)
}

func examineAgent(ctx context.Context, report *doctor.Report, a *setup.Installed) {
	switch version, err := a.Version(ctx); {
	case err != nil:
		report.Fail(a.Name, withFix(err, "install it again, then: farhand-agent setup"))
	case version != a.Tested:
		report.Warn(a.Name, fmt.Sprintf("%s at %s; Farhand was tested with %s", version, a.Path, a.Tested),
			"if sessions misbehave, install that version")
	default:
		report.OK(a.Name, "%s at %s", version, a.Path)
	}
	if a.Login == "" {
		report.Fail("login", withFix(errors.New(a.Name+" is logged out"), a.LoginHint))
	} else {
		report.OK("login", "%s uses %s", a.Name, a.Login)
	}
}

func examineMachine(ctx context.Context, report *doctor.Report, agents []*setup.Installed) {
	m, err := thisMachine()
	if err != nil { // farhand-agent also works alone
		report.Warn("policy", protocol.AsError(err).Message, protocol.AsError(err).Hint)
		return
	}
	written, err := os.ReadFile(m.file)
	if err != nil {
		report.Fail("policy", withFix(errors.New("the agents are not in this machine's policy"), "farhand-agent setup"))
		return
	}
	switch wanted, err := m.policyFor(agents); {
	case err != nil:
		report.Fail("policy", err)
	case string(wanted) != string(written):
		report.Warn("policy", m.file+" is not what setup would write now", "farhand-agent setup")
	default:
		report.OK("policy", "%s", m.file)
	}
	for _, a := range agents {
		if a.Login == "" {
			continue
		}
		if err := m.check(ctx, a.Name, "--run"); err != nil {
			report.Fail("box", withFix(err, "farhand-agent setup; if that does not help, farhand-runner doctor"))
		} else {
			report.OK("box", "%s starts", a.Name)
		}
	}
}
