package main

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/farhand/farhand/cmd/farhand/internal/chat"
	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/client"
	"github.com/farhand/farhand/protocol/text"
)

func logsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "logs SESSION",
		Short:   "Print a session's output, with stdout and stderr kept apart",
		Example: "  farhand logs build\n  farhand logs -f build 2>/dev/null",
	}
	follow := cmd.Flags().BoolP("follow", "f", false, "go on until the session ends")
	asJSON := cmd.Flags().Bool("json", false, "print an agent session's events as they are")
	return onSession(cmd, func(ctx context.Context, c *client.Client, s api.Session) error {
		if *asJSON && s.Agent == "" {
			return cli.Usagef(cmd, "--json is for agent sessions, and %s is not one", s.ID)
		}
		if s.Agent != "" && !*asJSON {
			return agentLog(ctx, c, s, *follow)
		}
		options := client.Options{Attach: protocol.Attach{NoFollow: !*follow}, Stdout: os.Stdout, Stderr: os.Stderr}
		if s.Mode == protocol.ModePTY && cli.IsTerminal(os.Stdout) {
			shown := &display{out: os.Stdout}
			defer shown.restore(true)
			options.Stdout = shown
			var stop context.CancelFunc
			ctx, stop = untilInterrupted(ctx)
			defer stop()
		}
		_, err := watch(ctx, c, s, options)
		return err
	})
}

// agentLog prints a session's events as a transcript.
func agentLog(ctx context.Context, c *client.Client, session api.Session, follow bool) error {
	printer := &chat.Printer{Answer: os.Stdout, Activity: os.Stdout, Color: cli.Colorful(os.Stdout)}
	defer printer.EndLine()
	var stderr chat.Tail
	_, err := watch(ctx, c, session, client.Options{Attach: protocol.Attach{NoFollow: !follow}, Stdout: &chat.Feed{Handle: printer.Print}, Stderr: &stderr})
	if stderr.String() != "" {
		cli.Noticef("%s", strings.TrimSpace(stderr.String()))
	}
	return err
}

func screenCommand() *cobra.Command {
	return onSession(&cobra.Command{
		Use:     "screen SESSION",
		Short:   "Print a terminal session's screen as text",
		Example: "  farhand screen editor | grep INSERT",
	}, func(ctx context.Context, c *client.Client, s api.Session) error {
		var screen strings.Builder
		_, err := c.Query(ctx, s.Machine, s.ID, protocol.Query{Op: protocol.OpScreen}, &capped{&screen, maxScreenText})
		if err == nil {
			_, err = os.Stdout.WriteString(text.Controls(screen.String()))
		}
		return err
	})
}

// maxScreenText is ample for the largest terminal.
const maxScreenText = 32 << 20

type capped struct {
	io.Writer
	left int
}

func (c *capped) Write(p []byte) (int, error) {
	if c.left -= len(p); c.left < 0 {
		return 0, errors.New("the machine sent more than a screen can hold")
	}
	return c.Writer.Write(p)
}

func exportCommand() *cobra.Command {
	return onSession(&cobra.Command{
		Use:     "export SESSION",
		Short:   "Print a session as an asciicast v2 recording",
		Example: "  farhand export demo > demo.cast && asciinema play demo.cast",
	}, query(protocol.Query{Op: protocol.OpExport}))
}
