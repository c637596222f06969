package relay_test

import (
	"bytes"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/e2e/testkit"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/agent"
	"github.com/farhand/farhand/protocol/api"
)

func TestAgentSessions(t *testing.T) {
	t.Parallel()
	onStages(t, map[string]func(*testing.T, *scene){
		"a prompt that a break tears arrives whole and once": tornPromptArrivesOnce,
		"an agent takes no raw input":                        agentTakesNoRawInput,
		"a timeout beats a decision that is under way":       timeoutBeatsDecision,
		"a decision waits for an offline machine":            decisionWaitsForMachine,
		"after a gap the relay asks what is open":            gapIsFollowedBySync,
		"a refused last prompt still lets the input end":     refusedPromptEndsInput,
		"a conversation is open once":                        conversationIsOpenOnce,
		"a grant's approval is for the command shown":        grantIsForTheCommandShown,
		"a grant's answer goes to the machine":               grantIsDecidedByTheMachine,
		"a refused start leaves no prompt behind":            refusedStartLeavesNothing,
		"an agent that ends takes no more input":             endedAgentIsFinished,
	})
}

// puppetAgent is the machine's end of the relay's attachment to an agent.
type puppetAgent struct {
	*scene
	session protocol.Session
	open    protocol.Open
	channel uint32
	output  uint64
	input   []byte
	unread  int    // where in input the next line starts
	taken   uint64 // on this channel
}

func (s *scene) startAgent(t *testing.T, request api.StartAgent) *puppetAgent {
	t.Helper()
	request.Agent = agent.Codex
	wait := meanwhile(func() (api.Session, error) { return s.owner.StartAgent(s.ctx, s.machine, request) })
	a := &puppetAgent{scene: s, session: s.accept(t, nil)}
	_, err := wait(t)
	require.NoError(t, err)
	a.follow(t)
	return a
}

func (a *puppetAgent) follow(t *testing.T) {
	t.Helper()
	a.open, a.taken = protocol.Open{}, 0
	a.channel = a.runner.expect(t, &a.open)
	a.runner.send(t, a.channel, protocol.Opened{Session: &a.session, Window: 1 << 20, Write: true, Input: uint64(len(a.input))})
}

func (a *puppetAgent) say(t *testing.T, events ...agent.Event) {
	t.Helper()
	var lines bytes.Buffer
	for _, e := range events {
		require.NoError(t, json.NewEncoder(&lines).Encode(e))
	}
	for _, piece := range [][]byte{lines.Bytes()[:10], lines.Bytes()[10:]} {
		a.runner.send(t, a.channel, protocol.Data{Stream: protocol.Stdout, Offset: a.output, Bytes: piece})
		a.output += uint64(len(piece))
	}
}

func (a *puppetAgent) nextData(t *testing.T) []byte {
	t.Helper()
	d, err := a.runner.next(t, protocol.TypeData).Data()
	require.NoError(t, err)
	require.EqualValues(t, len(a.input), d.Offset)
	return d.Bytes
}

func (a *puppetAgent) hear(t *testing.T) agent.Input {
	t.Helper()
	for !bytes.ContainsRune(a.input[a.unread:], '\n') {
		data := a.nextData(t)
		a.input, a.taken = append(a.input, data...), a.taken+uint64(len(data))
		a.runner.send(t, a.channel, protocol.Ack{Bytes: a.taken, Offset: uint64(len(a.input))})
	}
	var in agent.Input
	require.NoError(t, json.Unmarshal(a.input[a.unread:], &in))
	a.unread = len(a.input)
	return in
}

func request(id string) agent.Event {
	return agent.Event{Type: agent.TypeApprovalRequested, RequestID: id, Tool: "shell", Input: json.RawMessage(`{"command":"rm <x\u0000 \\u003c"}`), Summary: id}
}

// inbox waits until these summaries are what waits for who.
func (s *scene) inbox(t *testing.T, who *actor, summaries ...string) (approvals []api.Approval) {
	t.Helper()
	testkit.Eventually(t, "an inbox of "+strings.Join(summaries, ", "), func() bool {
		var err error
		approvals, err = who.Approvals(s.ctx, false)
		require.NoError(t, err)
		var listed []string
		for _, a := range approvals {
			listed = append(listed, a.Summary)
		}
		slices.Sort(listed)
		return slices.Equal(listed, summaries)
	})
	return approvals
}

func tornPromptArrivesOnce(t *testing.T, s *scene) {
	first := api.Prompt{ID: "first", Text: "--help " + strings.Repeat("long ", 100)}
	a := s.startAgent(t, api.StartAgent{Prompt: &first, Args: []string{"--model", "m"}})
	require.Equal(t, []string{"farhand-agent", "codex", "--", "--model", "m"}, a.session.Command)
	a.input = a.nextData(t)[:50]
	before := *a.open.Attach

	s.disconnect(t)
	for _, prompt := range []api.Prompt{first, {ID: "second", Text: "2"}, {ID: "second", Text: "2"}} {
		receipt, err := s.owner.Prompt(s.ctx, a.session.ID, prompt)
		require.NoError(t, err)
		require.Equal(t, api.Receipt{ID: prompt.ID, Pending: true}, receipt)
	}
	require.NoError(t, s.owner.Finish(s.ctx, a.session.ID))
	_, err := s.owner.Prompt(s.ctx, a.session.ID, api.Prompt{Text: "too late"})
	requireCode(t, err, protocol.CodeConflict)
	_, err = s.owner.Prompt(s.ctx, a.session.ID, api.Prompt{Text: " "})
	requireCode(t, err, protocol.CodeInvalid)

	s.credential.URL = s.owner.URL() // in a cluster, the other node
	s.connect(t, a.session)
	a.follow(t)
	require.Equal(t, before.Writer, a.open.Attach.Writer)
	require.Greater(t, a.open.Attach.Attempt, before.Attempt)
	require.Equal(t, agent.Input{Type: agent.TypePrompt, ID: "first", By: s.owner.name, Text: first.Text}, a.hear(t))
	require.Equal(t, "second", a.hear(t).ID)

	// The input stays open for as long as a turn may need a decision.
	a.say(t, agent.Event{Type: agent.TypeResult, PromptID: "first"}, request("r1"))
	approval := s.inbox(t, s.owner, "r1")[0]
	wait := meanwhile(func() (api.Approval, error) {
		return s.owner.Decide(s.ctx, approval.ID, api.Decision{Decision: api.Allow})
	})
	require.Equal(t, "r1", a.hear(t).RequestID)
	a.say(t, agent.Event{Type: agent.TypeApprovalResolved, RequestID: "r1", Decision: agent.Allow, Cause: agent.CausePerson},
		agent.Event{Type: agent.TypeResult, PromptID: "second"})
	_, err = wait(t)
	require.NoError(t, err)
	var end protocol.End
	s.runner.expect(t, &end)
	require.EqualValues(t, len(a.input), end.Offset)
}

func agentTakesNoRawInput(t *testing.T, s *scene) {
	a := s.startAgent(t, api.StartAgent{})
	c := s.dial(t, s.owner)
	open := attachOpen(a.session.ID, "writer01")
	requireCode(t, c.refused(t, open), protocol.CodeForbidden)
	open.Start = &protocol.Start{}
	requireCode(t, c.refused(t, open), protocol.CodeConflict)

	c.send(t, 1, attachOpen(a.session.ID, ""))
	var got protocol.Open
	s.runner.expect(t, &got)
	require.False(t, got.Caller.Write)

	viewer := s.newActor(t, api.RoleViewer)
	a.say(t, request("r1"))
	approval := s.inbox(t, s.owner, "r1")[0]
	_, err := viewer.Decide(s.ctx, approval.ID, api.Decision{Decision: api.Allow})
	requireCode(t, err, protocol.CodeNotFound)
	_, err = s.owner.Share(s.ctx, api.ShareRequest{Session: a.session.ID, User: viewer.name})
	require.NoError(t, err)
	s.inbox(t, viewer)
	_, err = viewer.Decide(s.ctx, approval.ID, api.Decision{Decision: api.Allow})
	requireCode(t, err, protocol.CodeForbidden)
	_, err = viewer.Prompt(s.ctx, a.session.ID, api.Prompt{Text: "hi"})
	requireCode(t, err, protocol.CodeForbidden)
}

func timeoutBeatsDecision(t *testing.T, s *scene) {
	a := s.startAgent(t, api.StartAgent{})
	// The client has seen the request before the relay.
	wait := meanwhile(func() (api.Approval, error) {
		return s.owner.DecideRequest(s.ctx, a.session.ID, "r1", api.Decision{Decision: api.Allow})
	})
	a.say(t, request("r1"))
	require.Equal(t, "r1", a.hear(t).RequestID)
	a.say(t, agent.Event{Type: agent.TypeApprovalResolved, RequestID: "r1", Decision: agent.Deny, Cause: agent.CauseTimeout})
	_, err := wait(t)
	require.ErrorContains(t, err, "has expired")

	all, err := s.owner.Approvals(s.ctx, true)
	require.NoError(t, err)
	require.Equal(t, []string{api.ApprovalExpired, ""}, []string{all[0].State, all[0].DecidedBy})
}

func decisionWaitsForMachine(t *testing.T, s *scene) {
	a := s.startAgent(t, api.StartAgent{})
	a.say(t, request("r1"))
	id := s.inbox(t, s.owner, "r1")[0].ID
	s.disconnect(t)

	decision := api.Decision{ID: "mine", Decision: api.Deny, Reason: "no"}
	for range 2 {
		decided, err := s.owner.Decide(s.ctx, id[:6], decision)
		require.NoError(t, err)
		require.True(t, decided.Undelivered)
	}
	_, err := s.owner.Decide(s.ctx, id, api.Decision{Decision: api.Allow})
	require.ErrorContains(t, err, "already denied by "+s.owner.name)

	s.connect(t, a.session)
	a.follow(t)
	require.Equal(t, a.output, a.open.Attach.Offset)
	in := a.hear(t)
	require.Equal(t, []string{"r1", "deny", "no", s.owner.name}, []string{in.RequestID, string(in.Decision), in.Reason, in.By})
	a.say(t, agent.Event{Type: agent.TypeApprovalResolved, RequestID: "r1", Decision: agent.Deny, Cause: agent.CausePerson, By: "somebody else"})
	testkit.Eventually(t, "the decision to be confirmed", func() bool {
		approval, err := s.owner.Approval(s.ctx, id)
		return err == nil && !approval.Undelivered && approval.DecidedBy == s.owner.name
	})
	s.awaitAudit(t, "deny", func(e api.AuditEvent) bool {
		return strings.HasSuffix(e.Detail, `shell {"command":"rm <x\u0000 \\u003c"}`)
	})

	_, err = s.owner.Interrupt(s.ctx, a.session.ID)
	require.NoError(t, err)
	require.Equal(t, agent.TypeInterrupt, a.hear(t).Type, "the decision came once")
}

func gapIsFollowedBySync(t *testing.T, s *scene) {
	a := s.startAgent(t, api.StartAgent{})
	a.say(t, request("kept"), request("settled in the gap"))
	s.inbox(t, s.owner, "kept", "settled in the gap")
	a.output += 1000
	s.runner.send(t, a.channel, protocol.Gap{Offset: a.output, Missed: 1000})
	require.Equal(t, agent.TypeSync, a.hear(t).Type)
	a.say(t, request("kept"), request("asked in the gap"),
		agent.Event{Type: agent.TypeState, State: agent.StateWaiting, Pending: []string{"kept", "asked in the gap"}})
	s.inbox(t, s.owner, "asked in the gap", "kept")

	s.report(t, exited(a.session, 1))
	s.inbox(t, s.owner)
}

func refusedPromptEndsInput(t *testing.T, s *scene) {
	a := s.startAgent(t, api.StartAgent{OneTurn: true, Prompt: &api.Prompt{ID: "last", Text: "hi"}})
	a.hear(t)
	a.say(t, agent.Event{Type: agent.TypeError, Code: agent.CodeBadInput, ID: "last", Message: "the queue is full"},
		agent.Event{Type: agent.TypeState, State: agent.StateIdle})
	s.runner.expect(t, &protocol.End{})
}

func conversationIsOpenOnce(t *testing.T, s *scene) {
	a := s.startAgent(t, api.StartAgent{ID: protocol.NewID(), Resume: "c1"})
	again, err := s.owner.StartAgent(s.ctx, s.machine, api.StartAgent{ID: a.session.ID, Agent: agent.Codex, Resume: "c1"})
	require.NoError(t, err)
	require.Equal(t, a.session.ID, again.ID)

	_, err = s.owner.StartAgent(s.ctx, s.machine, api.StartAgent{Agent: agent.Codex, Resume: "c1"})
	require.Equal(t, []string{a.session.ID}, protocol.AsError(err).Choices)
	for _, bad := range []api.StartAgent{
		{Agent: "setup"}, {Agent: agent.Codex, Resume: "--plan"}, {Agent: agent.Codex, ApprovalTimeout: "soon"}, {Agent: agent.Codex, OneTurn: true},
	} {
		_, err = s.owner.StartAgent(s.ctx, s.machine, bad)
		requireCode(t, err, protocol.CodeInvalid)
	}
	_, err = s.owner.Restart(s.ctx, a.session.ID, []string{"gti"})
	require.ErrorContains(t, err, `no grant "gti"`)
	require.Empty(t, slices.DeleteFunc(drain(s.runner), func(f protocol.Frame) bool { return f.Type != protocol.TypeOpen }), "nothing was started or killed")
}

func drain(p *puppet) (frames []protocol.Frame) {
	for len(p.frames) > 0 {
		frames = append(frames, <-p.frames)
	}
	return frames
}

// awaitGrant starts a session that waits for a new user's approval.
func (s *scene) awaitGrant(t *testing.T) (waiting protocol.Session, approver *actor) {
	t.Helper()
	approver = s.newActor(t, api.RoleOperator)
	waiting = s.start(t, s.owner, protocol.NewID(), protocol.Start{Command: []string{"make", "docs"}, Grants: []string{"deploy"}}, func(s *protocol.Session) {
		s.State = protocol.Waiting
		s.Approval = &protocol.Approval{Grants: s.Grants, Approvers: []string{approver.name}, ExpiresAt: time.Now().Add(time.Hour).UnixMilli()}
	})
	require.Equal(t, waiting.ID, s.inbox(t, approver, "make docs")[0].ID)
	return waiting, approver
}

func grantIsDecidedByTheMachine(t *testing.T, s *scene) {
	waiting, approver := s.awaitGrant(t)
	wait := meanwhile(func() (api.Approval, error) {
		return approver.Decide(s.ctx, waiting.ID, api.Decision{Decision: api.Deny, Reason: "not today"})
	})
	var open protocol.Open
	channel := s.runner.expect(t, &open)
	require.Equal(t, approver.name, open.Caller.User)
	require.Equal(t, protocol.Query{Op: protocol.OpDecide, Reason: "not today"}, *open.Query)
	s.runner.send(t, channel, protocol.Opened{})
	s.runner.send(t, channel, protocol.Close{})
	decided, err := wait(t)
	require.NoError(t, err)
	require.Equal(t, []string{api.ApprovalDenied, approver.name}, []string{decided.State, decided.DecidedBy})
}

func refusedStartLeavesNothing(t *testing.T, s *scene) {
	request := api.StartAgent{ID: protocol.NewID(), Agent: agent.Codex, Prompt: &api.Prompt{Text: "refused"}}
	wait := meanwhile(func() (api.Session, error) { return s.owner.StartAgent(s.ctx, s.machine, request) })
	s.runner.send(t, s.runner.expect(t, new(protocol.Open)), protocol.Close{Error: protocol.Errorf(protocol.CodeForbidden, "no")})
	_, err := wait(t)
	requireCode(t, err, protocol.CodeForbidden)
	request.Prompt = &api.Prompt{Text: "accepted"}
	require.Equal(t, "accepted", s.startAgent(t, request).hear(t).Text)
}

func endedAgentIsFinished(t *testing.T, s *scene) {
	a := s.startAgent(t, api.StartAgent{Resume: "c1"})
	a.say(t, request("r1"))
	s.inbox(t, s.owner, "r1")
	s.runner.send(t, a.channel, protocol.Exit{})
	s.report(t, exited(a.session, 0))
	handoff, err := s.owner.Handoff(s.ctx, a.session.ID) // which waits for the last event to be read
	require.NoError(t, err)
	require.Contains(t, handoff.Command, "c1")

	var all []api.Approval
	require.NoError(t, s.owner.Do(s.ctx, http.MethodGet, "/v1/approvals?all=1&session="+a.session.ID, nil, &all))
	require.Len(t, all, 1)
	require.Equal(t, api.ApprovalWithdrawn, all[0].State)
	_, err = s.owner.Prompt(s.ctx, a.session.ID, api.Prompt{Text: "too late"})
	requireCode(t, err, protocol.CodeConflict)
}

func grantIsForTheCommandShown(t *testing.T, s *scene) {
	waiting, approver := s.awaitGrant(t)
	s.inbox(t, s.owner)
	_, err := s.owner.Decide(s.ctx, waiting.ID, api.Decision{Decision: api.Allow})
	requireCode(t, err, protocol.CodeForbidden)

	waiting.Command = []string{"make", "deploy"} // removed, and started again under the same id
	s.connect(t, waiting)
	_, err = approver.Decide(s.ctx, waiting.ID, api.Decision{Decision: api.Allow})
	require.ErrorContains(t, err, "withdrawn")
}
