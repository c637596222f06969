package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/client"
)

func webCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "web",
		Short:   "Print a link that signs a browser or phone in to the console",
		Long:    "Print a link that signs one browser in as you. It works once, within ten minutes.",
		Example: "  farhand web",
		Args:    cobra.NoArgs,
		RunE: withClient(func(cmd *cobra.Command, c *client.Client, _ []string) error {
			link, err := c.LoginLink(cmd.Context())
			if err != nil {
				return err
			}
			return showLoginLink(link)
		}),
	}
}

// showLoginLink prints a link, with a QR code or why a phone could not use one.
func showLoginLink(link api.LoginLink) error {
	if link.Caveat == "" {
		cli.ShowQR(link.URL)
	} else {
		cli.Noticef("%s", link.Caveat)
	}
	if cli.IsTerminal(os.Stdout) {
		cli.Noticef("this link signs one browser in as you, and expires %s", cli.When(link.ExpiresAt))
	}
	return printWord(link.URL)
}

func devicesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "devices",
		Short:   "List the browsers in which you are signed in",
		Example: "  farhand devices\n  farhand devices rm 3kq7wzt2m5xh4bcd",
	}
	asJSON := cli.JSONFlag(cmd)
	cmd.RunE = withClient(func(cmd *cobra.Command, c *client.Client, _ []string) error {
		devices, err := c.Devices(cmd.Context())
		if err != nil {
			return err
		}
		return cli.List(*asJSON, devices, "no browser is signed in; get a link with: farhand web", "ID NAME SIGNED-IN USED EXPIRES", func(d api.Device) []string {
			return []string{d.ID, d.Name, cli.When(d.CreatedAt), cli.When(d.LastUsedAt), cli.When(d.ExpiresAt)}
		})
	})
	cmd.AddCommand(revokeCommand("rm", "browser's sign-in", "farhand devices rm"))
	return cmd
}
