package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/cmd/internal/doctor"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/client"
)

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Find what is wrong, and say how to mend it",
		Long: `Check the login, the proxy, the relay, TLS, the clock, and the way to each machine.
The status is 1 if a check fails. On a machine itself, run: farhand-runner doctor`,
		Example: "  farhand doctor",
		Args:    cobra.NoArgs,
	}
	asJSON := cli.JSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		var report doctor.Report
		login, err := client.CurrentLogin()
		if err != nil {
			report.Fail("login", err)
		} else if cli.Stopped(login.URL) {
			report.Fail("relay", errStopped(login.URL))
		} else if report.Relay(cmd.Context(), login) {
			c := client.New(login)
			defer c.Close()
			if checkLogin(cmd.Context(), &report, c) {
				checkMachines(cmd.Context(), &report, c)
			}
		}
		return report.Print(*asJSON)
	}
	return cmd
}

// checkLogin reports whether the login is one that can run things.
func checkLogin(ctx context.Context, report *doctor.Report, c *client.Client) bool {
	me, err := c.Me(ctx)
	if err != nil {
		report.Fail("login", err)
		return false
	}
	who := fmt.Sprintf("%s (%s)", me.User, me.Role)
	if os.Getenv("FARHAND_TOKEN") != "" {
		who += ", from FARHAND_TOKEN"
	}
	if !me.ExpiresAt.IsZero() && time.Until(me.ExpiresAt) < 72*time.Hour {
		report.Warn("login", who+", which expires "+cli.When(me.ExpiresAt), "get a new token, and run: farhand login")
	} else {
		report.OK("login", "%s", who)
	}
	if me.Version != protocol.Version() {
		report.Warn("version", fmt.Sprintf("the relay is %s, and this program %s", me.Version, protocol.Version()),
			"they work together; upgrade the older one for its newer features")
	}
	return me.Role == api.RoleAdmin || me.Role == api.RoleOperator
}

func checkMachines(ctx context.Context, report *doctor.Report, c *client.Client) {
	machines, err := c.Machines(ctx)
	if err != nil {
		report.Fail("machine", err)
		return
	}
	if len(machines) == 0 {
		report.Warn("machine", "there is none that you may use", "farhand token create --machine NAME, and on that machine: farhand-runner enroll")
	}
	const there = "on that machine, run: farhand-runner doctor"
	dialled := false
	for _, m := range machines {
		switch {
		case !m.Online:
			report.Warn("machine", strings.TrimSuffix(m.Name+" is offline, last seen "+cli.When(m.LastSeen), ", last seen "), there)
		case m.Problem != "":
			report.Fail("machine", protocol.Errorf(protocol.CodeForbidden, "%s refuses new sessions: %s", m.Name, m.Problem).WithHint(there))
		default:
			report.OK("machine", "%s is online (%s, sandbox %s)", m.Name, m.Version, m.Sandbox)
		}
		if m.Online && !dialled {
			dialled = true
			checkWebSocket(ctx, report, c, m.Name)
		}
	}
}

// checkWebSocket finds a proxy that passes requests but not upgrades.
func checkWebSocket(ctx context.Context, report *doctor.Report, c *client.Client, machine string) {
	mux, err := c.Dial(ctx, machine)
	switch {
	case err == nil:
		mux.Close()
		report.OK("websocket", "gets through")
	case protocol.HasCode(err, protocol.CodeForbidden), protocol.HasCode(err, protocol.CodeOffline):
		// The relay has answered about the machine, which says nothing about the way there.
	default:
		report.Fail("websocket", protocol.AsError(err).WithHint("have any proxy in front of the relay pass the Upgrade and Connection headers"))
	}
}
