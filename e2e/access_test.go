package e2e

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/e2e/internal/harness"
	"github.com/farhand/farhand/e2e/postgres"
	"github.com/farhand/farhand/e2e/testkit"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
)

func requireRefusal(t *testing.T, result harness.Result, status int, cause string) {
	t.Helper()
	require.Equal(t, status, result.Status, result.Stderr)
	require.Contains(t, result.Stderr, cause)
	require.Empty(t, result.Stdout)
}

func TestTeamAccess(t *testing.T) {
	t.Parallel()
	alice := harness.New(t, harness.Users("alice", "bob", "leaver"))
	invite := func(name, role string) *harness.User {
		return harness.NewUser(t, alice.Must(t, "token", "create", "--user", name, "--role", role))
	}
	bob, otherAdmin, viewer := invite("bob", "operator"), invite("carol", "admin"), invite("vera", "viewer")
	const stays = "echo ready; exec cat"
	session := bob.Must(t, "run", "-d", "--name", "work", "m", "--", "sh", "-c", stays)
	follow := func(t *testing.T, u *harness.User) *harness.Process {
		p := harness.Start(t, u.Farhand(t, "logs", "-f", session))
		p.Expect(t, "ready")
		return p
	}
	send := func(t *testing.T, u *harness.User, input string) harness.Result {
		cmd := u.Farhand(t, "send", session)
		cmd.Stdin = strings.NewReader(input)
		return harness.Run(t, cmd)
	}

	t.Run("an admin whom the policy does not name gets nothing", func(t *testing.T) {
		requireRefusal(t, otherAdmin.Run(t, "run", "m", "echo", "hi"), protocol.StatusRefused, "carol")
		requireRefusal(t, otherAdmin.Run(t, "wait", session), protocol.StatusFailed, "no session")
		requireRefusal(t, otherAdmin.Run(t, "share", session), 1, "no session")
		requireRefusal(t, otherAdmin.Run(t, "token", "create", "--user", "alice", "--role", "operator"), 1, "only that user")
		requireRefusal(t, viewer.Run(t, "run", "m", "echo", "hi"), protocol.StatusRefused, "viewer")
	})

	t.Run("a link gives its mode and no more, until it is revoked", func(t *testing.T) {
		var view, write api.Share
		bob.JSON(t, &view, "share", "work")
		bob.JSON(t, &write, "share", "--mode", "write", "--ttl", "7d", "work")
		watcher, typist := harness.NewUser(t, view.Token), harness.NewUser(t, write.Token)
		watching := follow(t, watcher)

		require.NotZero(t, send(t, watcher, "from the watcher\n").Status)
		require.NotZero(t, watcher.Run(t, "kill", session).Status)
		require.Equal(t, protocol.StatusRefused, typist.Run(t, "run", "m", "true").Status)
		require.Zero(t, send(t, typist, "from the typist\n").Status)
		watching.Expect(t, "from the typist")

		bob.Must(t, "share", "revoke", view.ID)
		result := watching.Wait(t)
		require.Contains(t, result.Stderr, "share link has been revoked")
		require.NotContains(t, result.Stdout, "from the watcher")
	})

	t.Run("a viewer sees a session while it is shared with them", func(t *testing.T) {
		require.Equal(t, "[]", viewer.Must(t, "ls", "--json"))
		share := bob.Must(t, "share", "--user", "vera", "work")
		require.Contains(t, viewer.Must(t, "ls"), "work")
		watching := follow(t, viewer)
		alice.Must(t, "share", "revoke", share)
		require.NotZero(t, watching.Wait(t).Status)
	})

	t.Run("revoking a token cuts its socket and spares the session", func(t *testing.T) {
		var token api.Token
		bob.JSON(t, &token, "token", "create", "--user", "bob", "--label", "leaked")
		watching := follow(t, harness.NewUser(t, token.Token))
		require.Contains(t, bob.Must(t, "token", "ls"), "leaked")
		requireRefusal(t, bob.Run(t, "token", "revoke", token.Token), 2, "never the secret")
		bob.Must(t, "token", "revoke", token.ID)
		require.Contains(t, watching.Wait(t).Stderr, "token has been revoked")
		require.Zero(t, send(t, bob, "still here\n").Status)
	})

	t.Run("removing a user cuts their socket", func(t *testing.T) {
		running := harness.Start(t, invite("leaver", "operator").Farhand(t, "run", "m", "--", "sh", "-c", "echo ready; exec sleep 999"))
		running.Expect(t, "ready")
		alice.Must(t, "users", "rm", "leaver")
		require.Equal(t, protocol.StatusFailed, running.Wait(t).Status)
		require.NotContains(t, alice.Must(t, "users"), "leaver")
	})

	t.Run("the audit log has it all, and the relay's log no secret", func(t *testing.T) {
		for _, want := range []api.AuditEvent{
			{User: "alice", Action: "enroll", Machine: "m"},
			{User: "bob", Action: "signin", Detail: "leaked"},
			{User: "bob", Action: "run", Machine: "m", Detail: stays},
			{User: "carol", Action: "run", Machine: "m", Refused: true},
			{User: "vera", Action: "attach", Machine: "m"},
			{User: "alice", Action: "user.remove", Detail: "leaver"},
		} {
			testkit.Eventually(t, want.User+" "+want.Action, func() bool {
				var events []api.AuditEvent
				alice.JSON(t, &events, "audit", "--user", want.User, "--action", want.Action, "--since", "1d")
				return slices.ContainsFunc(events, func(e api.AuditEvent) bool {
					return e.Machine == want.Machine && e.Refused == want.Refused && strings.Contains(e.Detail, want.Detail)
				})
			})
		}
		requireRefusal(t, bob.Run(t, "audit"), 1, "role admin")
		token, err := protocol.ParseToken(bob.Token, protocol.LoginToken)
		require.NoError(t, err)
		require.NotContains(t, alice.Relay.Stderr.String()+alice.Must(t, "audit", "--limit", "0", "--json"), token.Secret)
	})
}

func TestRelayFirstStartBackupAndMove(t *testing.T) {
	t.Parallel()
	address := harness.OwnAddress(t)
	relay := harness.StartRelay(t, "--listen", address, "--url", "https://"+address)
	first := harness.NewUser(t, relay.Expect(t, `(fhl_\S+)\n`)[1])
	first.Enroll(t, "m")
	web := first.Run(t, "web")
	require.Contains(t, web.Stderr, "its own computer only")
	require.Contains(t, web.Stdout, "https://"+address+"/#/login/")

	backup := filepath.Join(relay.Home, "backup.db")
	harness.Must(t, relay.Command(t, "backup", backup))
	requireRefusal(t, harness.Run(t, relay.Command(t, "token", "--user", "x", "--database", backup+".typo")), 1, "no relay database")
	requireRefusal(t, harness.Run(t, relay.Command(t, "serve", "--listen", address)), 1, "already listening")
	relay.Stop(t)

	database := postgres.URL(t)
	harness.Must(t, relay.Command(t, "migrate", "--database", backup, "--to", database))
	moved := relay.Command(t, "serve")
	moved.Env = append(moved.Env, "FARHAND_RELAY_DATABASE="+database, "FARHAND_RELAY_LISTEN="+address, "FARHAND_RELAY_URL=https://"+address)
	serving := harness.Start(t, moved)
	serving.Expect(t, "msg=listening")

	// The same token, pin and machine credential work against PostgreSQL.
	testkit.Eventually(t, "the machine is back", func() bool { return first.Run(t, "run", "m", "echo", "hi").Stdout == "hi\n" })
	require.Empty(t, serving.Stdout.String(), "only the first start prints a token")
}
