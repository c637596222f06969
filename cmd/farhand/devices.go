package main

import (
	"github.com/spf13/cobra"

	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/client"
)

func devicesCommand() *cobra.Command {
	cmd := listing(&cobra.Command{
		Use:     "devices",
		Short:   "List the browsers in which you are signed in",
		Example: "  farhand devices\n  farhand devices rm 3kq7wzt2m5xh4bcd",
	}, (*client.Client).Devices, "no browser is signed in; get a link with: farhand web", "ID NAME SIGNED-IN USED EXPIRES", func(d api.Device) []string {
		return []string{d.ID, d.Name, cli.When(d.CreatedAt), cli.When(d.LastUsedAt), cli.When(d.ExpiresAt)}
	})
	cmd.AddCommand(revokeCommand("rm", "browser's sign-in", "farhand devices rm"))
	return cmd
}
