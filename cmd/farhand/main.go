// Farhand runs commands and coding agents on your own machines, through a relay.
package main

import (
	"github.com/spf13/cobra"

	"github.com/farhand/farhand/cmd/internal/cli"
)

func main() {
	root := &cobra.Command{
		Use:   "farhand",
		Short: "Run commands and coding agents on your own machines from anywhere",
		Example: `  farhand up                       a relay and a runner on this machine
  farhand run laptop               a shell on an enrolled machine
  farhand run laptop make test     one command, with its exit status
  farhand agent laptop claude      a chat with Claude Code there`,
	}
	group(root, "Sessions",
		completeFlagsAnywhere(runCommand()), attachCommand(), lsCommand(), logsCommand(), waitCommand(), killCommand(), rmCommand(),
		screenCommand(), sendCommand(), exportCommand(),
	)
	group(root, "Files and ports", cpCommand(), forwardCommand())

	group(root, "Agents",
		agentCommand(), conversationsCommand(), promptCommand(), interruptCommand(), restartCommand(), handoffCommand(),
		approvalsCommand(), approveCommand(), denyCommand(),
	)

	group(root, "Proposals and notifications", proposalCommand(), mfaCommand(), notifyCommand())

	group(root, "Set-up",
		upCommand(), loginCommand(), logoutCommand(), machinesCommand(), doctorCommand(),
	)

	group(root, "Access",
		tokenCommand(), usersCommand(), webCommand(), devicesCommand(), shareCommand(), auditCommand(),
	)

	cli.Main(root)
}

// group adds commands under a heading of the help.
func group(root *cobra.Command, title string, commands ...*cobra.Command) {
	if !root.ContainsGroup(title) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
	}
	for _, cmd := range commands {
		cmd.GroupID = title
	}
	root.AddCommand(commands...)
}
