package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/client"
)

type runFlags struct {
	place
	pty, pipes, noInput, detach bool
	readOnly, killOnDisconnect  bool
	env                         []string
	timeout                     time.Duration
}

func runCommand() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run [flags] MACHINE [--] [COMMAND [ARG...]]",
		Short: "Run a command, or a shell, on a machine",
		Long: `Run a command on a machine, or with none its owner's shell. Arguments arrive
exactly as given, with no shell between. The command gets a pty when stdin and
stdout are terminals, and pipes otherwise. Ctrl-] then d detaches.

The exit status is the command's, 128+n after signal n, 124 after --timeout,
125 when Farhand fails, 126 when it is refused, and 127 when it is not found.`,
		Example: `  farhand run laptop
  farhand run laptop --project api make test
  tar c src | farhand run laptop tar x
  farhand run laptop -d --name build --grant packages npm install`,
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: completeMachine,
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	f.addFlags(cmd)
	flags.BoolVarP(&f.pty, "tty", "t", false, "use a pty")
	flags.BoolVarP(&f.pipes, "no-tty", "T", false, "use pipes")
	flags.BoolVarP(&f.noInput, "no-stdin", "n", false, "send no input")
	flags.BoolVarP(&f.detach, "detach", "d", false, "print the session's id and return")
	flags.StringArrayVarP(&f.env, "env", "e", nil, "set a variable that the policy accepts, as `NAME=VALUE`, or NAME to pass yours (repeatable)")
	flags.BoolVar(&f.readOnly, "read-only", false, "make the project read-only, and drop most grants")
	flags.DurationVar(&f.timeout, "timeout", 0, "end the command after this long, such as 90s")
	flags.BoolVar(&f.killOnDisconnect, "kill-on-disconnect", false, "end the command when this client goes away")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		// Cobra has read the flags up to MACHINE; more may follow it, up to COMMAND.
		if err := flags.Parse(args[1:]); err != nil {
			return cli.Usagef(cmd, "%v", err)
		}
		if help, _ := flags.GetBool("help"); help {
			return cmd.Help()
		}
		start, err := f.start(flags.Args())
		if err != nil {
			return cli.Usagef(cmd, "%v", err)
		}
		return withClient(func(cmd *cobra.Command, c *client.Client, _ []string) error {
			return withProject(&start.Project, func() error { return f.run(cmd.Context(), c, args[0], start) })
		})(cmd, args)
	}
	return cli.ReportsSession(cmd)
}

func (f *runFlags) start(command []string) (*protocol.Start, error) {
	switch {
	case f.pty && f.pipes:
		return nil, fmt.Errorf("-t and -T exclude each other")
	case f.detach && f.killOnDisconnect:
		return nil, fmt.Errorf("-d and --kill-on-disconnect exclude each other")
	case f.timeout < 0:
		return nil, fmt.Errorf("--timeout %v is negative", f.timeout)
	}
	start := &protocol.Start{
		Command: command, Name: f.name, Project: f.project, Near: localFolder(), Cwd: f.cwd, Grants: f.grants,
		Env: map[string]string{}, NoInput: f.noInput, ReadOnly: f.readOnly, KillOnDisconnect: f.killOnDisconnect,
		Timeout: (f.timeout + time.Millisecond - 1).Milliseconds(),
	}
	for _, setting := range f.env {
		name, value, ok := strings.Cut(setting, "=")
		if !ok {
			if value, ok = os.LookupEnv(name); !ok {
				return nil, fmt.Errorf("-e %s: that variable is not set here; write -e %[1]s=VALUE", name)
			}
		}
		start.Env[name] = value
	}
	if f.pty || !f.pipes && cli.IsTerminal(os.Stdin) && cli.IsTerminal(os.Stdout) {
		start.Terminal = &protocol.Terminal{Term: os.Getenv("TERM"), Size: protocol.Size{Cols: 80, Rows: 24}}
		colors := os.Getenv("COLORFGBG") // "FOREGROUND;BACKGROUND", as palette numbers
		start.Terminal.Light = strings.HasSuffix(colors, ";7") || strings.HasSuffix(colors, ";15")
		if size := terminalSize(); size != nil {
			start.Terminal.Size = *size
		}
	}
	return start, nil
}

func (f *runFlags) run(ctx context.Context, c *client.Client, machine string, start *protocol.Start) error {
	if f.detach {
		session, err := c.Start(ctx, machine, protocol.NewID(), *start)
		if err != nil {
			return err
		}
		announceWaiting(session)
		fmt.Println(session.ID)
		return nil
	}
	return (&foreground{pty: start.Terminal != nil, noInput: f.noInput, endInput: true}).run(ctx, c, machine, client.Options{
		Start: start, Write: true, Attach: protocol.Attach{From: protocol.FromOffset, Foreground: true},
	})
}
