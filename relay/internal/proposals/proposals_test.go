package proposals

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/e2e/testkit"
	"github.com/farhand/farhand/e2e/totpapp"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/agent"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/relay/internal/agents"
	"github.com/farhand/farhand/relay/internal/audit"
	"github.com/farhand/farhand/relay/internal/auth"
	"github.com/farhand/farhand/relay/internal/store"
	"github.com/farhand/farhand/relay/internal/store/storetest"
)

// run is a session of the scripted machine, which lasts until the test ends it.
type run struct {
	agents.Request
	user    string
	outcome agents.Outcome
	ended   chan struct{}
}

func (r *run) end(outcome agents.Outcome) {
	r.outcome = outcome
	close(r.ended)
}

func (r *run) say(text string) { r.end(agents.Outcome{OK: true, Text: text}) }

// fixture is one machine with its users. The real agents are tested in e2e.
type fixture struct {
	*Service
	t               *testing.T
	ctx             context.Context
	name            string // of the machine
	admin, proposer *auth.Identity

	runs    sync.Map
	started chan *run
	stopped chan string
	offline atomic.Bool
	refusal atomic.Pointer[protocol.Error]
	skew    atomic.Int64
	told    atomic.Int32
}

func (f *fixture) Start(_ context.Context, id *auth.Identity, _ string, r agents.Request) (api.Session, error) {
	if refusal := f.refusal.Swap(nil); refusal != nil {
		return api.Session{}, refusal
	}
	fresh := &run{Request: r, user: id.User, ended: make(chan struct{})}
	if _, known := f.runs.LoadOrStore(r.ID, fresh); !known {
		f.started <- fresh
	}
	return api.Session{ID: r.ID, Project: "api"}, nil
}

func (f *fixture) Outcome(ctx context.Context, session string, _ int) (agents.Outcome, error) {
	r, _ := f.runs.Load(session)
	select {
	case <-r.(*run).ended:
		return r.(*run).outcome, nil
	case <-ctx.Done():
		return agents.Outcome{}, ctx.Err()
	}
}

func (f *fixture) Stop(_ context.Context, session string) error {
	f.stopped <- session
	return nil
}

func (f *fixture) awaitOnline(ctx context.Context, machine string) error {
	for machine != f.name || f.offline.Load() {
		select {
		case <-time.After(10 * time.Millisecond):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func newFixture(t *testing.T, st *store.Store) *fixture {
	log := slog.New(slog.DiscardHandler)
	auditLog := audit.New(st, log)
	f := &fixture{t: t, ctx: testkit.Context(t), name: protocol.NewID(), started: make(chan *run, 64), stopped: make(chan string, 64)}
	f.Service = New(Config{
		Store: st, Auth: auth.New(st, auditLog, auth.Endpoint{}, log), Audit: auditLog, Agents: f, Log: log,
		AwaitOnline: f.awaitOnline, Announce: func(api.Event) {},
		OnPlan: func(context.Context, *store.Tx, api.Proposal) error { f.told.Add(1); return nil },
	})
	f.now = func() time.Time { return time.Now().Add(time.Duration(f.skew.Load())) }
	f.admin, f.proposer = f.user(api.RoleAdmin), f.user(api.RoleProposer)
	f.proposer.Issuer = f.admin.User
	_, err := st.Exec(f.ctx, `INSERT INTO machines (name, owner, public_key, enrolled_at) VALUES ($1, $2, $3, 1)`, f.name, f.admin.User, []byte{1})
	require.NoError(t, err)
	t.Cleanup(func() {
		_, err := st.Exec(context.Background(), `DELETE FROM machines WHERE name = $1`, f.name)
		require.NoError(t, err)
	})
	f.describe(nil, "api")
	return f
}

func (f *fixture) describe(users []string, projects ...string) {
	var profile store.Profile
	profile.Users, profile.Projects, profile.Grants = users, projects, []string{"git"}
	require.NoError(f.t, f.Store.Tx(f.ctx, func(tx *store.Tx) error { return tx.ClaimMachine(f.ctx, f.name, "", profile) }))
}

func (f *fixture) user(role api.Role) *auth.Identity {
	name := protocol.NewID()
	require.NoError(f.t, f.Store.PutUser(f.ctx, name, role))
	return &auth.Identity{User: name, Role: role, Issuer: name}
}

// node runs the service as one more relay would.
func (f *fixture) node() (stop func()) {
	ctx, cancel := context.WithCancel(f.ctx)
	var running sync.WaitGroup
	running.Go(func() { f.Run(ctx) })
	stop = func() { cancel(); running.Wait() }
	f.t.Cleanup(stop)
	return stop
}

func (f *fixture) submit() string {
	f.t.Helper()
	p, err := f.Submit(f.ctx, f.proposer, api.SubmitProposal{Machine: f.name, Text: "the request", Grants: []string{"git"}})
	require.NoError(f.t, err)
	return p.ID
}

func (f *fixture) next() *run { f.t.Helper(); return testkit.Receive(f.t, f.started) }

func (f *fixture) await(id string, state api.ProposalState) (p api.Proposal) {
	f.t.Helper()
	testkit.Eventually(f.t, string(state), func() bool {
		var err error
		p, err = f.Get(f.ctx, f.admin, id)
		require.NoError(f.t, err)
		return p.State == state
	})
	return p
}

func (f *fixture) planned(plan string) string {
	f.t.Helper()
	id := f.submit()
	f.next().say(plan)
	f.await(id, api.ProposalPlanned)
	return id
}

// code gives a user a new secret, so that there is always a code to use.
func (f *fixture) code(id *auth.Identity) string {
	secret := rand.Text()[:16]
	require.NoError(f.t, f.Store.SetPendingTOTP(f.ctx, id.User, store.TOTP{Pending: secret}))
	stored, err := f.Store.TOTP(f.ctx, id.User)
	require.NoError(f.t, err)
	require.NoError(f.t, f.Store.ConfirmTOTP(f.ctx, id.User, stored, 0))
	return totpapp.New(f.t, "otpauth://totp?secret="+secret).Code(f.t)
}

// approve sends a valid code in place of "right".
func (f *fixture) approve(by *auth.Identity, id string, version int, code string) error {
	if valid := f.code(by); code == "right" {
		code = valid
	}
	return failure(f.Approve(f.ctx, by, id, api.ApproveProposal{Version: version, Factor: api.Factor{Code: code}}))
}

func failure(_ api.Proposal, err error) error { return err }

func TestProposals(t *testing.T) {
	storetest.Each(t, func(t *testing.T, st *store.Store) {
		for name, test := range map[string]func(*testing.T, *fixture){
			"the worker gets only the newest plan":   testWorkerGetsOnlyThePlan,
			"the proposer sees only the state":       testProposerSeesOnlyTheState,
			"approvals at once start one run":        testApprovalsAtOnce,
			"a restart goes on with the same agent":  testRestart,
			"an offline machine and expiry":          testOfflineAndExpiry,
			"a rejection stops a slow planner":       testRejection,
			"failures can be retried, ten times":     testFailuresAndVersions,
			"an approver who is removed starts none": testRemovedApprover,
			"submissions are checked and capped":     testSubmissions,
		} {
			t.Run(name, func(t *testing.T) { test(t, newFixture(t, st)) })
		}
	})
}

func testWorkerGetsOnlyThePlan(t *testing.T, f *fixture) {
	f.node()
	approver := f.user(api.RoleAdmin)
	id := f.submit()
	planner := f.next()
	require.True(t, planner.Plan)
	require.Empty(t, planner.Grants)
	require.Equal(t, plannerTime, planner.Timeout)
	require.Equal(t, f.admin.User, planner.user, "the token's issuer")
	require.ErrorContains(t, f.approve(f.admin, id, 1, "right"), "still being planned")
	planner.say("first plan\nDelete: dir src")
	f.await(id, api.ProposalPlanned)

	require.NoError(t, failure(f.Revise(f.ctx, f.admin, id[:6], "the note")))
	planner = f.next()
	require.Regexp(t, `(?s)the request.*first plan.*the note`, planner.Prompt.Text)
	planner.say("second\u202e plan\nDelete: file old.log")
	shown := f.await(id, api.ProposalPlanned)

	require.ErrorContains(t, f.approve(f.admin, id, 1, "right"), "not the newest")
	require.ErrorContains(t, f.approve(f.admin, id, 2, ""), "second factor")
	require.ErrorContains(t, f.approve(f.admin, id, 2, "wrong"), "wrong")
	require.ErrorContains(t, f.approve(f.proposer, id, 2, "right"), "needs the role admin")
	require.ErrorContains(t, f.approve(approver, id, 2, "right"), "not a user of")
	f.describe([]string{approver.User}, "api", "added later")
	require.NoError(t, f.approve(approver, id, 2, "right"))

	worker := f.next()
	require.Equal(t, approver.User, worker.user)
	require.Equal(t, agents.Request{
		StartAgent: api.StartAgent{
			ID: worker.ID, Agent: "claude", Project: "api", Grants: []string{"git"}, OneTurn: true, Prompt: &api.Prompt{Text: shown.Plan},
		},
		Preapproved: []agent.Deletion{{Kind: agent.DeleteFile, Name: "old.log"}}, Proposal: id,
	}, worker.Request)
	worker.say("did it")
	require.Equal(t, worker.ID, f.await(id, api.ProposalDone).Session)
	require.ErrorContains(t, failure(f.Revise(f.ctx, f.admin, id, "again")), "has approved")
	require.EqualValues(t, 2, f.told.Load())
}

func testProposerSeesOnlyTheState(t *testing.T, f *fixture) {
	f.node()
	id := f.submit()
	f.next().say("NO PLAN classified")
	require.Equal(t, "classified", f.await(id, api.ProposalRefused).Reason)
	require.NoError(t, failure(f.Revise(f.ctx, f.admin, id, "classified")))
	f.next().say("Delete: file classified")
	f.await(id, api.ProposalPlanned)
	require.NoError(t, f.approve(f.admin, id, 2, "right"))
	worker := f.next()
	worker.end(agents.Outcome{Error: "classified"})
	f.await(id, api.ProposalFailed)

	one, err := f.Get(f.ctx, f.proposer, id)
	require.NoError(t, err)
	require.Equal(t, api.ProposalFailed, one.State)
	all, err := f.List(f.ctx, f.proposer)
	require.NoError(t, err)
	require.Len(t, all, 1)
	seen, _ := json.Marshal(append(all, one))
	for _, secret := range []string{"classified", f.admin.User, worker.ID} {
		require.NotContains(t, string(seen), secret)
	}

	elsewhere := &auth.Identity{User: f.admin.User, Role: api.RoleAdmin, Machines: []string{"other"}}
	for _, stranger := range []*auth.Identity{f.user(api.RoleProposer), f.user(api.RoleOperator), elsewhere} {
		require.ErrorContains(t, failure(f.Get(f.ctx, stranger, id)), "there is no proposal")
	}
}

func testApprovalsAtOnce(t *testing.T, f *fixture) {
	f.node()
	f.node()
	f.describe([]string{"*"}, "api")
	rival := f.user(api.RoleAdmin)

	// An approval reads the clock when it first checks the proposal, and again
	// just before it stores its change. At each of these the other gets in.
	for _, overtakeAt := range []int{1, 2} {
		id := f.planned("plan")
		slow, reads := New(f.Config), 0
		slow.now = func() time.Time {
			if reads++; reads == overtakeAt {
				require.NoError(t, f.approve(rival, id, 1, "right"))
			}
			return time.Now()
		}
		_, err := slow.Approve(f.ctx, f.admin, id, api.ApproveProposal{Version: 1, Factor: api.Factor{Code: f.code(f.admin)}})
		require.ErrorContains(t, err, rival.User+" has approved")
		f.next().say("")
		f.await(id, api.ProposalDone)
	}
	require.Empty(t, f.started)
	require.EqualValues(t, 2, f.told.Load(), "two nodes tell of each plan once")
}

func testRestart(t *testing.T, f *fixture) {
	id := f.submit()
	for _, state := range []api.ProposalState{api.ProposalPlanned, api.ProposalDone} {
		stop := f.node()
		agent := f.next()
		stop()
		agent.say("plan")
		stop = f.node()
		f.await(id, state)
		stop()
		if state == api.ProposalPlanned {
			require.NoError(t, f.approve(f.admin, id, 1, "right"))
		}
	}
	require.Empty(t, f.started)
	require.Empty(t, f.stopped)
}

func testOfflineAndExpiry(t *testing.T, f *fixture) {
	f.node()
	undecided, approved := f.planned("plan"), f.planned("plan")
	f.offline.Store(true)
	require.NoError(t, f.approve(f.admin, approved, 1, "right"))
	unplanned := f.submit()

	f.skew.Store(int64(lifetime))
	require.ErrorContains(t, f.approve(f.admin, undecided, 1, "right"), "has expired")
	require.ErrorContains(t, failure(f.Revise(f.ctx, f.admin, undecided, "note")), "has expired")
	fresh := f.submit()
	f.refusal.Store(protocol.Errorf(protocol.CodeOffline, "gone again"))
	f.offline.Store(false)
	planner := f.next()
	require.Equal(t, fresh, planner.Proposal)
	planner.say("plan")
	f.await(fresh, api.ProposalPlanned)

	for _, id := range []string{undecided, approved, unplanned} {
		testkit.Eventually(t, "the expiry to be stored", func() bool {
			p, err := f.Store.Proposal(f.ctx, id)
			return err == nil && p.State == api.ProposalExpired
		})
	}
	require.Empty(t, f.started)
}

func testRejection(t *testing.T, f *fixture) {
	f.node()
	slow := f.submit()
	planner := f.next()
	f.planned("a slow planner holds up no other")
	require.NoError(t, failure(f.Reject(f.ctx, f.admin, slow)))
	for testkit.Receive(t, f.stopped) != planner.ID {
	}
	require.ErrorContains(t, f.approve(f.admin, slow, 1, "right"), "has rejected")
}

func testFailuresAndVersions(t *testing.T, f *fixture) {
	f.node()
	f.refusal.Store(protocol.Errorf(protocol.CodeForbidden, "no read-only mode here"))
	id := f.submit()
	require.Equal(t, "no read-only mode here", f.await(id, api.ProposalFailed).Reason)
	require.ErrorContains(t, f.approve(f.admin, id, 1, "right"), "has no plan")
	for range api.MaxPlanVersions - 1 {
		require.NoError(t, failure(f.Revise(f.ctx, f.admin, id, "again")))
		f.next().say("plan")
		f.await(id, api.ProposalPlanned)
	}
	require.ErrorContains(t, failure(f.Revise(f.ctx, f.admin, id, "again")), "10 versions")
}

func testRemovedApprover(t *testing.T, f *fixture) {
	f.node()
	f.describe([]string{"*"}, "api")
	approver := f.user(api.RoleAdmin)
	id := f.planned("plan")
	f.offline.Store(true)
	require.NoError(t, f.approve(approver, id, 1, "right"))
	require.NoError(t, f.Store.PutUser(f.ctx, approver.User, api.RoleOperator))
	f.offline.Store(false)
	require.Contains(t, f.await(id, api.ProposalFailed).Reason, "needs the role admin")
	require.Empty(t, f.started)
}

func testSubmissions(t *testing.T, f *fixture) {
	for want, r := range map[string]api.SubmitProposal{
		"is empty":            {Machine: f.name, Text: " \n"},
		"the limit is 64 KiB": {Machine: f.name, Text: strings.Repeat("x", api.MaxProposal+1)},
		"NUL":                 {Machine: f.name, Text: "a\x00"},
		"unknown agent":       {Machine: f.name, Text: "x", Agent: "--help"},
		"there is no machine": {Machine: "a\x00", Text: "x"},
		"has no project":      {Machine: f.name, Text: "x", Project: "other"},
		"has no grant":        {Machine: f.name, Text: "x", Grants: []string{"root"}},
		"visible characters":  {Machine: f.name, Text: "x", Grants: []string{"git\u202e"}},
	} {
		require.ErrorContains(t, failure(f.Submit(f.ctx, f.proposer, r)), want)
	}
	request := api.SubmitProposal{ID: "once", Machine: f.name, Text: strings.Repeat("x", api.MaxProposal)}
	operator := f.user(api.RoleOperator)
	operator.Issuer = f.admin.User // that lends an operator nothing
	require.ErrorContains(t, failure(f.Submit(f.ctx, operator, request)), "may not use")
	limited := &auth.Identity{User: f.proposer.User, Role: api.RoleProposer, Issuer: f.admin.User, Machines: []string{"other"}}
	require.ErrorContains(t, failure(f.Submit(f.ctx, limited, request)), "good only for")

	first, err := f.Submit(f.ctx, f.proposer, request)
	require.NoError(t, err)
	for range maxWaiting - 1 {
		f.submit()
	}
	repeat, err := f.Submit(f.ctx, f.proposer, request)
	require.NoError(t, err)
	require.Equal(t, first.ID, repeat.ID)
	request.ID = ""
	require.ErrorContains(t, failure(f.Submit(f.ctx, f.proposer, request)), "10 proposals waiting")
	require.NoError(t, failure(f.Submit(f.ctx, f.admin, request)), "the cap is each proposer's own")
	require.NoError(t, failure(f.Reject(f.ctx, f.admin, first.ID)))
	f.submit()
}
