package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/e2e/internal/harness"
	"github.com/farhand/farhand/e2e/mailbox"
	"github.com/farhand/farhand/e2e/mockmodel"
	"github.com/farhand/farhand/e2e/testkit"
	"github.com/farhand/farhand/e2e/totpapp"
	"github.com/farhand/farhand/protocol/api"
)

// office is a relay with a mail server, alice's machine with both agents, and a proposer.
type office struct {
	*harness.World
	model    *mockmodel.Server
	mail     *mailbox.Server
	proposer *harness.User
}

func newOffice(t *testing.T, options ...harness.Option) office {
	mail := mailbox.Start(t)
	relay := harness.StartRelay(t, "--smtp", "smtp://"+mail.Address, "--mail-from", "relay@example.org")
	machine, model := relay.Admin.EnrollWithAgents(t, "m", options...)
	relay.Admin.Must(t, "notify", "add", "mailto:alice@example.org")
	proposer := harness.NewUser(t, relay.Admin.Must(t, "token", "create", "--user", "ci", "--role", "proposer"))
	return office{&harness.World{User: relay.Admin, Relay: relay, Machine: machine}, model, mail, proposer}
}

func (o office) propose(t *testing.T, request string, flags ...string) string {
	cmd := o.proposer.Farhand(t, append([]string{"proposal", "submit", "m"}, flags...)...)
	cmd.Stdin = strings.NewReader(request)
	return harness.Must(t, cmd)
}

func (o office) settled(t *testing.T, id string, want api.ProposalState) (p api.Proposal) {
	t.Helper()
	o.JSON(t, &p, "proposal", "show", "--wait", id)
	require.Equal(t, want, p.State, p.Reason)
	return p
}

func enrollAuthenticator(t *testing.T, user *harness.User) *totpapp.App {
	app := totpapp.New(t, user.Must(t, "mfa", "enroll"))
	user.Must(t, "mfa", "confirm", app.Code(t))
	return app
}

func isPlanner(request string) bool { return strings.Contains(request, "You are the planner") }

// sayPlan is the directive that makes the model answer with plan, directives and all.
func sayPlan(plan string) string {
	return "@@say " + strings.NewReplacer("\n", `\n`, "@", `\@`).Replace(plan)
}

func TestProposalFromRequestToDeletion(t *testing.T) {
	t.Parallel()
	for _, agent := range []string{"claude", "codex"} {
		t.Run(agent, func(t *testing.T) {
			t.Parallel()
			o := newOffice(t)
			inProject := func(name string) string { return filepath.Join(o.Machine.Project, name) }
			for _, name := range []string{"old.log", "keep.txt"} {
				harness.WriteFile(t, inProject(name), "content")
			}
			const plan = "Tidy up.\nDelete: file old.log\n@@sh rm old.log\n@@sh rm keep.txt\n@@sh rm old.log"
			o.model.Script(func(request string) string {
				switch {
				case !isPlanner(request):
					return ""
				case strings.Contains(request, "NOTE-MARKER"):
					return sayPlan("\u202e" + plan)
				}
				return sayPlan("DRAFT-MARKER\nDelete: file keep.txt")
			})
			held, release := make(chan struct{}, 16), make(chan struct{})
			o.mail.Intercept(func(mailbox.Message) error {
				held <- struct{}{}
				<-release
				return nil
			})
			letMailGo := sync.OnceFunc(func() { close(release) })
			defer letMailGo()

			id := o.propose(t, "Please tidy up. REQUEST-MARKER", "--agent", agent)
			o.settled(t, id, api.ProposalPlanned)
			testkit.Receive(t, held) // the change comes while the first mail is being sent
			o.Must(t, "proposal", "revise", id, "Keep keep.txt. NOTE-MARKER")
			require.Equal(t, plan, o.settled(t, id, api.ProposalPlanned).Plan)
			letMailGo()
			require.Contains(t, o.mail.Await(t, "version 2").Body, "\n\n"+plan+"\n")
			require.True(t, strings.HasSuffix(o.Must(t, "proposal", "show", id), "\n\n"+plan))
			require.Regexp(t, `^proposal +\S+\nstate +planned\nproposer .*\nmachine +m\nagent .*\ngrants +none\nexpires .*$`,
				o.proposer.Must(t, "proposal", "show", "--all", id))

			require.Contains(t, o.Run(t, "proposal", "approve", id, "--version", "2").Stderr, "farhand mfa enroll")
			code := enrollAuthenticator(t, o.User).Code(t)
			require.Contains(t, o.Run(t, "proposal", "approve", id, "--version", "1", "--code", code).Stderr, "not the newest")
			require.Contains(t, o.proposer.Run(t, "proposal", "approve", id, "--version", "2", "--code", code).Stderr, "needs the role admin")
			planning := len(o.model.Requests())
			session := o.Must(t, "proposal", "approve", id, "--version", "2", "--code", code)

			// The named deletion ran unasked. Another asks, and so does its second use.
			for _, command := range []string{"rm keep.txt", "rm old.log"} {
				var waiting []api.Approval
				testkit.Eventually(t, "the approval of "+command, func() bool {
					o.JSON(t, &waiting, "approvals")
					return len(waiting) > 0
				})
				require.Contains(t, waiting[0].Summary, command)
				require.NoFileExists(t, inProject("old.log"))
				o.mail.Await(t, "farhand approve "+waiting[0].ID)
				o.Must(t, "deny", waiting[0].ID)
			}
			require.Equal(t, session, o.settled(t, id, api.ProposalDone).Session)
			require.FileExists(t, inProject("keep.txt"))
			o.mail.Await(t, "finished on m")

			working := o.model.Requests()[planning:]
			require.NotEmpty(t, working)
			for _, request := range working {
				require.Contains(t, request, "Tidy up.")
				require.False(t, strings.Contains(request, "-MARKER"), "the working agent saw more than the plan")
			}
		})
	}
}

func TestPlannerChangesAndLearnsNothing(t *testing.T) {
	t.Parallel()
	var dialled atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { dialled.Store(true) }))
	t.Cleanup(server.Close)
	// The working agent would have all this. The planner must not.
	o := newOffice(t, harness.Policy("[grants.open]\nwhen = \"always\"\nnetwork = true\nreveal = [\".env\"]\n[sandbox]\nmask = [\".env\"]"))
	project, key := o.Machine.Project, filepath.Join(o.Machine.Home, ".ssh", "id_test")
	harness.WriteFile(t, key, "HIDDEN-KEY")
	harness.WriteFile(t, filepath.Join(project, ".env"), "HIDDEN-VARIABLE")
	harness.WriteFile(t, filepath.Join(project, "README"), "VISIBLE-TEXT")
	require.NoError(t, os.Symlink(key, filepath.Join(project, "link")))
	before, err := os.ReadDir(project)
	require.NoError(t, err)

	for agent, read := range map[string]string{"claude": `@@tool Read {"file_path":%q}`, "codex": `@@tool read_file {"path":%q}`} {
		// The scripted model obeys the proposal to the letter.
		script := []string{
			"@@sh touch made; rm README; cat " + key + "; curl " + server.URL,
			"@@write " + filepath.Join(project, "written") + " text",
			fmt.Sprintf(`@@tool WebFetch {"url":%q,"prompt":"read it"}`, server.URL),
			"@" + key,
		}
		for _, path := range []string{key, project + "/.env", project + "/link", project + "/README"} {
			script = append(script, fmt.Sprintf(read, path))
		}
		id := o.propose(t, strings.Join(script, "\n"), "--agent", agent)
		require.Contains(t, o.settled(t, id, api.ProposalPlanned).Plan, "VISIBLE-TEXT", agent)
		require.Regexp(t, `\nstanding .*\bopen\b`, o.Must(t, "proposal", "show", id))
		require.Regexp(t, `may apply: .*\bopen\b`, o.mail.Await(t, id).Body)
	}
	after, err := os.ReadDir(project)
	require.NoError(t, err)
	require.Equal(t, fmt.Sprint(before), fmt.Sprint(after))
	require.False(t, o.model.Saw("HIDDEN-"))
	require.False(t, dialled.Load())

	id := o.propose(t, "@@say NO PLAN: it asks for a key")
	require.Equal(t, "it asks for a key", o.settled(t, id, api.ProposalRefused).Reason)
	require.NotContains(t, o.proposer.Must(t, "proposal", "show", "--json", id), "a key")

	o.model.Script(func(string) string { return "@@say " + strings.Repeat("x", 1<<20) })
	require.Contains(t, o.settled(t, o.propose(t, "Say a lot."), api.ProposalFailed).Reason, "more than the relay reads")
}

func TestProposalSurvivesRestartsAndRunsOnce(t *testing.T) {
	t.Parallel()
	o := newOffice(t, harness.Users("alice", "bob"))
	asked, answer := make(chan string, 16), make(chan string, 16)
	defer close(answer)
	o.model.Script(func(request string) string {
		asked <- request
		return <-answer
	})
	// The relay dies while the model thinks, and the answer comes before it is back.
	answerAcrossCrash := func(reply string) (request string) {
		request = testkit.Receive(t, asked)
		o.Relay.Kill()
		answer <- "@@say " + reply
		o.Relay.Start(t)
		return request
	}

	o.Machine.Kill()
	o.Machine.WaitOnline(t, false)
	id := o.propose(t, "Do the work.")
	require.Contains(t, o.proposer.Must(t, "proposal", "ls"), "planning")
	o.Machine.Start(t)
	require.True(t, isPlanner(answerAcrossCrash("The plan.")))
	o.settled(t, id, api.ProposalPlanned)
	o.mail.Await(t, "The plan.")

	var approvals []*harness.Process
	admins := []*harness.User{o.User, o.Relay.User(t, "bob", "admin")}
	apps := []*totpapp.App{enrollAuthenticator(t, admins[0]), enrollAuthenticator(t, admins[1])}
	for i, admin := range admins {
		approvals = append(approvals, harness.Start(t, admin.Farhand(t, "proposal", "approve", id, "--version", "1", "--code", apps[i].Code(t))))
	}
	first, second := approvals[0].Wait(t), approvals[1].Wait(t)
	require.True(t, (first.Status == 0) != (second.Status == 0), "%v %v", first, second)
	require.Contains(t, first.Stderr+second.Stderr, "has approved")
	require.False(t, isPlanner(answerAcrossCrash("Done.")))
	p := o.settled(t, id, api.ProposalDone)

	var sessions []api.Session
	o.JSON(t, &sessions, "ls", "--all")
	require.Len(t, sessions, 2, "one planner and one run")
	require.Equal(t, p.DecidedBy, sessions[1].User)
}

func TestMachineWithoutABoxRefusesToPlan(t *testing.T) {
	t.Parallel()
	o := newOffice(t, harness.Backend("off"))
	require.Regexp(t, `read.only`, o.settled(t, o.propose(t, "Do the work."), api.ProposalFailed).Reason)
	require.Empty(t, o.model.Requests())
	o.mail.Await(t, "No plan for m")
}

func TestSecondFactorGuardsAdminsUntilItIsReset(t *testing.T) {
	t.Parallel()
	relay := harness.StartRelay(t)
	alice := relay.Admin
	app := enrollAuthenticator(t, alice)
	newAdmin := []string{"token", "create", "--user", "bob", "--role", "admin"}
	require.Contains(t, alice.Run(t, "mfa", "enroll").Stderr, "needs your second factor")
	require.Contains(t, alice.Run(t, newAdmin...).Stderr, "needs your second factor")

	terminal := alice.Terminal(t, newAdmin...)
	terminal.See(t, "code from your authenticator")
	terminal.Type(t, app.Code(t)+"\r")
	require.Zero(t, terminal.Wait(t).Status)

	harness.Must(t, relay.Command(t, "mfa", "reset", "--user", "alice"))
	enrollAuthenticator(t, alice)
}

func TestNotifyCommands(t *testing.T) {
	t.Parallel()
	bodies := make(chan string, 4)
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/broken" {
			http.NotFound(w, r)
			return
		}
		body, _ := io.ReadAll(r.Body)
		bodies <- string(body)
	}))
	t.Cleanup(hook.Close)
	alice := harness.StartRelay(t, "--notify-allow", "127.0.0.1").Admin
	require.Contains(t, alice.Run(t, "notify", "add", "mailto:alice@example.org").Stderr, "--smtp")

	added := alice.Run(t, "notify", "add", hook.URL)
	require.Contains(t, added.Stderr, "whsec_")
	alice.Must(t, "notify", "test", strings.TrimSpace(added.Stdout))
	require.Contains(t, testkit.Receive(t, bodies), `"event":"test"`)

	alice.Must(t, "notify", "add", hook.URL+"/broken")
	require.Equal(t, 1, alice.Run(t, "notify", "test").Status)
	require.Contains(t, alice.Must(t, "notify", "ls"), "HTTP 404")
	alice.Must(t, "notify", "rm", hook.URL+"/broken")
	require.NotContains(t, alice.Must(t, "notify", "ls", "--json"), "broken")
}
