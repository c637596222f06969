package main

import (
	"context"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/farhand/farhand/cmd/farhand/internal/up"
	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/protocol/client"
)

func upCommand() *cobra.Command {
	var options up.Options
	cmd := &cobra.Command{
		Use:   "up [flags] [-- CMD [ARG...]]",
		Short: "Start a relay and a runner on this machine",
		Long: `Start a relay, enroll this machine with it as "local", make this folder a project,
set up the coding agents found here, and log you in. It is safe to repeat.

With a command it runs that through them and stops; a lone -- runs your shell.
Without, it stays up and prints the console's address.

It also takes every flag of farhand-relay serve, such as --listen and --url.`,
		Example: `  farhand up
  farhand up -- make test
  farhand up --listen :7480 --url https://desk.example:7480 --root ~/src/api`,
		// The flags that this command does not know are the relay's.
		DisableFlagParsing: true,
		Args:               cobra.ArbitraryArgs,
	}
	options.Enroll.Register(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var own []string
		own, options.Serve, options.Command = splitUpArgs(cmd, args)
		if err := cmd.Flags().Parse(own); err != nil {
			return cli.Usagef(cmd, "%v", err)
		}
		if help, _ := cmd.Flags().GetBool("help"); help {
			return cmd.Help()
		}
		return runUp(cmd.Context(), options)
	}
	return cli.ReportsSession(cmd)
}

// splitUpArgs sorts words into up's own flags, the relay's, and the command,
// which is nil if there is none and empty for the shell.
func splitUpArgs(cmd *cobra.Command, args []string) (own, serve, command []string) {
	for i := 0; i < len(args); i++ {
		word := args[i]
		if word == "--" {
			return own, serve, args[i+1:]
		}
		if !strings.HasPrefix(word, "-") {
			return own, serve, args[i:]
		}
		name, _, hasValue := strings.Cut(strings.TrimPrefix(word, "--"), "=")
		flag := cmd.Flags().Lookup(name)
		isSwitch := word == "-h" || flag != nil && flag.NoOptDefVal != "" || name == "acme" || name == "behind-proxy"
		if !hasValue && !isSwitch && i+1 < len(args) && !strings.HasPrefix(args[i+1], "--") {
			i++
			word += "=" + args[i]
		}
		if flag != nil || !strings.HasPrefix(word, "--") {
			own = append(own, word)
		} else {
			serve = append(serve, word)
		}
	}
	return own, serve, nil
}

func runUp(parent context.Context, options up.Options) error {
	ctx, stopListening := untilInterrupted(parent)
	defer stopListening()
	stack, err := up.Start(ctx, options)
	if err != nil {
		return err
	}
	defer stack.Stop()
	if options.Command == nil {
		if err := announceUp(ctx, stack); err != nil || !stack.Started() {
			return err
		}
		defer mentionLeftovers(parent, stack)
		return stack.Wait(ctx)
	}

	stopListening() // signals are the command's now
	if err := os.Setenv("FARHAND_TOKEN", stack.Token()); err != nil {
		return err
	}
	run := runCommand()
	run.SilenceErrors, run.SilenceUsage = true, true
	run.SetArgs(slices.Concat([]string{"--project=" + stack.Project, "--cwd=" + stack.Cwd, cli.LocalMachine, "--"}, options.Command))
	err = run.ExecuteContext(parent)

	ctx, stopListening = untilInterrupted(parent)
	defer stopListening()
	stack.WaitForOthers(ctx)
	if stack.Started() {
		mentionLeftovers(ctx, stack)
	}
	return err
}

func announceUp(ctx context.Context, stack *up.Stack) error {
	if stack.Started() {
		cli.Noticef("up, until Ctrl-C; the logs are %s", stack.Logs())
	} else {
		cli.Noticef("the relay and the runner are up already")
	}
	if current, err := client.CurrentLogin(); err == nil && current.URL != stack.Login.URL {
		cli.Noticef("you stay logged in to %s; to use this relay, run farhand logout and then farhand up again", current.URL)
	} else {
		cli.Noticef("in another terminal, try: farhand run %s, or farhand agent %[1]s claude", cli.LocalMachine)
	}
	c := client.New(stack.Login)
	defer c.Close()
	link, err := c.LoginLink(ctx)
	if err != nil {
		return err
	}
	if cli.IsTerminal(os.Stdout) {
		return showLoginLink(link)
	}
	// Other output may be a log, which is no place for the link's secret.
	console, _, _ := strings.Cut(link.URL, "#")
	cli.Noticef("farhand web signs a browser in to the console")
	return printWord(console)
}

func mentionLeftovers(ctx context.Context, stack *up.Stack) {
	if !cli.IsTerminal(os.Stderr) {
		return
	}
	c := client.New(stack.Login)
	defer c.Close()
	if sessions, _ := c.Sessions(ctx, false); len(sessions) > 0 {
		cli.Noticef("sessions go on; to get back to them, run farhand up, and beside it: farhand attach")
	}
}
