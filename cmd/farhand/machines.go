package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/client"
)

// grantsToAskFor leaves out those that a session gets unasked.
func grantsToAskFor(m api.Machine) []string {
	return slices.DeleteFunc(slices.Clone(m.Grants), func(grant string) bool { return slices.Contains(m.Standing, grant) })
}

func machinesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "machines",
		Short:   "List the enrolled machines",
		Example: "  farhand machines\n  farhand machines rm old-laptop",
	}
	asJSON := cli.JSONFlag(cmd)
	cmd.RunE = withClient(func(cmd *cobra.Command, c *client.Client, _ []string) error {
		machines, err := c.Machines(cmd.Context())
		if err != nil {
			return err
		}
		for _, m := range machines {
			if m.Problem != "" {
				cli.Noticef("%s refuses new sessions: %s", m.Name, m.Problem)
			}
		}
		return cli.List(*asJSON, machines, "no machines; enroll one with: farhand token create --machine NAME",
			"NAME OWNER STATE OS SANDBOX PROJECTS GRANTS", func(m api.Machine) []string {
				state := "online"
				if !m.Online {
					state = strings.TrimSuffix("offline, seen "+cli.When(m.LastSeen), ", seen ")
				}
				return []string{m.Name, m.Owner, state, m.OS, m.Sandbox, strings.Join(m.Projects, ","), strings.Join(grantsToAskFor(m), ",")}
			})
	})
	cmd.AddCommand(&cobra.Command{
		Use:               "rm NAME",
		Short:             "Remove a machine and revoke its credential",
		Example:           "  farhand machines rm old-laptop",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeMachine,
		RunE: withClient(func(cmd *cobra.Command, c *client.Client, args []string) error {
			return c.RemoveMachine(cmd.Context(), args[0])
		}),
	})
	return cmd
}
