package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/agent"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/client"
	"github.com/farhand/farhand/protocol/text"
)

var completeApproval = complete(func(ctx context.Context, c *client.Client, args []string) (ids []string) {
	if len(args) > 0 {
		return nil
	}
	approvals, _ := c.Approvals(ctx, false)
	for _, a := range approvals {
		ids = append(ids, a.ID+"\t"+text.Line(text.Shorten(a.Summary, 60)))
	}
	return ids
})

func approvalsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "approvals [ID]",
		Short:             "List what waits for your answer, or show one approval in full",
		Example:           "  farhand approvals\n  farhand approvals k3v7    with its diff, plan or questions",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeApproval,
	}
	asJSON := cli.JSONFlag(cmd)
	all := cmd.Flags().BoolP("all", "a", false, "the latest settled ones too, with who answered")
	cmd.RunE = withClient(func(cmd *cobra.Command, c *client.Client, args []string) error {
		if len(args) == 1 {
			a, err := c.Approval(cmd.Context(), args[0])
			switch {
			case err != nil:
				return err
			case *asJSON:
				return cli.PrintJSON(a)
			}
			_, err = os.Stdout.WriteString(approvalInFull(a))
			return err
		}
		approvals, err := c.Approvals(cmd.Context(), *all)
		if err != nil {
			return err
		}
		// The summary is never cut: what is read is what runs.
		return cli.List(*asJSON, approvals, "nothing waits for your answer", "ID SESSION MACHINE USER STATE TOOL SUMMARY", func(a api.Approval) []string {
			return []string{a.ID, cmp.Or(a.SessionName, a.Session), a.Machine, a.User, approvalState(a), a.Tool, a.Summary}
		})
	})
	return cmd
}

func approvalState(a api.Approval) string {
	switch {
	case a.DecidedBy != "":
		return a.State + " by " + a.DecidedBy
	case a.State == api.ApprovalPending && !a.ExpiresAt.IsZero():
		return "expires " + cli.When(a.ExpiresAt)
	}
	return a.State
}

// approvalInFull indents all that a machine wrote, so that none of it can pass for a field.
func approvalInFull(a api.Approval) string {
	var out strings.Builder
	field := func(name, value string) {
		if value = strings.TrimSuffix(value, "\n"); value != "" {
			fmt.Fprintf(&out, "%-9s%s\n", name, strings.ReplaceAll(text.Lines(value), "\n", "\n         "))
		}
	}
	field("id", a.ID)
	field("state", approvalState(a))
	field("reason", a.Reason)
	field("session", fmt.Sprintf("%s, of %s on %s", cmp.Or(a.SessionName, a.Session), a.User, a.Machine))
	field("tool", a.Tool)
	field("summary", a.Summary)
	field("always", a.Always)
	if input, err := json.MarshalIndent(a.Input, "", "  "); err == nil {
		field("input", strings.NewReplacer(`\\`, `\\`, `\u0026`, "&", `\u003c`, "<", `\u003e`, ">").Replace(string(input)))
	}
	field("diff", a.Diff)
	field("plan", a.Plan)
	for _, q := range questionsOf(a) {
		lines := q.Question
		for _, option := range q.Options {
			lines += "\n- " + strings.TrimSuffix(option.Label+": "+option.Description, ": ")
		}
		field("question", lines)
	}
	return out.String()
}

func questionsOf(a api.Approval) (questions []agent.Question) {
	_ = json.Unmarshal(a.Questions, &questions)
	return questions
}

func approveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "approve ID",
		Short:             "Allow an agent's tool call, or a session's grants",
		Example:           "  farhand approve k3v7\n  farhand approve k3v7 --always\n  farhand approve k3v7 --answer PostgreSQL",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeApproval,
	}
	always := cmd.Flags().Bool("always", false, "also allow the same again, for the rest of the session")
	answers := cmd.Flags().StringArray("answer", nil, "answer the agent's question with `TEXT`; once for each, in order")
	cmd.RunE = withClient(func(cmd *cobra.Command, c *client.Client, args []string) error {
		a, err := c.Approval(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		decision := api.Decision{Decision: api.Allow, Answers: map[string]string{}}
		if *always {
			decision.Decision = api.AllowAlways
		}
		if questions := questionsOf(a); len(questions) == len(*answers) {
			for i, q := range questions {
				decision.Answers[q.Question] = (*answers)[i]
			}
		} else if a.State == api.ApprovalPending {
			return protocol.Errorf(protocol.CodeInvalid, "each question needs one --answer (questions: %d, answers: %d)", len(questions), len(*answers)).
				WithHint("read them with: farhand approvals %s", a.ID)
		}
		return answerApproval(cmd.Context(), c, a.ID, decision)
	})
	return cmd
}

func denyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "deny ID",
		Short:             "Refuse an agent's tool call, or a session's grants",
		Example:           "  farhand deny k3v7 --reason 'use the staging database'",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeApproval,
	}
	reason := cmd.Flags().String("reason", "", "tell the agent, or whoever asked, why in `TEXT`")
	cmd.RunE = withClient(func(cmd *cobra.Command, c *client.Client, args []string) error {
		return answerApproval(cmd.Context(), c, args[0], api.Decision{Decision: api.Deny, Reason: *reason})
	})
	return cmd
}

func answerApproval(ctx context.Context, c *client.Client, ref string, decision api.Decision) error {
	a, err := c.Decide(ctx, ref, decision)
	if err != nil {
		return err
	}
	cli.Noticef("%s %s: %s", a.State, a.Tool, text.Shorten(a.Summary, 200))
	if a.Undelivered {
		cli.Noticef("%s has yet to take the answer, and gets it when it is back", a.Machine)
	}
	return nil
}
