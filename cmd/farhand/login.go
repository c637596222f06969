package main

import (
	"context"
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/client"
	"github.com/farhand/farhand/protocol/link"
)

func loginCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "login",
		Short: "Log in to a relay with a token",
		Long: `Log in to a relay. The token carries the relay's address, and is read from
FARHAND_TOKEN, a prompt or stdin. A script needs no login: set FARHAND_TOKEN.`,
		Example: "  farhand login\n  farhand login --relay https://10.0.0.5:7480 < token.txt\n  farhand login --sso --relay https://relay.example",
		Args:    cobra.ArbitraryArgs,
	}
	address := cmd.Flags().String("relay", "", "reach the relay at this `URL`, not the token's")
	sso := cmd.Flags().Bool("sso", false, "sign in through a browser, with the relay's identity provider")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			return cli.Usagef(cmd, "a token is not taken as an argument, where other users can see it; paste it at the prompt")
		}
		if *sso {
			return logInWithSSO(cmd.Context(), *address)
		}
		token, err := cli.ReadToken("FARHAND_TOKEN", "login token", protocol.LoginToken)
		if err != nil {
			return err
		}
		relay, err := client.ParseLogin(token)
		if err == nil && *address != "" {
			relay.URL, err = protocol.ParseRelayURL(*address)
		}
		if err != nil {
			return err
		}
		return logIn(cmd.Context(), relay)
	}
	return cmd
}

// logIn saves a login once the relay has accepted it.
func logIn(ctx context.Context, relay link.Relay) error {
	c := client.New(relay)
	defer c.Close()
	me, err := c.Me(ctx)
	if err != nil {
		return err
	}
	if err := errors.Join(client.SaveLogin(relay), cli.ForgetStopped(relay.URL)); err != nil {
		return err
	}
	if me.Share != nil {
		cli.Noticef("logged in to %s with a link to session %s (%s)", relay.URL, me.Share.Session, me.Share.Mode)
		return nil
	}
	cli.Noticef("logged in to %s as %s (%s)", relay.URL, me.User, me.Role)
	return nil
}

// loggedIn returns the client of the current login. Anybody on this machine can
// take a stopped relay's port, so a saved secret does not go there in plain HTTP.
func loggedIn() (*client.Client, error) {
	login, err := client.CurrentLogin()
	if err != nil {
		return nil, err
	}
	if os.Getenv("FARHAND_TOKEN") == "" && strings.HasPrefix(login.URL, "http:") && cli.Stopped(login.URL) {
		return nil, errStopped(login.URL)
	}
	return client.New(login), nil
}

const stoppedHint = "start it with farhand up or farhand-relay serve; for another relay, run: farhand login"

func errStopped(url string) error {
	return protocol.Errorf(protocol.CodeUnavailable, "your own relay at %s is not running", url).WithHint(stoppedHint)
}

func logoutCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "logout",
		Short:   "Forget the saved login",
		Long:    "Forget the saved login. The token stays good elsewhere until farhand token revoke.",
		Example: "  farhand logout",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if os.Getenv("FARHAND_TOKEN") != "" {
				cli.Noticef("FARHAND_TOKEN is set, and still logs you in")
			}
			return client.ForgetLogin()
		},
	}
}
