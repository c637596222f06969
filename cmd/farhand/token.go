package main

import (
	"cmp"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/client"
)

var roleNames = []string{string(api.RoleAdmin), string(api.RoleOperator), string(api.RoleViewer), string(api.RoleProposer)}

func tokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "token",
		Short:   "Make, list and revoke tokens",
		Example: "  farhand token create --machine laptop\n  farhand token ls",
	}
	cmd.AddCommand(tokenCreateCommand(), tokenListCommand(), revokeCommand("revoke", "token", "farhand token revoke"))
	return cmd
}

func tokenCreateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create (--machine NAME | --user NAME --role ROLE)",
		Short: "Print a token that enrolls a machine, or logs a user in",
		Long: `Print a token. One for --machine works once, within an hour, and makes the machine yours.
One for --user is for yourself or, if you are an admin, for a new user.

Roles:
  admin     also manages users, reads the audit log and decides plans
  operator  enrolls their own machines and runs things
  viewer    reaches only what is shared with them
  proposer  only submits proposals`,
		Example: `  farhand token create --machine laptop
  farhand token create --user grace --role operator
  farhand token create --user ci --role operator --machines builder --ttl 30d`,
		Args: cobra.NoArgs,
	}
	var req api.TokenRequest
	flags := cmd.Flags()
	flags.StringVar(&req.Machine, "machine", "", "the `NAME` of the machine to enroll")
	flags.StringVar(&req.User, "user", "", "the `NAME` of the user to log in")
	flags.StringVar((*string)(&req.Role), "role", "", "the token's `ROLE`")
	flags.StringSliceVar(&req.Machines, "machines", nil, "limit a login token to the machines with these `NAMES`, separated by commas")
	flags.StringVar(&req.Label, "label", "", "a `NOTE` to show in farhand token ls")
	flags.StringVar(&req.Code, "code", "", "the `CODE` from your authenticator, to make an admin")
	cli.TTLFlag(cmd, &req.TTLSeconds, "how long it lasts, a `DURATION` such as 12h or 30d (default: 1h to enroll, until revoked to log in)")
	asJSON := cli.JSONFlag(cmd)
	_ = cmd.RegisterFlagCompletionFunc("role", cobra.FixedCompletions(roleNames, cobra.ShellCompDirectiveNoFileComp))

	cmd.RunE = withClient(func(cmd *cobra.Command, c *client.Client, _ []string) error {
		switch {
		case req.Machine == "" && req.User == "" && req.Role == "":
			return cli.Usagef(cmd, "say what the token is for: --machine NAME, or --user NAME --role ROLE")
		case flags.Changed("machines") && len(req.Machines) == 0:
			// An unset variable in a script must not make a token for every machine.
			return cli.Usagef(cmd, "--machines names no machine")
		}
		var token api.Token
		err := askingForCode(&req.Factor, func() (err error) {
			token, err = c.CreateToken(cmd.Context(), req)
			return err
		})
		if err != nil {
			return err
		}
		if *asJSON {
			return cli.PrintJSON(token)
		}
		if cli.IsTerminal(os.Stdout) && token.Machine != "" {
			cli.Noticef("on %s, run farhand-runner enroll and paste this; it works once, and expires %s", token.Machine, cli.When(token.ExpiresAt))
		} else if cli.IsTerminal(os.Stdout) {
			cli.Noticef("%s pastes this into farhand login; it is not shown again", token.User)
		}
		return printWord(token.Token)
	})
	return cmd
}

func tokenListCommand() *cobra.Command {
	return listing(&cobra.Command{
		Use:     "ls",
		Short:   "List your tokens that still work; an admin sees everybody's",
		Example: "  farhand token ls --json",
	}, (*client.Client).Tokens, "no tokens", "ID USER ROLE MACHINES CREATED USED EXPIRES LABEL", func(t api.Token) []string {
		return []string{
			t.ID, t.User, cmp.Or(string(t.Role), t.Kind), cmp.Or(t.Machine, strings.Join(t.Machines, ",")),
			cli.When(t.CreatedAt), cli.When(t.LastUsedAt), cli.When(t.ExpiresAt), t.Label,
		}
	})
}

// revokeCommand makes a command that ends a token, a device or a share.
func revokeCommand(verb, what, example string) *cobra.Command {
	return &cobra.Command{
		Use:               verb + " ID",
		Short:             "Revoke a " + what + ", and cut its connections",
		Example:           "  " + example + " 3kq7wzt2m5xh4bcd",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: withClient(func(cmd *cobra.Command, c *client.Client, args []string) error {
			// Whatever is sent goes into an address, and so into a proxy's log.
			if !protocol.ValidID(args[0]) {
				return cli.Usagef(cmd, "that is not an id; give the one that the listing shows, never the secret")
			}
			return c.Revoke(cmd.Context(), args[0])
		}),
	}
}
