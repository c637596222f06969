package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/client"
	"github.com/farhand/farhand/protocol/text"
)

func notifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "notify",
		Short: "Choose where you are told of plans, approvals and finished agents",
		Example: `  farhand notify add mailto:you@example.org
  farhand notify add ntfy://ntfy.sh/a-secret-topic --event approval
  farhand notify test`,
	}
	cmd.AddCommand(notifyAddCommand(), notifyListCommand(), notifyTestCommand(), &cobra.Command{
		Use:               "rm ID",
		Short:             "Remove a target, by its id or URL",
		Example:           "  farhand notify rm mailto:you@example.org",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeTarget,
		RunE: withClient(func(cmd *cobra.Command, c *client.Client, args []string) error {
			targets, err := c.Targets(cmd.Context())
			if err != nil {
				return err
			}
			return c.RemoveTarget(cmd.Context(), targetRef(targets, args[0]))
		}),
	})
	return cmd
}

var completeTarget = complete(func(ctx context.Context, c *client.Client, _ []string) (ids []string) {
	targets, _ := c.Targets(ctx)
	for _, t := range targets {
		ids = append(ids, t.ID)
	}
	return ids
})

// targetRef lets a URL stand for its target's id.
func targetRef(targets []api.Target, typed string) string {
	for _, t := range targets {
		if t.URL == typed {
			return t.ID
		}
	}
	return typed
}

func notifyAddCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add URL",
		Short: "Add a mail address, a webhook or an ntfy topic, and print its id",
		Long: `Add a mail address, a webhook or an ntfy topic, and print its id.

A URL of - is read from stdin, which keeps a password out of the command line.
A webhook's signing secret is shown only now.`,
		Example: `  farhand notify add mailto:you@example.org
  farhand notify add https://hooks.example.org/farhand --json
  farhand notify add ntfy://ntfy.sh/a-secret-topic --event approval`,
		Args: cobra.ExactArgs(1),
	}
	var request api.AddTarget
	cmd.Flags().StringSliceVar(&request.Events, "event", nil, "tell only of this `EVENT`: plan, approval or finished")
	asJSON := cli.JSONFlag(cmd)
	cmd.RunE = withClient(func(cmd *cobra.Command, c *client.Client, args []string) (err error) {
		if request.URL = args[0]; request.URL == "-" {
			if request.URL, err = cli.ReadSecret("URL"); err != nil || strings.TrimSpace(request.URL) == "" {
				return cli.Usagef(cmd, "there is no URL on stdin")
			}
		}
		t, err := c.AddTarget(cmd.Context(), request)
		if err != nil {
			return err
		}
		if *asJSON {
			return cli.PrintJSON(t)
		}
		if t.Kind == api.TargetWebhook {
			cli.Noticef("its requests are signed with this secret, which is not shown again: %s", t.Secret)
		}
		return printWord(t.ID)
	})
	return cmd
}

const noTargets = "no targets; add one with: farhand notify add URL"

func notifyListCommand() *cobra.Command {
	return listing(&cobra.Command{
		Use:     "ls",
		Short:   "List your targets, with the last failure of each",
		Example: "  farhand notify ls --json",
	}, (*client.Client).Targets, noTargets, "ID KIND URL EVENTS ERROR", func(t api.Target) []string {
		return []string{t.ID, t.Kind, text.Shorten(t.URL, 60), strings.Join(t.Events, ","), t.Error}
	})
}

func notifyTestCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "test [ID]",
		Short:             "Send a message to one target, or to all, and say how it went",
		Example:           "  farhand notify test",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeTarget,
		RunE: withClient(func(cmd *cobra.Command, c *client.Client, refs []string) error {
			targets, err := c.Targets(cmd.Context())
			if err != nil {
				return err
			}
			if len(targets) == 0 {
				return protocol.Errorf(protocol.CodeNotFound, noTargets)
			}
			if len(refs) == 0 {
				for _, t := range targets {
					refs = append(refs, t.ID)
				}
			}
			var failure error
			for _, ref := range refs {
				switch t, err := c.TestTarget(cmd.Context(), targetRef(targets, ref)); {
				case err != nil:
					return err
				case t.Error != "":
					cli.Noticef("cannot send to %s: %s", text.Shorten(t.URL, 60), t.Error)
					failure = cli.Status(1)
				default:
					cli.Noticef("sent to %s", text.Shorten(t.URL, 60))
				}
			}
			return failure
		}),
	}
}
