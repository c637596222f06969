package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/e2e/internal/harness"
	"github.com/farhand/farhand/e2e/testkit"
	"github.com/farhand/farhand/protocol/agent"
	"github.com/farhand/farhand/protocol/api"
)

// awaitApproval waits until something is in a user's inbox.
func awaitApproval(t *testing.T, u *harness.User, kind string) (approval api.Approval) {
	t.Helper()
	c := u.Client(t)
	testkit.Eventually(t, "an approval of kind "+kind, func() bool {
		approvals, _ := c.Approvals(testkit.Context(t), false)
		at := slices.IndexFunc(approvals, func(a api.Approval) bool { return a.Kind == kind })
		if at >= 0 {
			approval = approvals[at]
		}
		return at >= 0
	})
	return approval
}

// loggedEvents waits until an agent has finished so many turns, and returns its events by type.
func loggedEvents(t *testing.T, u *harness.User, session string, turns int) (events map[agent.Type][]agent.Event) {
	t.Helper()
	testkit.Eventually(t, "the agent to finish", func() bool {
		events = map[agent.Type][]agent.Event{}
		for line := range strings.Lines(u.Run(t, "logs", "--json", session).Stdout) {
			e, _ := agent.ParseEvent([]byte(line))
			events[e.Type] = append(events[e.Type], e)
		}
		return len(events[agent.TypeResult]) >= turns
	})
	return events
}

func TestToolApprovals(t *testing.T) {
	t.Parallel()
	w, model := harness.NewWithAgents(t)

	t.Run("it outlasts the relay, and of two answers one counts", func(t *testing.T) {
		session := w.Must(t, "agent", "-d", "-p", "@@sh echo ran >> count # \u202eevil", "m", "codex")
		asked := awaitApproval(t, w.User, api.ApprovalTool)
		bob := w.Relay.User(t, "bob", "viewer")
		w.Must(t, "share", "--mode", "approve", "--user", "bob", session)
		w.Relay.Kill()
		w.Relay.Start(t)
		w.Machine.WaitOnline(t, true)

		for _, u := range []*harness.User{w.User, bob} {
			require.Equal(t, asked.ID, awaitApproval(t, u, api.ApprovalTool).ID)
			for _, shown := range []string{u.Must(t, "approvals"), u.Must(t, "approvals", asked.ID[:6])} {
				require.Contains(t, shown, `echo ran >> count # \u202eevil`)
				require.NotContains(t, shown, "\u202e")
			}
		}
		require.Contains(t, w.Must(t, "__complete", "approve", ""), asked.ID+"\techo ran")
		answers := map[string]*harness.Process{
			"alice": harness.Start(t, w.Farhand(t, "approve", asked.ID)),
			"bob":   harness.Start(t, bob.Farhand(t, "approve", asked.ID)),
		}
		winner, loser := "alice", "bob"
		if answers[winner].Wait(t).Status != 0 {
			winner, loser = loser, winner
		}
		require.Zero(t, answers[winner].Wait(t).Status)
		require.NotZero(t, answers[loser].Wait(t).Status)
		require.Contains(t, answers[loser].Stderr.String(), "already allowed by "+winner)

		events := loggedEvents(t, w.User, session, 1)
		require.Len(t, events[agent.TypeApprovalResolved], 1)
		require.Equal(t, winner, events[agent.TypeApprovalResolved][0].By)
		require.Empty(t, events[agent.TypeError])
		count, err := os.ReadFile(filepath.Join(w.Machine.Project, "count"))
		require.NoError(t, err)
		require.Equal(t, "ran\n", string(count))

		var record []api.Approval
		w.JSON(t, &record, "approvals", "--all")
		require.Equal(t, winner, record[0].DecidedBy)
		var input struct{ Command string }
		require.NoError(t, json.Unmarshal(record[0].Input, &input))
		require.Contains(t, input.Command, "echo ran >> count")

		t.Run("a prompt for an offline machine is pending, and arrives once", func(t *testing.T) {
			w.Machine.Kill()
			w.Machine.WaitOnline(t, false)
			for range 2 {
				receipt, err := w.Client(t).Prompt(testkit.Context(t), session, api.Prompt{ID: "once", Text: "@@say later"})
				require.NoError(t, err)
				require.True(t, receipt.Pending)
			}
			w.Machine.Start(t)
			w.Must(t, "prompt", session, "@@say last")
			var prompts []string
			for _, e := range loggedEvents(t, w.User, session, 3)[agent.TypePrompt][1:] {
				prompts = append(prompts, e.By+": "+e.Text)
			}
			require.Equal(t, []string{"alice: @@say later", "alice: @@say last"}, prompts)

			send := w.Farhand(t, "send", session)
			send.Stdin = strings.NewReader(`{"type":"prompt","by":"bob","text":"hi"}` + "\n")
			require.Contains(t, harness.Run(t, send).Stderr, "farhand prompt")
		})
		w.Must(t, "kill", session)
	})

	t.Run("one that has expired says so", func(t *testing.T) {
		session := w.Must(t, "agent", "-d", "--approval-timeout", "1s", "-p", "@@sh touch late", "m", "claude")
		loggedEvents(t, w.User, session, 1)
		var expired api.Approval
		testkit.Eventually(t, "the approval to show as expired", func() bool {
			var all []api.Approval
			w.JSON(t, &all, "approvals", "--all")
			if len(all) > 0 {
				expired = all[len(all)-1]
			}
			return expired.Session == session && expired.State == api.ApprovalExpired
		})
		late := w.Run(t, "approve", expired.ID)
		require.NotZero(t, late.Status)
		require.Contains(t, late.Stderr, "has expired")
		require.True(t, model.Saw("timed out after 1s"))
		require.NoFileExists(t, filepath.Join(w.Machine.Project, "late"))
	})
}

func TestGrantApprovals(t *testing.T) {
	t.Parallel()
	w := harness.New(t, harness.Users("me", "bob"), harness.Env("DEPLOY_KEY=hush"),
		harness.Policy("[grants.deploy]\nwhen = \"approve\"\nenv = [\"DEPLOY_KEY\"]"))
	bob := w.Relay.User(t, "bob", "operator")
	ask := func() (*harness.Process, api.Approval) {
		run := harness.Start(t, bob.Farhand(t, "run", "--grant", "deploy", "m", "printenv", "DEPLOY_KEY"))
		return run, awaitApproval(t, w.User, api.ApprovalGrant)
	}

	run, asked := ask()
	require.Equal(t, []string{"bob", "printenv DEPLOY_KEY"}, []string{asked.User, asked.Summary})
	require.Contains(t, bob.Run(t, "approve", asked.ID).Stderr, "only alice")
	require.Contains(t, w.Run(t, "approve", "--always", asked.ID).Stderr, "one run at a time")
	w.Must(t, "approve", asked.ID)
	require.Equal(t, "hush\n", run.Wait(t).Stdout)
	require.Contains(t, w.Run(t, "deny", asked.ID).Stderr, "already allowed by alice")

	run, asked = ask()
	w.Must(t, "deny", asked.ID, "--reason", "not on a Friday")
	denied := run.Wait(t)
	require.Equal(t, 126, denied.Status)
	require.Contains(t, denied.Stderr, "not on a Friday")

	run, asked = ask()
	bob.Must(t, "kill", asked.Session)
	require.Empty(t, run.Wait(t).Stdout)
	require.Contains(t, w.Run(t, "approve", asked.ID).Stderr, "withdrawn")
	require.Equal(t, "[]", w.Must(t, "approvals", "--json"))
}
