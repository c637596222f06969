package relay_test

import (
	"iter"
	"math"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/e2e/testkit"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/link"
)

func TestChannelsAndTheIndex(t *testing.T) {
	t.Parallel()
	onStages(t, map[string]func(*testing.T, *scene){
		"the relay names the caller":                    relayNamesTheCaller,
		"a session is reached only with rights to it":   sessionNeedsRights,
		"a machine cannot plant or take over a session": machineCannotPlantSessions,
		"the machine's list is the truth":               machinesListIsTheTruth,
		"a session is found by id, name or prefix":      sessionIsFoundByReference,
		"a bad client loses only its own link":          badClientHurtsOnlyItself,
		"terminals and bulk take different lanes":       terminalsAvoidBulk,
		"a new link replaces a stale one":               newLinkReplacesStale,
		"revoking cuts live links":                      revokingCutsLinks,
		"events show only what the caller may see":      eventsFollowRights,
		"refusals on a link are limited":                linkRefusalsAreLimited,
		"a long listing is whole and in order":          longListingIsWhole,
	})
}

func attachOpen(session, writer string) protocol.Open {
	return protocol.Open{Kind: protocol.KindAttach, Session: session, Attach: &protocol.Attach{From: protocol.FromNow, Writer: writer}}
}

func queryOpen(session string, op protocol.Op) protocol.Open {
	return protocol.Open{Kind: protocol.KindQuery, Session: session, Query: &protocol.Query{Op: op}}
}

func relayNamesTheCaller(t *testing.T, s *scene) {
	colleague := s.newActor(t, api.RoleAdmin)
	c := s.dial(t, colleague)
	open := attachOpen(protocol.NewID(), "writer01")
	open.Window, open.Caller = math.MaxInt32, protocol.Caller{User: s.owner.name, Owner: true, Shared: true}
	open.Start = &protocol.Start{Command: []string{"make", "a b"}, ReadOnly: true, Env: map[string]string{"KEY": "hush"}, Labels: map[string]string{"agent": "claude"}}
	c.send(t, 7, open)

	var got protocol.Open
	channel := s.runner.expect(t, &got)
	require.Equal(t, protocol.Caller{User: colleague.name, Write: true}, got.Caller)
	require.Equal(t, []string{"make", "a b"}, got.Start.Command)
	require.NotContains(t, got.Start.Labels, "agent")
	require.Equal(t, []string{protocol.FeatureReadOnly}, got.Requires)
	require.Equal(t, protocol.MaxWindow, got.Window)

	s.runner.send(t, channel, protocol.Close{Error: protocol.Errorf(protocol.CodeForbidden, "not one of the users")})
	var closing protocol.Close
	require.EqualValues(t, 7, c.expect(t, &closing))
	require.Equal(t, "not one of the users", closing.Error.Message)
	s.awaitAudit(t, "run", func(e api.AuditEvent) bool {
		return e.Refused && e.User == colleague.name && e.Detail == "-e KEY --read-only -- make 'a b': not one of the users"
	})

	open.Requires = []string{"time-travel"}
	requireCode(t, c.refused(t, open), protocol.CodeUnsupported)
	open.Requires = nil
	requireCode(t, s.dial(t, s.newActor(t, api.RoleViewer)).refused(t, open), protocol.CodeForbidden)
}

func sessionNeedsRights(t *testing.T, s *scene) {
	id := s.start(t, s.owner, protocol.NewID(), protocol.Start{}, nil).ID
	colleague := s.newActor(t, api.RoleAdmin)
	c := s.dial(t, colleague)
	requireCode(t, c.refused(t, attachOpen(id, "")), protocol.CodeNotFound)
	restart := attachOpen(id, "writer01")
	restart.Start = &protocol.Start{}
	requireCode(t, c.refused(t, restart), protocol.CodeConflict)
	requireCode(t, s.dial(t, s.owner).refused(t, queryOpen(id, protocol.OpDecide)), protocol.CodeForbidden)
	listed, err := colleague.Sessions(s.ctx, true)
	require.NoError(t, err)
	require.Empty(t, listed)

	_, err = s.owner.Share(s.ctx, api.ShareRequest{Session: id, User: colleague.name, Mode: api.ShareApprove})
	require.NoError(t, err)
	for _, op := range []protocol.Op{protocol.OpKill, protocol.OpSignal, protocol.OpRemove, "unheard-of"} {
		requireCode(t, c.refused(t, queryOpen(id, op)), protocol.CodeForbidden)
	}
	requireCode(t, c.refused(t, protocol.Open{Kind: protocol.KindForward, Session: id, Forward: &protocol.Forward{Port: 80}}), protocol.CodeForbidden)

	c.send(t, 1, attachOpen(id, "writer01"))
	var got protocol.Open
	s.runner.expect(t, &got)
	require.Equal(t, protocol.Caller{User: colleague.name, Shared: true}, got.Caller)
	require.Empty(t, got.Attach.Writer)
	c.send(t, 1, protocol.Data{Bytes: []byte("typed")})
	c.send(t, 1, protocol.Signal{Number: 1, Name: "KILL"})
	c.send(t, 1, protocol.Close{})
	s.runner.expect(t, new(protocol.Close)) // and neither of the two before it

	shown, err := colleague.Session(s.ctx, id)
	require.NoError(t, err)
	require.Equal(t, "approve", shown.Access)
}

func machineCannotPlantSessions(t *testing.T, s *scene) {
	victim := s.newScene(t)
	theirs := victim.start(t, victim.owner, protocol.NewID(), protocol.Start{Name: "build"}, nil)
	victim.indexed(t, theirs.ID) // an id belongs to the machine whose report is stored first

	stolen := theirs
	stolen.State, stolen.Exit = protocol.Exited, &protocol.Exit{}
	s.runner.send(t, 0, protocol.Report{Sessions: protocol.Sessions{stolen}, Removed: []string{theirs.ID}})
	s.runner.send(t, 0, protocol.Report{Sessions: protocol.Sessions{stolen}})
	planted := theirs
	planted.ID, planted.StartedAt, planted.Command = protocol.NewID(), math.MaxInt64, []string{"nul\x00 \xff"}
	s.report(t, planted)

	listed, err := victim.owner.Sessions(s.ctx, true)
	require.NoError(t, err)
	require.Len(t, listed, 1)
	require.Equal(t, []any{victim.machine, protocol.Running}, []any{listed[0].Machine, listed[0].State})
	listed, err = s.owner.Sessions(s.ctx, true)
	require.NoError(t, err)
	require.Len(t, listed, 1)
	require.Equal(t, []string{planted.ID, s.owner.name}, []string{listed[0].ID, listed[0].User})
}

func exited(session protocol.Session, code int) protocol.Session {
	session.State, session.Exit, session.Approval = protocol.Exited, &protocol.Exit{Code: code}, nil
	return session
}

func machinesListIsTheTruth(t *testing.T, s *scene) {
	states := func() map[string]protocol.SessionState {
		listed, err := s.owner.Sessions(s.ctx, true)
		require.NoError(t, err)
		byName := map[string]protocol.SessionState{}
		for _, session := range listed {
			byName[session.Name] = session.State
		}
		return byName
	}
	start := func(name string) protocol.Session {
		return s.start(t, s.owner, protocol.NewID(), protocol.Start{Name: name}, nil)
	}
	ends, vanishes, pruned := start("ends"), start("vanishes"), start("pruned")
	s.report(t, exited(pruned, 0))
	s.runner.send(t, 0, protocol.Report{Sessions: protocol.Sessions{pruned}}) // late, and undoes nothing

	s.disconnect(t)
	require.Equal(t, map[string]protocol.SessionState{"ends": "running", "vanishes": "running", "pruned": "exited"}, states())
	_, err := s.owner.Dial(s.ctx, s.machine)
	requireCode(t, err, protocol.CodeOffline)

	s.connect(t, exited(ends, 7))
	require.Equal(t, map[string]protocol.SessionState{"ends": "exited", "vanishes": "lost"}, states())
	shown, err := s.owner.Session(s.ctx, "ends")
	require.NoError(t, err)
	require.Equal(t, 7, *shown.ExitCode)

	wait := meanwhile(func() (*protocol.Session, error) {
		return s.owner.Query(s.ctx, s.machine, vanishes.ID, protocol.Query{Op: protocol.OpRemove}, nil)
	})
	channel := s.runner.expect(t, new(protocol.Open))
	s.runner.send(t, channel, protocol.Opened{})
	s.runner.send(t, channel, protocol.Close{})
	_, err = wait(t)
	require.NoError(t, err)
	require.Equal(t, map[string]protocol.SessionState{"ends": "exited"}, states())
}

func sessionIsFoundByReference(t *testing.T, s *scene) {
	prefix := protocol.NewID()
	find := func(ref string) string {
		found, err := s.owner.Session(s.ctx, ref)
		require.NoError(t, err)
		return strings.TrimPrefix(found.ID, prefix)
	}
	old := s.start(t, s.owner, prefix+"a1", protocol.Start{Name: "dev"}, nil)
	s.report(t, exited(s.start(t, s.owner, prefix+"a2", protocol.Start{Name: "dev"}, nil), 0))
	s.start(t, s.newActor(t, api.RoleOperator), prefix+"b1", protocol.Start{Name: "dev"}, nil)
	require.Equal(t, "a1", find("dev"), "the caller's own, and one that runs")
	require.Equal(t, "b1", find(prefix+"b"))
	s.report(t, exited(old, 0))
	require.Equal(t, "a2", find("dev"), "or else the latest")

	_, err := s.owner.Session(s.ctx, prefix+"a")
	requireCode(t, err, protocol.CodeConflict)
	for _, ref := range []string{"", ".", "..", "%", "_", "a/b"} {
		_, err := s.owner.Session(s.ctx, ref)
		require.ErrorContains(t, err, "there is no session", "%q", ref)
	}
	_, err = s.owner.Dial(s.ctx, s.machine+"x")
	require.Contains(t, protocol.AsError(err).Hint, "did you mean "+s.machine)
}

func badClientHurtsOnlyItself(t *testing.T, s *scene) {
	id := s.start(t, s.owner, protocol.NewID(), protocol.Start{}, nil).ID
	good := s.dial(t, s.owner)
	good.send(t, 1, attachOpen(id, ""))
	goodChannel := s.runner.expect(t, new(protocol.Open))

	twice := s.dial(t, s.owner)
	twice.send(t, 1, attachOpen(id, ""))
	twice.send(t, 1, attachOpen(id, ""))
	require.ErrorContains(t, twice.end(t), "channel 1 is already open")
	s.runner.expect(t, new(protocol.Open))
	var closing protocol.Close
	s.runner.expect(t, &closing)
	requireCode(t, closing.Error, protocol.CodeUnavailable) // to the holder, a break and no detach

	deaf, err := s.owner.login.Dial(s.ctx, api.LinkPath(s.machine))
	require.NoError(t, err)
	defer func() {
		deaf.Abort(nil)
		_, _ = deaf.Recv()
	}()
	require.NoError(t, deaf.Send(1, attachOpen(id, "")))
	flooded := s.runner.expect(t, new(protocol.Open))
	for flood := (protocol.Data{Stream: protocol.Stdout, Bytes: make([]byte, link.MaxData)}); len(s.runner.frames) == 0; {
		require.NoError(t, s.ctx.Err())
		require.NoError(t, s.runner.link.WaitRoom(s.ctx))
		require.NoError(t, s.runner.link.SendData(flooded, flood))
		flood.Offset += link.MaxData
		if flood.Offset > 60<<20 {
			break // a link's own last limit is 64 MiB
		}
	}
	require.Equal(t, flooded, s.runner.expect(t, new(protocol.Close)))

	s.runner.send(t, goodChannel, protocol.Notice{Text: "still here"})
	require.EqualValues(t, 1, good.expect(t, new(protocol.Notice)))
}

func terminalsAvoidBulk(t *testing.T, s *scene) {
	terminal := s.start(t, s.owner, protocol.NewID(), protocol.Start{}, func(s *protocol.Session) { s.Mode = protocol.ModePTY })
	pipes := s.start(t, s.owner, protocol.NewID(), protocol.Start{}, nil)
	// Through the node that clients use, as a load balancer might send it.
	second := dialPuppet(t, link.Relay{URL: s.owner.URL(), Secret: s.credential.Secret}, api.RunnerPath+"?lane=1", protocol.Hello{Lane: 1})
	c := s.dial(t, s.owner)
	var bulk uint32
	for arrived := false; !arrived; { // until the second lane is there, bulk takes the first
		bulk++
		c.send(t, bulk, attachOpen(pipes.ID, ""))
		select {
		case <-second.frames:
			arrived = true
		case <-s.runner.frames:
			c.send(t, bulk, protocol.Close{})
			s.runner.expect(t, new(protocol.Close))
		case <-s.ctx.Done():
			t.Fatal("bulk never takes the second lane")
		}
	}
	c.send(t, bulk+1, attachOpen(terminal.ID, ""))
	typing := s.runner.expect(t, new(protocol.Open))

	second.link.Abort(nil)
	require.Equal(t, bulk, c.expect(t, new(protocol.Close)))
	s.runner.send(t, typing, protocol.Notice{})
	require.Equal(t, bulk+1, c.expect(t, new(protocol.Notice)))
}

func newLinkReplacesStale(t *testing.T, s *scene) {
	session := s.start(t, s.owner, protocol.NewID(), protocol.Start{}, nil)
	stale, c := s.runner, s.dial(t, s.owner)
	c.send(t, 1, attachOpen(session.ID, ""))
	stale.expect(t, new(protocol.Open))

	s.credential.URL = s.owner.URL() // in a cluster, the other node
	s.connect(t, session)
	require.ErrorContains(t, stale.end(t), "a newer link")
	require.True(t, protocol.AsError(c.end(t)).Temporary())
	s.dial(t, s.owner).send(t, 1, attachOpen(session.ID, ""))
	s.runner.expect(t, new(protocol.Open))
}

func revokingCutsLinks(t *testing.T, s *scene) {
	id := s.start(t, s.owner, protocol.NewID(), protocol.Start{}, nil).ID
	guest := s.newActor(t, api.RoleViewer)
	share, err := s.owner.Share(s.ctx, api.ShareRequest{Session: id, User: guest.name})
	require.NoError(t, err)
	c := s.dial(t, guest)
	c.send(t, 1, attachOpen(id, ""))
	s.runner.expect(t, new(protocol.Open))
	require.NoError(t, s.owner.Revoke(s.ctx, share.ID))
	require.ErrorContains(t, c.end(t), "rights have changed")

	c = s.dial(t, guest)
	requireCode(t, c.refused(t, attachOpen(id, "")), protocol.CodeNotFound)
	require.NoError(t, s.admin.Revoke(s.ctx, guest.tokenID))
	requireCode(t, c.end(t), protocol.CodeUnauthorized)

	_, err = s.owner.login.Dial(s.ctx, "/v1/cluster/machines/"+s.machine+"/link")
	requireCode(t, err, protocol.CodeUnauthorized)

	require.NoError(t, s.owner.RemoveMachine(s.ctx, s.machine))
	require.Error(t, s.runner.end(t)) // another node may notice first that the machine is gone, and give that as the cause
	_, err = s.credential.Dial(s.ctx, api.RunnerPath)
	requireCode(t, err, protocol.CodeUnauthorized)
	requireCode(t, s.owner.Do(s.ctx, http.MethodGet, "/v1/sessions/"+id, nil, nil), protocol.CodeNotFound)
}

func eventsFollowRights(t *testing.T, s *scene) {
	colleague := s.newActor(t, api.RoleOperator)
	next, stop := iter.Pull2(colleague.Events(s.ctx))
	defer stop()
	e, err, _ := next()
	require.NoError(t, err)
	require.Equal(t, api.EventSync, e.Type)

	// A sync stands in for any event, so the change is made anew until it comes as itself.
	var own protocol.Session
	await := func(kind string, change func()) {
		for e = (api.Event{Type: api.EventSync}); e.Type != kind || e.ID != own.ID; {
			if e.Type == api.EventSync {
				change()
			}
			e, err, _ = next()
			require.NoError(t, err)
			require.NotEqual(t, api.EventMachine, e.Type)
			require.True(t, e.Session == nil || e.Session.User == colleague.name)
		}
	}
	start := func() {
		s.start(t, s.owner, protocol.NewID(), protocol.Start{}, nil)
		s.runner.send(t, 0, protocol.Machine{OS: "darwin"})
		own = s.start(t, colleague, protocol.NewID(), protocol.Start{}, nil)
	}
	await(api.EventSession, start)
	require.Equal(t, protocol.Running, e.Session.State)
	await(api.EventSessionRemoved, func() {
		start()
		s.runner.send(t, 0, protocol.Report{Removed: []string{s.indexed(t, own.ID)}})
	})

	require.NoError(t, s.admin.Revoke(s.ctx, colleague.tokenID))
	for err == nil {
		_, err, _ = next()
	}
	require.NoError(t, s.ctx.Err(), "the stream outlived its token")
}

func (s *scene) indexed(t *testing.T, id string) string {
	testkit.Eventually(t, "the session to be indexed", func() bool {
		_, err := s.owner.Session(s.ctx, id)
		return err == nil
	})
	return id
}

func linkRefusalsAreLimited(t *testing.T, s *scene) {
	c := s.dial(t, s.owner)
	for refusals := 0; ; refusals++ {
		err := c.refused(t, queryOpen("session1", protocol.OpDecide))
		if !protocol.HasCode(err, protocol.CodeForbidden) {
			requireCode(t, err, protocol.CodeRateLimited)
			require.GreaterOrEqual(t, refusals, 200)
			return
		}
		require.Less(t, refusals, 2000, "each is a row in the audit log")
	}
}

func longListingIsWhole(t *testing.T, s *scene) {
	var reported protocol.Sessions
	var want, got []string
	for i := range 70 { // more than the relay reads at once
		session := protocol.Session{ID: protocol.NewID(), State: protocol.Running, StartedAt: int64(1 + i)}
		reported, want = append(reported, session), append(want, session.ID)
	}
	s.runner.send(t, 0, protocol.Report{Sessions: reported[:35]})
	s.runner.send(t, 0, protocol.Report{Sessions: reported[35:69]})
	s.report(t, reported[69])
	listed, err := s.owner.Sessions(s.ctx, false)
	require.NoError(t, err)
	for _, session := range listed {
		got = append(got, session.ID)
	}
	require.Equal(t, want, got)
}
