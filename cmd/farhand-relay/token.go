package main

import (
	"github.com/spf13/cobra"

	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/protocol/api"
)

func tokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "token --user NAME --role ROLE",
		Short: "Print a login token: the way back in",
		Long: `Print a login token, working on the database directly, also while serve runs.

It creates or restores the user, and raises their role to ROLE if theirs is lower.`,
		Example: "  farhand-relay token --user ada --role admin | farhand login",
		Args:    cobra.NoArgs,
	}
	var req api.TokenRequest
	flags := cmd.Flags()
	flags.StringVar(&req.User, "user", "", "the user's `NAME`")
	flags.StringVar((*string)(&req.Role), "role", "", "the token's `ROLE`: admin, operator, viewer or proposer (default: the user's)")
	flags.StringSliceVar(&req.Machines, "machines", nil, "limit the token to these machines")
	flags.StringVar(&req.Label, "label", "", "a note to show in farhand token ls")
	cli.TTLFlag(cmd, &req.TTLSeconds, "how long the token lasts, a `DURATION` such as 12h or 30d (default: until revoked)")
	issuer := flags.String("issuer", "", "for a proposer, the `USER` in whose name their proposals are planned")
	open := openFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if req.User == "" {
			return cli.Usagef(cmd, "say whom the token is for, with --user NAME")
		}
		db, err := open(cmd.Context())
		if err != nil {
			return err
		}
		defer db.Close()
		token, err := db.Token(cmd.Context(), req, *issuer)
		if err != nil {
			return err
		}
		if token.Role == api.RoleProposer && *issuer == "" {
			cli.Noticef("a proposal is planned in the name of the token's issuer, who must be a user of the machine; name one with --issuer")
		}
		return printLine(token.Token)
	}
	return cmd
}
