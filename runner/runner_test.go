package runner_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/e2e/testkit"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/client"
	"github.com/farhand/farhand/runner"
	"github.com/farhand/farhand/runner/internal/session"
)

func requireCode(t *testing.T, code protocol.Code, err error) {
	t.Helper()
	require.True(t, protocol.HasCode(err, code), "want %s, got: %v", code, err)
}

func parentOf(t *testing.T, pid int) int {
	out, err := exec.Command(testkit.Need(t, "ps"), "-o", "ppid=", "-p", strconv.Itoa(pid)).Output()
	require.NoError(t, err)
	parent, err := strconv.Atoi(strings.TrimSpace(string(out)))
	require.NoError(t, err)
	return parent
}

func TestSessionsOutliveTheRunner(t *testing.T) {
	r := newRig(t, "")
	v := r.run(protocol.Start{Command: []string{"cat"}})
	v.say("before ")
	v.await("before ")
	quiet := r.detached(shell("until [ -e go ]; do sleep 0.05; done; echo alone; exit 3"))

	r.stopRunner()
	v.say("during ")
	r.touch("go")
	testkit.Eventually(t, "the holder exits", func() bool { return !session.Folder(r.folder(quiet)).Held() })
	status, err := runner.Status(r.ctx, r.dirs)
	require.NoError(t, err)
	require.Zero(t, status.PID)
	require.Len(t, status.Sessions, 2)

	r.startRunner()
	require.Equal(t, protocol.Running, r.reported(v.Session().ID).State)
	require.Equal(t, 3, r.reported(quiet).Exit.Code)
	v.say("after")
	v.CloseInput()
	require.Zero(t, v.exit())
	require.Equal(t, "before during after", v.output())
}

func TestStopAllNeedsNoRunner(t *testing.T) {
	r := newRig(t, "")
	id := r.detached(protocol.Start{Command: []string{"sleep", "999"}})
	r.stopRunner()
	require.ErrorIs(t, runner.Stop(r.ctx, r.dirs, false), runner.ErrNotRunning)
	require.NoError(t, runner.Stop(r.ctx, r.dirs, true))
	r.startRunner()
	require.Equal(t, protocol.Exited, r.reported(id).State)
}

func TestKilledHolderLeavesALostSessionWithItsLog(t *testing.T) {
	r := newRig(t, "")
	v := r.run(shell("read word; echo $PPID; sleep 999"))
	require.NoError(t, v.Send(r.ctx, []byte("input\n")))
	v.await("\n")
	id := v.Session().ID
	_, err := r.query(alice, id, protocol.Query{Op: protocol.OpExport}) // the output is logged by now
	require.NoError(t, err)
	shim, err := strconv.Atoi(strings.TrimSpace(v.output()))
	require.NoError(t, err)
	holder := parentOf(t, shim)
	require.Equal(t, os.Getpid(), parentOf(t, holder))
	require.NoError(t, syscall.Kill(holder, syscall.SIGKILL))

	requireCode(t, protocol.CodeLost, v.exit().Error)
	require.Equal(t, protocol.Lost, r.reported(id).State)
	later := r.attach(alice, client.Options{Session: id})
	later.exit()
	require.Equal(t, v.output(), later.output())
	require.Contains(t, r.journal(), `"lost"`)
}

func TestWhoMayReachASession(t *testing.T) {
	r := newRig(t, "")
	info, err := r.as(bob).Start(r.ctx, "m", protocol.NewID(), onTerminal(protocol.Start{Command: []string{"cat"}}))
	require.NoError(t, err)
	look := func(caller protocol.Caller) error {
		_, err := r.query(caller, info.ID, protocol.Query{Op: protocol.OpScreen})
		return err
	}
	stranger, guest := protocol.Caller{User: "carol", Write: true}, protocol.Caller{User: "carol", Shared: true}
	require.NoError(t, look(bob))
	require.NoError(t, look(alice))
	require.NoError(t, look(guest))
	requireCode(t, protocol.CodeNotFound, look(stranger))

	_, err = r.as(stranger).Start(r.ctx, "m", protocol.NewID(), shell("touch ran"))
	requireCode(t, protocol.CodeForbidden, err)
	require.Regexp(t, `"refused".*"carol".*touch ran`, r.journal())
	_, err = r.as(alice).Start(r.ctx, "m", info.ID, shell("touch ran"))
	requireCode(t, protocol.CodeConflict, err)
	for _, op := range []protocol.Op{protocol.OpKill, protocol.OpSignal, protocol.OpRemove} {
		_, err = r.query(guest, info.ID, protocol.Query{Op: op, Signal: "KILL"})
		requireCode(t, protocol.CodeForbidden, err)
	}
	require.False(t, r.attach(guest, client.Options{Session: info.ID, Write: true}).Writable())
	require.Regexp(t, `"opened".*"carol".*"view"`, r.journal())

	other := r.enroll()
	require.NoError(t, runner.Reload(r.ctx, r.dirs))
	other.awaitRunner(t)
	require.Zero(t, other.reported(info.ID), "another relay is not told of it")
	_, err = other.as(alice).Query(r.ctx, "m", info.ID, protocol.Query{Op: protocol.OpScreen}, nil)
	requireCode(t, protocol.CodeNotFound, err)

	r.write("policy.d/users.toml", "users = [")
	require.NoError(t, look(bob), "a broken policy lets running sessions go on")
	_, err = r.as(bob).Start(r.ctx, "m", protocol.NewID(), shell("touch ran"))
	require.ErrorContains(t, err, "users.toml")

	r.write("policy.d/users.toml", `users = ["me"]`)
	requireCode(t, protocol.CodeForbidden, look(bob))
	requireCode(t, protocol.CodeForbidden, look(guest))
	require.NoError(t, look(alice))
	require.False(t, r.exists("ran"))
}

func TestGrantWaitsForItsApprover(t *testing.T) {
	const grant = "[grants.deploy]\nwhen = \"approve\"\napprovers = [\"carol\"]\nnetwork = true\n"
	r := newRig(t, grant)
	carol := protocol.Caller{User: "carol", Write: true}
	start := shell("touch ran; cat")
	start.Grants = []string{"deploy"}
	decide := func(caller protocol.Caller, v *viewer, approve bool) error {
		_, err := r.query(caller, v.Session().ID, protocol.Query{Op: protocol.OpDecide, Approve: approve, Reason: "not today"})
		return err
	}

	denied := r.run(start)
	require.Equal(t, []string{"carol"}, r.reported(denied.Session().ID).Approval.Approvers)
	requireCode(t, protocol.CodeForbidden, decide(alice, denied, true))
	requireCode(t, protocol.CodeForbidden, decide(alice, denied, false))
	require.NoError(t, decide(carol, denied, false))
	require.ErrorContains(t, denied.exit().Error, "carol denied the grant deploy: not today")
	requireCode(t, protocol.CodeConflict, decide(carol, denied, true))

	interrupted := r.run(onTerminal(start))
	interrupted.say("\x03")
	require.Equal(t, 130, interrupted.exit().Code)

	approved := r.run(start)
	approved.say("typed ahead")
	approved.CloseInput()
	r.write("policy.d/extra.toml", "")
	require.ErrorContains(t, decide(carol, approved, true), "no grant")
	r.write("policy.d/extra.toml", grant)
	require.False(t, r.exists("ran"))
	require.NoError(t, decide(carol, approved, true))
	require.Zero(t, approved.exit())
	require.Equal(t, "typed ahead", approved.output())
	require.Len(t, framesOf[*protocol.State](approved), 1)
	require.Regexp(t, `"approved","user":"carol"`, r.journal())
}

func TestApprovedRunGetsWhatThePolicyGivesAtTheApproval(t *testing.T) {
	const grant = "[grants.deploy]\nwhen = \"approve\"\n"
	r := newRig(t, grant+"set = { KEY = \"withdrawn\" }\n")
	start := onTerminal(shell(`echo "[$KEY] $TERM $FARHAND_SANDBOX"`))
	start.Grants, start.Terminal.Term = []string{"deploy"}, "vt220"
	v := r.run(start)
	r.write("policy.d/extra.toml", grant+"[grants.later]\nwhen = \"request\"\n")
	_, err := r.query(alice, v.Session().ID, protocol.Query{Op: protocol.OpDecide, Approve: true})
	require.NoError(t, err)
	require.Zero(t, v.exit())
	require.Regexp(t, `\[\] vt220 .*"later"`, v.output())
}

func TestLimitOnSessionsAndNames(t *testing.T) {
	r := newRig(t, "[limits]\nsessions = 2\n")
	start := protocol.Start{Command: []string{"cat"}, Name: "dev"}
	first := r.detached(start)
	_, err := r.as(alice).Start(r.ctx, "m", protocol.NewID(), start)
	requireCode(t, protocol.CodeConflict, err)
	r.detached(protocol.Start{Command: start.Command})
	_, err = r.as(alice).Start(r.ctx, "m", protocol.NewID(), shell("true"))
	requireCode(t, protocol.CodeLimit, err)

	_, err = r.query(alice, first, protocol.Query{Op: protocol.OpRemove})
	requireCode(t, protocol.CodeConflict, err)
	for _, op := range []protocol.Op{protocol.OpKill, protocol.OpRemove} {
		_, err = r.query(alice, first, protocol.Query{Op: op})
		require.NoError(t, err)
	}
	require.NoDirExists(t, r.folder(first))
	require.Zero(t, r.reported(first))
	r.detached(start)
}

func TestLimitsOnDiskAndAge(t *testing.T) {
	r := newRig(t, "[limits]\ndisk = \"1MiB\"\n")
	usage := func(ids ...string) (total int64) {
		for _, id := range ids {
			total += session.Folder(r.folder(id)).Usage()
		}
		return total
	}
	gone := func(id string) func() bool {
		return func() bool {
			_, err := os.Stat(r.folder(id))
			return os.IsNotExist(err) && r.reported(id).ID == ""
		}
	}
	small, large := r.run(shell("true")), r.run(shell("seq 120000"))
	small.exit()
	large.exit()

	const chatty = "head -c 900000 /dev/zero; echo >> done; exec cat"
	live := []string{r.detached(shell(chatty)), r.detached(shell(chatty))}
	testkit.Eventually(t, "the ended session makes room", gone(large.Session().ID))
	testkit.Eventually(t, "the live logs share the limit", func() bool {
		done, _ := os.ReadFile(filepath.Join(r.project, "done"))
		return len(done) == 2 && usage(live...) < 5<<18
	})
	require.DirExists(t, r.folder(small.Session().ID), "removing it would have freed nothing")

	r.write("policy.d/extra.toml", "[limits]\nkeep = \"1s\"\n")
	testkit.Eventually(t, "the old session expires", gone(small.Session().ID))
	require.DirExists(t, r.folder(live[0]))
}

func TestOnlyRevocationEndsTheRetries(t *testing.T) {
	r := newRig(t, "")
	refuse := func(code protocol.Code) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.refusal = protocol.Errorf(code, "refused as %s", code)
		if r.main != nil {
			r.main.Abort(nil)
		}
	}
	refuse(protocol.CodeInternal)
	testkit.Eventually(t, "status gives the cause", func() bool {
		status, err := runner.Status(r.ctx, r.dirs)
		require.NoError(t, err)
		return slices.ContainsFunc(status.Links, func(l runner.Link) bool { return l.Problem == "refused as internal" })
	})
	refuse(protocol.CodeUnauthorized)
	requireCode(t, protocol.CodeUnauthorized, testkit.Receive(t, r.stopped))
}
