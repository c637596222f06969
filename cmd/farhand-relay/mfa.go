package main

import (
	"github.com/spf13/cobra"

	"github.com/farhand/farhand/cmd/internal/cli"
)

func mfaCommand() *cobra.Command {
	reset := &cobra.Command{
		Use:     "reset --user NAME",
		Short:   "Remove a user's authenticator and passkeys, so that they can set up new ones",
		Example: "  farhand-relay mfa reset --user ada",
		Args:    cobra.NoArgs,
	}
	user := reset.Flags().String("user", "", "the user's `NAME`")
	open := openFlag(reset)
	reset.RunE = func(cmd *cobra.Command, _ []string) error {
		if *user == "" {
			return cli.Usagef(cmd, "say whose second factors to remove, with --user NAME")
		}
		db, err := open(cmd.Context())
		if err != nil {
			return err
		}
		defer db.Close()
		if err := db.ResetFactors(cmd.Context(), *user); err != nil {
			return err
		}
		cli.Noticef("%s has no second factor now, and any of their tokens can set one: farhand mfa enroll", *user)
		return nil
	}
	cmd := &cobra.Command{Use: "mfa", Short: "Recover from a lost second factor", Example: reset.Example}
	cmd.AddCommand(reset)
	return cmd
}
