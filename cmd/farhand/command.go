package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/client"
)

// withClient makes a RunE of a function that needs the logged-in client.
func withClient(run func(cmd *cobra.Command, c *client.Client, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		c, err := loggedIn()
		if err != nil {
			return err
		}
		defer c.Close()
		err = run(cmd, c, args)
		if protocol.HasCode(err, protocol.CodeUnavailable) && cli.Stopped(c.URL()) {
			return protocol.AsError(err).WithHint(stoppedHint)
		}
		return err
	}
}

// onSession completes cmd as a command whose one argument names a session.
func onSession(cmd *cobra.Command, run func(ctx context.Context, c *client.Client, s api.Session) error) *cobra.Command {
	cmd.Args, cmd.ValidArgsFunction = cobra.ExactArgs(1), completeSession
	cmd.RunE = withClient(func(cmd *cobra.Command, c *client.Client, args []string) error {
		session, err := c.Session(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		return run(cmd.Context(), c, session)
	})
	return cmd
}

// listing completes cmd as a command that prints what fetch returns, as [cli.List] does.
func listing[T any](cmd *cobra.Command, fetch func(*client.Client, context.Context) ([]T, error), none, header string, row func(T) []string) *cobra.Command {
	asJSON := cli.JSONFlag(cmd)
	cmd.Args = cobra.NoArgs
	cmd.RunE = withClient(func(cmd *cobra.Command, c *client.Client, _ []string) error {
		items, err := fetch(c, cmd.Context())
		if err != nil {
			return err
		}
		return cli.List(*asJSON, items, none, header, row)
	})
	return cmd
}

// printWord prints something that the relay made, such as a token or a link.
func printWord(word string) error {
	if strings.ContainsFunc(word, func(r rune) bool { return r <= ' ' || r > '~' }) {
		word = fmt.Sprintf("%q", word)
	}
	_, err := fmt.Println(word)
	return err
}
