package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/client"
	"github.com/farhand/farhand/protocol/text"
)

func mfaCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "mfa",
		Short: "Set up an authenticator app as your second factor",
		Long: `Set up an authenticator app as your second factor.

Approving a plan needs one. Once you have one, so does replacing it or making an admin.
If you lose it, run this on the relay: farhand-relay mfa reset --user NAME`,
		Example: "  farhand mfa enroll\n  farhand mfa confirm 123456",
	}
	cmd.AddCommand(mfaEnrollCommand(), &cobra.Command{
		Use:     "confirm CODE",
		Short:   "Put the new secret in force, with one of its codes",
		Example: "  farhand mfa confirm 123456",
		Args:    cobra.RangeArgs(1, 2), // authenticators show "123 456"
		RunE: withClient(func(cmd *cobra.Command, c *client.Client, args []string) error {
			err := c.ConfirmTOTP(cmd.Context(), strings.Join(args, ""))
			if err == nil {
				cli.Noticef("your authenticator is now your second factor")
			}
			return err
		}),
	})
	return cmd
}

func mfaEnrollCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "enroll",
		Short:   "Print a new secret as an otpauth:// URI, and as a QR code in a terminal",
		Example: "  farhand mfa enroll",
		Args:    cobra.NoArgs,
	}
	var factor api.Factor
	cmd.Flags().StringVar(&factor.Code, "code", "", "a `CODE` from the authenticator that this one replaces")
	cmd.RunE = withClient(func(cmd *cobra.Command, c *client.Client, _ []string) error {
		var enrollment api.TOTPEnrollment
		if err := askingForCode(&factor, func() (err error) {
			enrollment, err = c.EnrollTOTP(cmd.Context(), factor)
			return err
		}); err != nil {
			return err
		}
		cli.ShowQR(enrollment.URI)
		_, err := fmt.Println(text.Line(enrollment.URI))
		cli.Noticef("add it to your authenticator, then run: farhand mfa confirm CODE")
		return err
	})
	return cmd
}

// askingForCode tries again with a code from the terminal, if the relay wants one.
func askingForCode(factor *api.Factor, try func() error) error {
	err := try()
	if err == nil || !cli.Interactive() || !slices.Contains(protocol.AsError(err).Choices, "totp") {
		return err
	}
	if factor.Code, err = cli.Ask("code from your authenticator:"); err != nil {
		return err
	}
	return try()
}
