package main

import (
	"github.com/spf13/cobra"

	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/client"
)

func usersCommand() *cobra.Command {
	cmd := listing(&cobra.Command{
		Use:     "users",
		Short:   "List the relay's users",
		Long:    "List the relay's users. To add one: farhand token create --user NAME --role ROLE",
		Example: "  farhand users\n  farhand users role grace admin\n  farhand users rm grace",
	}, (*client.Client).Users, "no users", "NAME ROLE SIGN-IN CREATED", func(u api.User) []string {
		method := "token"
		if u.SSO {
			method = "sso"
		}
		return []string{u.Name, string(u.Role), method, cli.When(u.CreatedAt)}
	})
	cmd.AddCommand(usersRoleCommand(), usersRemoveCommand())
	return cmd
}

func usersRoleCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "role NAME ROLE",
		Short:             "Change a user's role to admin, operator, viewer or proposer",
		Example:           "  farhand users role grace viewer",
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	var change api.RoleChange
	cmd.Flags().StringVar(&change.Code, "code", "", "the `CODE` from your authenticator, to make an admin")
	cmd.RunE = withClient(func(cmd *cobra.Command, c *client.Client, args []string) error {
		change.Role = api.Role(args[1])
		return askingForCode(&change.Factor, func() error { return c.SetRole(cmd.Context(), args[0], change) })
	})
	return cmd
}

func usersRemoveCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "rm NAME",
		Short: "Remove a user, and revoke all their tokens, devices and links",
		Long: `Remove a user, and revoke all their tokens, devices and links.

Their machines stay enrolled. Only farhand-relay token can give the name out again,
since whoever has it can use every machine whose policy names it.`,
		Example:           "  farhand users rm grace",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: withClient(func(cmd *cobra.Command, c *client.Client, args []string) error {
			if err := c.RemoveUser(cmd.Context(), args[0]); err != nil {
				return err
			}
			machines, _ := c.Machines(cmd.Context()) // only for the notice
			for _, m := range machines {
				if m.Owner == args[0] {
					cli.Noticef("their machine %s is still enrolled; to remove it: farhand machines rm %[1]s", m.Name)
				}
			}
			return nil
		}),
	}
}
