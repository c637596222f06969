package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/farhand/farhand/cmd/farhand/internal/chat"
	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/agent"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/client"
)

const (
	oneTurnApprovalTimeout = 10 * time.Minute // a script should not hang for a day
	maxOffered             = 20               // conversations in the picker
)

var agentModes = []string{string(agent.ModeDefault), string(agent.ModeAcceptEdits), string(agent.ModePlan), string(agent.ModeAllowAll)}

type agentFlags struct {
	place
	detach, asJSON, latest bool
	prompt, mode           string
	images                 []string
	resume                 resumeFlag
	approvalTimeout        time.Duration
}

// resumeFlag may stand alone or be followed by an id. The flag parser takes such an id for an
// argument, so this notes which one it would be.
type resumeFlag struct {
	flags *pflag.FlagSet
	id    string
	next  int
}

const pickConversation = "pick"

func (r *resumeFlag) String() string { return r.id }
func (r *resumeFlag) Type() string   { return "string" }
func (r *resumeFlag) Set(id string) error {
	if r.id, r.next = id, r.flags.NArg(); id == "" {
		return errors.New("the id is empty")
	}
	return nil
}

func agentCommand() *cobra.Command {
	var f agentFlags
	cmd := &cobra.Command{
		Use:   "agent [flags] MACHINE claude|codex [-- ARG...]",
		Short: "Work with a coding agent on a machine",
		Long: `Start Claude Code or Codex on a machine. In a terminal this is a chat, with
approvals inline; /help lists its keys. Elsewhere each line of stdin is a prompt,
or a JSON input of farhand-agent. Arguments after -- go to the agent's program.

With -p it runs one turn and exits 0 or 1, and approvals time out after 10 minutes.`,
		Example: `  farhand agent laptop claude
  farhand agent laptop claude --resume          pick a past conversation
  farhand agent laptop codex -p 'fix the failing test' --mode accept-edits
  farhand agent laptop claude -d --name docs --grant git -p 'update the docs and commit'`,
		Args: cobra.MinimumNArgs(2),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			if len(args) == 1 {
				return []string{agent.Claude, agent.Codex}, cobra.ShellCompDirectiveNoFileComp
			}
			return completeMachine(cmd, args, typed)
		},
	}
	flags := cmd.Flags()
	f.addFlags(cmd)
	f.resume.flags = flags
	flags.BoolVarP(&f.detach, "detach", "d", false, "print the session's id and return")
	flags.BoolVar(&f.asJSON, "json", false, "print the events as JSON lines")
	flags.StringVarP(&f.prompt, "prompt", "p", "", "run one turn with this `text`; - reads it from stdin")
	flags.StringArrayVar(&f.images, "image", nil, "add a local picture `file` to -p's prompt (repeatable)")
	flags.VarPF(&f.resume, "resume", "", "go on with the conversation of this `id`; with none, pick one").NoOptDefVal = pickConversation
	flags.BoolVar(&f.latest, "continue", false, "go on with the project's latest conversation")
	flags.StringVar(&f.mode, "mode", "", "the `mode`: "+strings.Join(agentModes, ", "))
	flags.DurationVar(&f.approvalTimeout, "approval-timeout", 0, "how long an approval waits before it is denied (default 24h)")
	_ = cmd.RegisterFlagCompletionFunc("mode", cobra.FixedCompletions(agentModes, cobra.ShellCompDirectiveNoFileComp))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		machine, request, err := f.request(cmd, args)
		if err != nil {
			return err
		}
		return withClient(func(cmd *cobra.Command, c *client.Client, _ []string) error {
			return f.run(cmd.Context(), c, machine, request)
		})(cmd, args)
	}
	return cli.ReportsSession(cmd)
}

func (f *agentFlags) request(cmd *cobra.Command, args []string) (machine string, r api.StartAgent, err error) {
	if dash := cmd.ArgsLenAtDash(); dash >= 0 {
		args, r.Args = slices.Clone(args[:dash]), args[dash:]
	}
	if f.resume.id == pickConversation && len(args) == 3 && f.resume.next < len(args) {
		f.resume.id = args[f.resume.next]
		args = slices.Delete(args, f.resume.next, f.resume.next+1)
	}
	prompted := cmd.Flags().Changed("prompt")
	switch {
	case len(args) != 2:
		return "", r, cli.Usagef(cmd, "name a machine and an agent; a prompt goes after -p, and the agent's own arguments after --")
	case f.latest && f.resume.id != "":
		return "", r, cli.Usagef(cmd, "--resume and --continue exclude each other")
	case f.resume.id == pickConversation && !cli.Interactive():
		return "", r, cli.Usagef(cmd, "--resume needs an id; farhand conversations %s lists them", args[0])
	case len(f.images) > 0 && !prompted:
		return "", r, cli.Usagef(cmd, "--image goes with -p; in the chat, use /image")
	}
	options := agent.Options{Agent: args[1], Resume: f.resume.id, Mode: agent.Mode(f.mode), ApprovalTimeout: f.approvalTimeout}
	if err := options.Validate(); err != nil {
		return "", r, cli.Usagef(cmd, "%v", err)
	}
	r.Agent, r.Name, r.Project, r.ProjectHint, r.Cwd, r.Grants = args[1], f.name, f.project, localFolder(), f.cwd, f.grants
	r.Resume, r.Continue, r.Mode, r.OneTurn = f.resume.id, f.latest, f.mode, prompted && !f.detach
	if f.approvalTimeout > 0 {
		r.ApprovalTimeout = f.approvalTimeout.String()
	} else if r.OneTurn {
		r.ApprovalTimeout = oneTurnApprovalTimeout.String()
	}
	if prompted {
		r.Prompt, err = readPrompt(f.prompt, f.images)
	}
	return args[0], r, err
}

// readPrompt takes "-" for all of stdin.
func readPrompt(words string, images []string) (*api.Prompt, error) {
	if words == "-" {
		typed, err := io.ReadAll(io.LimitReader(os.Stdin, agent.MaxPrompt+1))
		if err != nil {
			return nil, err
		}
		if words = string(typed); len(words) > agent.MaxPrompt {
			return nil, protocol.Errorf(protocol.CodeInvalid, "the prompt is over the limit of 4 MiB").WithHint("copy the text with farhand cp, and name that file")
		}
	}
	prompt := &api.Prompt{ID: protocol.NewID(), Text: words}
	for _, path := range images {
		image, err := chat.ReadImage(path)
		if err != nil {
			return nil, err
		}
		prompt.Images = append(prompt.Images, image)
	}
	if strings.TrimSpace(words) == "" && len(images) == 0 {
		return nil, protocol.Errorf(protocol.CodeInvalid, "the prompt is empty")
	}
	return prompt, nil
}

func (f *agentFlags) run(ctx context.Context, c *client.Client, machine string, request api.StartAgent) error {
	if request.Resume == pickConversation {
		picked, err := pickFrom(ctx, c, machine, request)
		if err != nil {
			return err
		}
		if picked.Session != "" && !f.detach && request.Prompt == nil {
			session, err := c.Session(ctx, picked.Session)
			if err != nil {
				return err
			}
			return (&agentView{asJSON: f.asJSON}).run(ctx, c, session)
		}
		request.Resume, request.Project = picked.ID, picked.Project
	}
	var session api.Session
	err := withProject(&request.Project, func() (err error) {
		session, err = c.StartAgent(ctx, machine, request)
		return err
	})
	if err != nil {
		return explainRefusal(err, request.Agent)
	}
	if f.detach {
		return announceStarted(ctx, c, session)
	}
	return (&agentView{asJSON: f.asJSON, oneTurn: request.OneTurn, endInput: true}).run(ctx, c, session)
}

// explainRefusal points past the allow-list, since an allow rule alone would give an agent no API.
func explainRefusal(err error, name string) error {
	refusal := protocol.AsError(err)
	if strings.Contains(refusal.Hint, "farhand-runner allow") {
		return protocol.Errorf(refusal.Code, "%s is not installed on that machine, or not set up there", name).
			WithHint("on the machine, install it and run: farhand-agent setup")
	}
	return err
}

func pickFrom(ctx context.Context, c *client.Client, machine string, request api.StartAgent) (api.Conversation, error) {
	past, err := c.Conversations(ctx, machine, request.Project)
	if err != nil {
		return api.Conversation{}, explainRefusal(err, request.Agent)
	}
	past = slices.DeleteFunc(past, func(c api.Conversation) bool { return c.Agent != request.Agent })
	if len(past) == 0 {
		return api.Conversation{}, protocol.Errorf(protocol.CodeNotFound, "%s has no conversation on %s", request.Agent, machine).
			WithHint("leave out --resume to start one")
	}
	var choices []string
	for _, c := range past[:min(len(past), maxOffered)] {
		choices = append(choices, fmt.Sprintf("%-8s %s  %s", cli.When(c.UpdatedAt), c.Project, c.Title))
	}
	choice, err := cli.Pick("which conversation?", choices)
	return past[choice], err
}
