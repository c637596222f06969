// Farhand-agent drives Claude Code or Codex behind one contract of JSON lines.
package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/farhand/farhand/agentcli"
	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/protocol/agent"
)

// blockedOutputTimeout lets a signal end a session whose reader has stopped reading.
const blockedOutputTimeout = time.Minute

func main() {
	root := &cobra.Command{
		Use:   agent.Program,
		Short: "Drive Claude Code or Codex through JSON lines",
		Long: `Drive Claude Code or Codex through one contract of JSON lines. farhand agent
runs this program on a machine; it also works alone.`,
		Example: `  farhand-agent setup                          let the installed agents work in this machine's boxes
  echo 'explain main.go' | farhand-agent claude
  farhand-agent conversations`,
	}
	root.AddCommand(
		sessionCommand(agent.Claude, "Claude Code"), sessionCommand(agent.Codex, "Codex"),
		conversationsCommand(), setupCommand(), doctorCommand(),
	)
	cli.Main(root)
}

func sessionCommand(name, title string) *cobra.Command {
	config := agentcli.Config{Dir: ".", Env: os.Environ(), Stdin: os.Stdin, Stdout: os.Stdout, OwnsProcess: true}
	config.Agent = name
	cmd := &cobra.Command{
		Use:   name + " [flags] [-- ARG...]",
		Short: "Hold a conversation with " + title,
		Long: "Hold a conversation with " + title + `. Input and output are one JSON object a line;
an input line that is not a JSON object is a prompt. At the end of input the
queued turns finish, and the status is 0 if the last one succeeded.`,
		Example: "  echo 'run the tests' | farhand-agent " + name + " --mode allow-all\n  farhand-agent " + name + " --continue -- --model NAME",
		Args:    cobra.ArbitraryArgs,
	}
	flags := cmd.Flags()
	flags.StringVar(&config.Resume, "resume", "", "go on with the conversation of this `id`, in its own folder")
	flags.BoolVar(&config.Continue, "continue", false, "go on with the latest conversation in or beneath this folder")
	flags.StringVar((*string)(&config.Mode), "mode", "", "the `mode`: default, accept-edits, plan or allow-all")
	flags.BoolVar(&config.Plan, "plan", false, "be the locked-down planner, which only reads and saves no conversation")
	flags.DurationVar(&config.ApprovalTimeout, "approval-timeout", agent.DefaultApprovalTimeout, "how long an approval waits for a person")
	flags.StringVar((*string)(&config.OnTimeout), "on-timeout", string(agent.Deny), "the `decision` when nobody answers: deny or allow")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		config.Args = args
		switch err := config.Validate(); {
		case len(args) > 0 && cmd.ArgsLenAtDash() != 0:
			return cli.Usagef(cmd, "prompts go on stdin, and %s's own arguments after --", name)
		case config.Continue && (config.Resume != "" || config.Plan):
			return cli.Usagef(cmd, "--continue excludes --resume and --plan")
		case config.ApprovalTimeout <= 0:
			return cli.Usagef(cmd, "--approval-timeout must be positive")
		case err != nil:
			return cli.Usagef(cmd, "%v", err)
		}
		return runSession(cmd.Context(), config)
	}
	return cmd
}

func runSession(ctx context.Context, config agentcli.Config) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	// Dying of SIGPIPE would leave the agent behind; the failed write ends the session instead.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	go func() {
		select {
		case s := <-signals:
			status := 128 + int(s.(syscall.Signal))
			stop(cli.Status(status))
			time.AfterFunc(blockedOutputTimeout, func() { os.Exit(status) })
		case <-ctx.Done():
		}
	}()
	err := agentcli.Run(ctx, config)
	if errors.Is(err, agentcli.ErrTurnFailed) {
		return cli.Status(1) // its result has said why
	}
	return err
}

func conversationsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "conversations",
		Short:   "List the conversations held in or beneath this folder",
		Long:    "List the conversations held in or beneath this folder, newest first, with those begun with plain claude or codex.",
		Example: "  farhand-agent conversations --json",
		Args:    cobra.NoArgs,
	}
	asJSON := cli.JSONFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		conversations, err := agentcli.Conversations(os.Environ(), ".", "")
		if err != nil {
			return err
		}
		return cli.List(*asJSON, conversations, "no conversations here", "ID AGENT UPDATED CWD TITLE", func(c agent.Conversation) []string {
			return []string{c.ID, c.Agent, cli.When(c.UpdatedAt), c.Cwd, c.Title}
		})
	}
	return cmd
}
