package main

import (
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/relay"
)

func mfaCommand() *cobra.Command {
	reset := &cobra.Command{
		Use:     "reset --user NAME",
		Short:   "Remove a user's authenticator and passkeys, so that they can set up new ones",
		Example: "  farhand-relay mfa reset --user ada",
		Args:    cobra.NoArgs,
	}
	user := reset.Flags().String("user", "", "the user's `NAME`")
	open := storeFlag(reset)
	reset.RunE = func(cmd *cobra.Command, _ []string) error {
		if *user == "" {
			return cli.Usagef(cmd, "say whose second factors to remove, with --user NAME")
		}
		st, err := open(cmd.Context())
		if err != nil {
			return err
		}
		defer st.Close()
		if err := relay.ResetFactors(cmd.Context(), st, *user, slog.New(slog.NewTextHandler(os.Stderr, nil))); err != nil {
			return err
		}
		cli.Noticef("%s has no second factor now, and any of their tokens can set one: farhand mfa enroll", *user)
		return nil
	}
	cmd := &cobra.Command{Use: "mfa", Short: "Recover from a lost second factor", Example: reset.Example}
	cmd.AddCommand(reset)
	return cmd
}
