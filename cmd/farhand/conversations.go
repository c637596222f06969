package main

import (
	"github.com/spf13/cobra"

	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/client"
	"github.com/farhand/farhand/protocol/text"
)

func conversationsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "conversations MACHINE",
		Short:             "List the conversations that can be resumed",
		Long:              "List a machine's past conversations, newest first, with those begun there with plain claude or codex.",
		Example:           "  farhand conversations laptop\n  farhand conversations laptop --project api --json",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeMachine,
	}
	project := cmd.Flags().String("project", "", "list only this `project`'s")
	_ = cmd.RegisterFlagCompletionFunc("project", completeProject)
	asJSON := cli.JSONFlag(cmd)
	cmd.RunE = withClient(func(cmd *cobra.Command, c *client.Client, args []string) error {
		conversations, err := c.Conversations(cmd.Context(), args[0], *project)
		if err != nil {
			return explainRefusal(err, "a coding agent")
		}
		none := "no conversations; start one with: farhand agent " + args[0] + " claude"
		return cli.List(*asJSON, conversations, none, "ID AGENT PROJECT UPDATED SESSION TITLE", func(c api.Conversation) []string {
			return []string{c.ID, c.Agent, c.Project, cli.When(c.UpdatedAt), c.Session, text.Shorten(c.Title, 60)}
		})
	})
	return cmd
}
