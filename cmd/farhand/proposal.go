package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/client"
	"github.com/farhand/farhand/protocol/text"
)

func proposalCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "proposal",
		Short: "Ask for work that runs only once an admin has approved its plan",
		Example: `  echo "Update the dependencies" | farhand proposal submit laptop
  farhand proposal show --wait ID
  farhand proposal approve ID --version 1`,
	}
	cmd.AddCommand(proposalSubmitCommand(), proposalListCommand(), proposalShowCommand(),
		proposalApproveCommand(), proposalReviseCommand(), proposalRejectCommand())
	return cmd
}

func proposalSubmitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "submit MACHINE",
		Short:             "Submit the text on stdin, and print the proposal's id",
		Example:           "  farhand proposal submit laptop --project api --grant git < request.txt",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeMachine,
	}
	request := api.SubmitProposal{ID: protocol.NewID()}
	cmd.Flags().StringVar(&request.Project, "project", "", "the project's `NAME`, if the machine has several")
	cmd.Flags().StringVar(&request.Agent, "agent", "claude", "the `AGENT` that plans and works: claude or codex")
	cmd.Flags().StringSliceVar(&request.Grants, "grant", nil, "ask for this `GRANT` for the working agent (repeatable)")
	_ = cmd.RegisterFlagCompletionFunc("grant", completeGrant)
	_ = cmd.RegisterFlagCompletionFunc("project", completeProject)
	asJSON := cli.JSONFlag(cmd)
	cmd.RunE = withClient(func(cmd *cobra.Command, c *client.Client, args []string) (err error) {
		request.Machine = args[0]
		if request.Text, err = readProposal(); err != nil {
			return err
		}
		p, err := c.SubmitProposal(cmd.Context(), request)
		if err != nil {
			return err
		}
		if *asJSON {
			return cli.PrintJSON(p)
		}
		return printWord(p.ID)
	})
	return cmd
}

func readProposal() (string, error) {
	if cli.IsTerminal(os.Stdin) {
		cli.Noticef("type the proposal, then Ctrl-D")
	}
	const bom = "\uFEFF"
	raw, err := io.ReadAll(io.LimitReader(os.Stdin, int64(api.MaxProposal+len(bom)+1)))
	raw = bytes.TrimPrefix(raw, []byte(bom))
	switch {
	case err != nil:
		return "", fmt.Errorf("read the proposal: %w", err)
	case len(raw) > api.MaxProposal:
		return "", protocol.Errorf(protocol.CodeLimit, "the proposal is over the limit of 64 KiB").WithHint("shorten it: the planner can read the project itself")
	case len(bytes.TrimSpace(raw)) == 0:
		return "", protocol.Errorf(protocol.CodeInvalid, "the proposal is empty").WithHint("give its text on stdin")
	case !utf8.Valid(raw):
		return "", protocol.Errorf(protocol.CodeInvalid, "the proposal is not UTF-8 text").WithHint("convert it, for instance with iconv")
	}
	return string(raw), nil
}

func proposalListCommand() *cobra.Command {
	return listing(&cobra.Command{
		Use:     "ls",
		Short:   "List your proposals; an admin sees everybody's",
		Example: "  farhand proposal ls --json",
	}, (*client.Client).Proposals, "no proposals", "ID STATE VERSION MACHINE PROPOSER SUBMITTED PLAN", func(p api.Proposal) []string {
		firstLine, _, _ := strings.Cut(p.Plan, "\n")
		version := strings.TrimPrefix(strconv.Itoa(p.Version), "0")
		return []string{p.ID, string(p.State), version, p.Machine, p.Proposer, cli.When(p.CreatedAt), text.Shorten(firstLine, 60)}
	})
}

func proposalShowCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "show ID",
		Short:             "Show a proposal's state and, to an admin, its newest plan",
		Example:           "  farhand proposal show --wait ID\n  farhand proposal show --all ID",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeProposal,
	}
	wait := cmd.Flags().Bool("wait", false, "first wait until it is neither being planned nor running")
	all := cmd.Flags().Bool("all", false, "also show the proposer's text, the notes and earlier versions")
	asJSON := cli.JSONFlag(cmd)
	cmd.RunE = withClient(func(cmd *cobra.Command, c *client.Client, args []string) error {
		p, err := c.Proposal(cmd.Context(), args[0])
		if err == nil && *wait {
			p, err = awaitProposal(cmd.Context(), c, p)
		}
		if err != nil {
			return err
		}
		if *asJSON {
			return cli.PrintJSON(p)
		}
		_, err = io.WriteString(os.Stdout, describeProposal(p, *all))
		if p.State == api.ProposalPlanned && p.Plan != "" {
			cli.Noticef("to run it: farhand proposal approve %s --version %d", p.ID, p.Version)
		}
		return err
	})
	return cmd
}

// awaitProposal polls, since a proposer has no right to the event stream.
func awaitProposal(ctx context.Context, c *client.Client, p api.Proposal) (api.Proposal, error) {
	for pause := 100 * time.Millisecond; p.State == api.ProposalPlanning || p.State == api.ProposalRunning; pause = min(pause*3/2, 3*time.Second) {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return p, context.Cause(ctx)
		}
		if latest, err := c.Proposal(ctx, p.ID); err == nil {
			p = latest
		} else if !protocol.AsError(err).Temporary() {
			return p, err
		}
	}
	return p, nil
}

// describeProposal puts the plan last and unchanged. All other text from outside
// is set off by a bar, so that none can pass for the plan.
func describeProposal(p api.Proposal, all bool) string {
	var b strings.Builder
	field := func(name, value string) {
		if value != "" {
			fmt.Fprintf(&b, "%-10s %s\n", name, text.Line(value))
		}
	}
	quote := func(title, body string) {
		if body != "" {
			fmt.Fprintf(&b, "\n%s:\n  | %s\n", text.Line(title), strings.ReplaceAll(text.Lines(strings.TrimSpace(body)), "\n", "\n  | "))
		}
	}
	field("proposal", p.ID)
	field("state", string(p.State))
	field("proposer", p.Proposer+", "+cli.When(p.CreatedAt))
	field("machine", p.Machine)
	field("project", p.Project)
	field("agent", p.Agent)
	field("grants", cmp.Or(strings.Join(p.Grants, ", "), "none"))
	field("standing", strings.Join(p.Standing, ", "))
	for _, deletion := range p.Deletions {
		field("deletes", deletion)
	}
	if p.State == api.ProposalPlanning || p.State == api.ProposalPlanned {
		field("expires", cli.When(p.ExpiresAt))
	}
	field("decided by", p.DecidedBy)
	field("session", p.Session)
	if all {
		quote("The proposer's text, which the working agent never gets", p.Text)
		for _, v := range p.Versions {
			quote("Change asked for by "+v.NoteBy, v.Note)
			if v.Version != p.Version {
				quote(fmt.Sprint("Version ", v.Version), cmp.Or(v.Plan, v.Reason))
			}
		}
	}
	quote("Reason", p.Reason)
	if p.Plan != "" {
		var cut string
		if slices.ContainsFunc(p.Versions, func(v api.PlanVersion) bool { return v.Version == p.Version && v.Cut }) {
			cut = " (it was too long, and has lost its last lines)"
		}
		fmt.Fprintf(&b, "\nVersion %d, exactly as the working agent gets it%s:\n\n%s\n", p.Version, cut, text.Lines(p.Plan))
	}
	return b.String()
}

func proposalApproveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "approve ID --version N",
		Short:             "Run the newest plan in your name, and print the session's id",
		Example:           "  farhand proposal approve ID --version 2 --code 123456",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeProposal,
	}
	var request api.ApproveProposal
	cmd.Flags().IntVar(&request.Version, "version", 0, "the `NUMBER` of the version that you have read")
	cmd.Flags().StringVar(&request.Code, "code", "", "the `CODE` from your authenticator; a terminal asks for it")
	asJSON := cli.JSONFlag(cmd)
	cmd.RunE = withClient(func(cmd *cobra.Command, c *client.Client, args []string) error {
		var p api.Proposal
		if err := askingForCode(&request.Factor, func() (err error) {
			p, err = c.ApproveProposal(cmd.Context(), args[0], request)
			return err
		}); err != nil {
			return err
		}
		if *asJSON {
			return cli.PrintJSON(p)
		}
		cli.Noticef("approved; once it has started, follow it with: farhand attach %s", p.Session)
		return printWord(p.Session)
	})
	return cmd
}

func proposalReviseCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "revise ID NOTE",
		Short:             "Ask the planner for a change",
		Example:           `  farhand proposal revise ID "Leave the lock file alone"`,
		Args:              cobra.MinimumNArgs(2),
		ValidArgsFunction: completeProposal,
		RunE: withClient(func(cmd *cobra.Command, c *client.Client, args []string) error {
			p, err := c.ReviseProposal(cmd.Context(), args[0], strings.Join(args[1:], " "))
			if err == nil {
				cli.Noticef("version %d is being planned: farhand proposal show --wait %s", p.Version, p.ID)
			}
			return err
		}),
	}
}

func proposalRejectCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "reject ID",
		Short:             "Close a proposal without running it",
		Example:           "  farhand proposal reject ID",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeProposal,
		RunE: withClient(func(cmd *cobra.Command, c *client.Client, args []string) error {
			_, err := c.RejectProposal(cmd.Context(), args[0])
			return err
		}),
	}
}

var completeProposal = complete(func(ctx context.Context, c *client.Client, args []string) (ids []string) {
	if len(args) == 0 {
		all, _ := c.Proposals(ctx)
		for _, p := range all {
			ids = append(ids, p.ID)
		}
	}
	return ids
})
