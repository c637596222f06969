package main

import (
	"context"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/client"
)

func attachCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "attach [SESSION]",
		Short: "Join a session",
		Long: `Join a session, by its id, a unique prefix of that, or its name. With none, a
terminal offers a list. Ctrl-] then d detaches, also while offline; Ctrl-] twice
sends that key. The exit status is as for run, and 0 after a detach.`,
		Example:           "  farhand attach build\n  farhand attach --view 4kq",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeSession,
	}
	view := cmd.Flags().Bool("view", false, "only watch: send no input and leave the size alone")
	cmd.RunE = withClient(func(cmd *cobra.Command, c *client.Client, args []string) error {
		session, err := namedOrPicked(cmd, c, args)
		if err != nil {
			return err
		}
		return attach(cmd.Context(), c, session, *view)
	})
	return cli.ReportsSession(cmd)
}

func attach(ctx context.Context, c *client.Client, session api.Session, view bool) error {
	f := &foreground{pty: session.Mode == protocol.ModePTY}
	// Ending a command's input cannot be undone, so /dev/null does not do it.
	if stdin, err := os.Stdin.Stat(); err == nil && !f.pty {
		f.endInput = stdin.Mode()&fs.ModeCharDevice == 0 || cli.IsTerminal(os.Stdin)
	}
	if session.Agent != "" {
		return (&agentView{view: view, endInput: f.endInput}).run(ctx, c, session)
	}
	options := client.Options{Session: session.ID, Write: !view, Attach: protocol.Attach{From: protocol.FromNow, Foreground: !view}}
	if f.pty && !view {
		options.Attach.Size = terminalSize()
	}
	return f.run(ctx, c, session.Machine, options)
}

func namedOrPicked(cmd *cobra.Command, c *client.Client, args []string) (api.Session, error) {
	if len(args) == 1 {
		return c.Session(cmd.Context(), args[0])
	}
	if !cli.Interactive() {
		return api.Session{}, cli.Usagef(cmd, "name a session; farhand ls lists them")
	}
	sessions, err := c.Sessions(cmd.Context(), false)
	if err != nil {
		return api.Session{}, err
	}
	if len(sessions) == 0 {
		return api.Session{}, protocol.Errorf(protocol.CodeNotFound, "no session is running").WithHint("start one with: farhand run MACHINE")
	}
	choices := make([]string, len(sessions))
	for i, s := range sessions {
		choices[i] = fmt.Sprintf("%s  %s  %s  %s  %s", s.ID, s.Machine, cli.When(s.StartedAt), s.Name, shortCommand(s))
	}
	choice, err := cli.Pick("which session?", choices)
	return sessions[choice], err
}
