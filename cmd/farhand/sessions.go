package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/client"
	"github.com/farhand/farhand/protocol/text"
)

// query makes a command's body of one query, whose output goes to stdout.
func query(q protocol.Query) func(context.Context, *client.Client, api.Session) error {
	return func(ctx context.Context, c *client.Client, s api.Session) error {
		_, err := c.Query(ctx, s.Machine, s.ID, q, os.Stdout)
		return err
	}
}

func shortCommand(s api.Session) string { return text.Shorten(text.Command(s.Command...), 60) }

func lsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "ls",
		Short:   "List sessions",
		Example: "  farhand ls\n  farhand ls --all --json",
		Args:    cobra.NoArgs,
	}
	all := cmd.Flags().BoolP("all", "a", false, "list ended sessions too")
	asJSON := cli.JSONFlag(cmd)
	cmd.RunE = withClient(func(cmd *cobra.Command, c *client.Client, _ []string) error {
		sessions, err := c.Sessions(cmd.Context(), *all)
		if err != nil {
			return err
		}
		none := "no session is running; --all lists those that have ended"
		if *all {
			none = "no sessions; start one with: farhand run MACHINE"
		}
		return cli.List(*asJSON, sessions, none, "ID NAME MACHINE USER STATE STARTED COMMAND", func(s api.Session) []string {
			state := string(s.State)
			if s.State == protocol.Exited && s.ExitCode != nil {
				state = fmt.Sprintf("exited %d", *s.ExitCode)
			}
			return []string{s.ID, s.Name, s.Machine, s.User, state, cli.When(s.StartedAt), shortCommand(s)}
		})
	})
	return cmd
}

// watch attaches as a viewer until the session, or what is asked of it, ends.
func watch(ctx context.Context, c *client.Client, s api.Session, options client.Options) (*protocol.Exit, error) {
	offline := false
	options.Session = s.ID
	options.OnFrame = func(m protocol.Message) {
		offline = false
		announce(m)
	}
	options.OnBreak = func(cause error) {
		if !offline {
			cli.Noticef("reconnecting: %v", cause)
		}
		offline = true
	}
	a, err := c.Attach(ctx, s.Machine, options)
	if err != nil {
		return nil, err
	}
	return a.Wait()
}

func waitCommand() *cobra.Command {
	return cli.ReportsSession(onSession(&cobra.Command{
		Use:     "wait SESSION",
		Short:   "Wait for a session to end, and exit with its status",
		Example: `  id=$(farhand run laptop -d make test); farhand wait "$id"`,
	}, func(ctx context.Context, c *client.Client, s api.Session) error {
		switch { // the relay knows of an end also while the machine is offline
		case s.Error != nil:
			return s.Error
		case s.ExitCode != nil:
			return cli.Status(*s.ExitCode)
		}
		return exitStatus(watch(ctx, c, s, client.Options{Attach: protocol.Attach{From: protocol.FromNowhere}}))
	}))
}

func killCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "kill SESSION",
		Short:   "End a session, or send it a signal",
		Long:    "Send TERM to the session's process group, and after 5 s end its whole process tree.",
		Example: "  farhand kill build\n  farhand kill -s HUP server",
	}
	name := cmd.Flags().StringP("signal", "s", "", "send just this `SIGNAL`, by name or number")
	return onSession(cmd, func(ctx context.Context, c *client.Client, s api.Session) error {
		if *name == "" {
			return query(protocol.Query{Op: protocol.OpKill})(ctx, c, s)
		}
		return query(protocol.Query{Op: protocol.OpSignal, Signal: signalName(*name)})(ctx, c, s)
	})
}

func rmCommand() *cobra.Command {
	return onSession(&cobra.Command{
		Use:     "rm SESSION",
		Short:   "Remove an ended session and its log",
		Example: "  farhand rm build",
	}, query(protocol.Query{Op: protocol.OpRemove}))
}

func sendCommand() *cobra.Command {
	return onSession(&cobra.Command{
		Use:     "send SESSION",
		Short:   "Send stdin to a session's input, and leave that open",
		Example: `  printf ':wq\r' | farhand send editor`,
	}, func(ctx context.Context, c *client.Client, s api.Session) error {
		a, err := c.Attach(ctx, s.Machine, client.Options{Session: s.ID, Write: true, Attach: protocol.Attach{From: protocol.FromNowhere}})
		if err != nil {
			return err
		}
		defer a.Detach()
		if a.Session().State.Ended() {
			return protocol.Errorf(protocol.CodeConflict, "session %s has ended", s.ID).WithHint("read its output with: farhand logs %s", s.ID)
		}
		for buffer := make([]byte, 1<<20); ; {
			n, readErr := os.Stdin.Read(buffer)
			if n > 0 {
				if err := a.Send(ctx, buffer[:n]); err != nil {
					return err
				}
			}
			if errors.Is(readErr, io.EOF) {
				return nil
			}
			if readErr != nil {
				return readErr
			}
		}
	})
}
