package main

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/client"
)

func shareCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "share SESSION",
		Short: "Print a link to one session, which expires and can be revoked",
		Long: `Print a link to one session. Whoever has it needs no account.
With --user there is no link: the session appears in that user's farhand ls.

Modes:
  view     see the output, from the session's start
  approve  also answer its agent's approvals
  write    also type, prompt and signal, and so do whatever the session can`,
		Example: `  farhand share build
  farhand share --mode write --ttl 30m build
  farhand share --user grace --mode approve fix-tests`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeSession,
	}
	var req api.ShareRequest
	cmd.Flags().StringVar((*string)(&req.Mode), "mode", string(api.ShareView), "the `MODE`: view, approve or write")
	cmd.Flags().StringVar(&req.User, "user", "", "share with the user of this `NAME` alone")
	cli.TTLFlag(cmd, &req.TTLSeconds, "how long the share lasts, a `DURATION` such as 30m or 7d (default 24h)")
	asJSON := cli.JSONFlag(cmd)
	_ = cmd.RegisterFlagCompletionFunc("mode", cobra.FixedCompletions([]string{"view", "approve", "write"}, cobra.ShellCompDirectiveNoFileComp))

	cmd.RunE = withClient(func(cmd *cobra.Command, c *client.Client, args []string) error {
		if cmd.Flags().Changed("user") && req.User == "" {
			return cli.Usagef(cmd, "--user names nobody")
		}
		req.Session = args[0]
		share, err := c.Share(cmd.Context(), req)
		if err != nil {
			return err
		}
		if *asJSON {
			return cli.PrintJSON(share)
		}
		cli.Noticef("%s can %s; this expires %s, or with: farhand share revoke %s",
			cmp.Or(share.User, "whoever has the link"), share.Mode, cli.When(share.ExpiresAt), share.ID)
		return printWord(cmp.Or(share.URL, share.ID))
	})
	cmd.AddCommand(shareListCommand(), revokeCommand("revoke", "share", "farhand share revoke"))
	return cmd
}

func shareListCommand() *cobra.Command {
	return listing(&cobra.Command{
		Use:     "ls",
		Short:   "List the shares that you made, and those on your machines",
		Example: "  farhand share ls",
	}, (*client.Client).Shares, "nothing is shared", "ID SESSION MACHINE MODE BY WITH EXPIRES", func(s api.Share) []string {
		return []string{s.ID, s.Session, s.Machine, string(s.Mode), s.By, cmp.Or(s.User, "a link"), cli.When(s.ExpiresAt)}
	})
}
