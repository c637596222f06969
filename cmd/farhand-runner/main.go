// Command farhand-runner lets a relay's users run commands on this machine,
// within the owner's policy.
package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/runner"
	"github.com/farhand/farhand/runner/enrollment"
	"github.com/farhand/farhand/runner/policy"
)

func main() {
	runner.RunIfHelper()

	root := &cobra.Command{
		Use:   "farhand-runner",
		Short: "Let a relay's users run commands on this machine",
		Long: `Let a relay's users run commands on this machine.

The runner dials out to each relay that it is enrolled with, and listens on no
port. A local policy file says who may run what, where, and in what sandbox.`,
		Example: `  farhand-runner enroll --root ~/src/api
  farhand-runner service install
  farhand-runner status`,
	}
	root.AddCommand(
		enrollCommand(), unenrollCommand(), prepareCommand(),
		startCommand(), stopCommand(), statusCommand(), serviceCommand(), doctorCommand(),
		allowCommand(), projectCommand(), policyCommand(), checkCommand(),
	)
	cli.Main(root)
}

// machine is this account's runner.
type machine struct {
	dirs enrollment.Dirs
	host policy.Host
}

// onMachine adapts a command's work to cobra.
func onMachine(run func(m machine, cmd *cobra.Command, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		dirs, err := enrollment.DefaultDirs()
		if err != nil {
			return err
		}
		host, err := policy.ThisHost()
		if err != nil {
			return err
		}
		return run(machine{dirs, host}, cmd, args)
	}
}

// reload tells a running runner of a change. The change is saved either way.
func (m machine) reload(ctx context.Context) {
	if err := runner.Reload(ctx, m.dirs); err != nil {
		cli.Noticef("the running runner was not told, so restart it: %v", err)
	}
}
