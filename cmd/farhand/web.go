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
