package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/farhand/farhand/cmd/farhand/internal/chat"
	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/client"
)

func promptCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "prompt [flags] SESSION TEXT...",
		Short: "Send an agent a prompt",
		Long: `Queue a turn in an agent's session, and return. If the machine is offline, the
relay keeps the prompt until it is back. Everything after SESSION is text, also
if it begins with a dash; - alone reads it from stdin.`,
		Example:           "  farhand prompt docs 'now the changelog'\n  git diff | farhand prompt review -\n  farhand prompt --image bug.png ui 'fix this'",
		Args:              cobra.MinimumNArgs(2),
		ValidArgsFunction: completeSession,
	}
	cmd.Flags().SetInterspersed(false)
	images := cmd.Flags().StringArray("image", nil, "add a local picture `file` (repeatable)")
	cmd.RunE = withClient(func(cmd *cobra.Command, c *client.Client, args []string) error {
		words := args[1:]
		if len(words) > 1 && words[0] == "--" {
			words = words[1:]
		}
		prompt, err := readPrompt(strings.Join(words, " "), *images)
		if err != nil {
			return err
		}
		return announcePending(c.Prompt(cmd.Context(), args[0], *prompt))
	})
	return cmd
}

func announcePending(receipt api.Receipt, err error) error {
	if receipt.Pending {
		cli.Noticef("pending: the machine is offline, and gets this when it is back")
	}
	return err
}

func interruptCommand() *cobra.Command {
	return onSession(&cobra.Command{
		Use:     "interrupt SESSION",
		Short:   "Stop an agent's turn",
		Long:    "Stop the turn that an agent is taking, and withdraw its open approvals. The session stays open; farhand kill ends it.",
		Example: "  farhand interrupt docs",
	}, func(ctx context.Context, c *client.Client, s api.Session) error {
		return announcePending(c.Interrupt(ctx, s.ID))
	})
}

func restartCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "restart SESSION",
		Short:   "Go on with an agent's conversation in a new box",
		Long:    "End an agent's session, go on with its conversation in a new one that has its grants and those named, and print that one's id.",
		Example: "  farhand restart docs --grant git",
	}
	grants := cmd.Flags().StringSlice("grant", nil, "add a `grant` of the machine's policy (repeatable)")
	_ = cmd.RegisterFlagCompletionFunc("grant", completeGrant)
	return onSession(cmd, func(ctx context.Context, c *client.Client, s api.Session) error {
		next, err := c.Restart(ctx, s.ID, *grants)
		if err != nil {
			return err
		}
		return announceStarted(ctx, c, next)
	})
}

func handoffCommand() *cobra.Command {
	return onSession(&cobra.Command{
		Use:     "handoff SESSION",
		Short:   "End an agent's session, to go on at the machine itself",
		Long:    "End an agent's session, and print the plain claude or codex command that continues its conversation on the machine, outside the box.",
		Example: "  farhand handoff docs",
	}, func(ctx context.Context, c *client.Client, s api.Session) error {
		handoff, err := c.Handoff(ctx, s.ID)
		if err != nil {
			return err
		}
		cli.Noticef("to go on, run on %s:", handoff.Machine)
		fmt.Println(chat.DeskCommand(handoff))
		return nil
	})
}
