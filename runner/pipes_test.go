package runner_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/e2e/testkit"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/client"
	"github.com/farhand/farhand/protocol/link"
	"github.com/farhand/farhand/runner/internal/session"
)

const smallLog = "[limits]\nlog = \"64KiB\"\n"

func numbers(n int) string {
	var b strings.Builder
	for i := 1; i <= n; i++ {
		fmt.Fprintln(&b, i)
	}
	return b.String()
}

func TestStreamsStayApartAndOutlastTheHolder(t *testing.T) {
	r := newRig(t, "")
	start := shell(`cat; printf %s "$0" >&2; exit 42`)
	start.Command = append(start.Command, "not\xffUTF-8")
	var stdout, stderr bytes.Buffer
	v := r.attach(alice, client.Options{Start: &start, Write: true, Stdout: &stdout, Stderr: &stderr})
	v.say("in\x00put")
	v.CloseInput()
	require.Equal(t, protocol.Exit{Code: 42}, v.exit())
	require.Equal(t, []string{"in\x00put", "not\xffUTF-8"}, []string{stdout.String(), stderr.String()})
	id := v.Session().ID
	require.Equal(t, protocol.Exited, r.reported(id).State, "the relay hears of the end before the client")

	testkit.Eventually(t, "the holder exits", func() bool { return !session.Folder(r.folder(id)).Held() })
	stderr.Reset()
	later := r.attach(alice, client.Options{Session: id, Stderr: &stderr})
	require.Equal(t, 42, later.exit().Code)
	require.Equal(t, []string{"in\x00put", "not\xffUTF-8"}, []string{later.output(), stderr.String()})
	require.Regexp(t, `"started".*"alice".*\n.*"ended".*"status":42`, r.journal())
}

func TestForegroundLosesNothingThroughBreaksHoweverSmallTheLog(t *testing.T) {
	r := newRig(t, smallLog)
	want := make([]byte, 3<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(want)
	var got bytes.Buffer
	cuts := 0
	v := r.attach(alice, client.Options{
		Start: &protocol.Start{Command: []string{"cat"}}, Write: true, Attach: protocol.Attach{Foreground: true},
		Stdout: writerFunc(func(p []byte) (int, error) {
			if got.Len() > cuts<<19 {
				cuts++
				r.cutClients()
			}
			return got.Write(p)
		}),
	})
	require.NoError(t, v.Feed(bytes.NewReader(want)))
	require.Zero(t, v.exit())
	require.True(t, bytes.Equal(want, got.Bytes()), "%d of %d bytes came back", got.Len(), len(want))
	require.Greater(t, len(framesOf[*protocol.Opened](v)), 1)
}

func TestOutputIsKeptForAClientThatIsCutOffAfterTheExit(t *testing.T) {
	r := newRig(t, "[limits]\nlog = \"1KiB\"\n")
	start, id := shell("head -c 90000 /dev/zero"), protocol.NewID()
	mux, _, _ := r.rawChannel(protocol.Open{Session: id, Start: &start, Attach: writerAttach(1)})
	r.awaitState(id, protocol.Exited)
	mux.Abort()
	testkit.Eventually(t, "the holder exits", func() bool { return !session.Folder(r.folder(id)).Held() })
	v := r.attach(alice, client.Options{Session: id})
	v.exit()
	require.Equal(t, 90000, len(v.output()))
}

func TestLogShrinksToItsLimitOnceTheClientHasItAll(t *testing.T) {
	r := newRig(t, smallLog)
	v := r.run(shell("head -c 2000000 /dev/zero"))
	v.exit()
	require.Equal(t, 2000000, len(v.output()))
	testkit.Eventually(t, "the log shrinks", func() bool { return session.Folder(r.folder(v.Session().ID)).Usage() <= 80<<10 })
}

func TestDetachedOutputIsCappedAndTheReaderIsToldWhatItMissed(t *testing.T) {
	r := newRig(t, smallLog)
	id := r.detached(shell("seq 50000"))
	r.awaitState(id, protocol.Exited)
	v := r.attach(alice, client.Options{Session: id})
	v.exit()
	gaps := framesOf[*protocol.Gap](v)
	require.Len(t, gaps, 1)
	require.NotEmpty(t, v.output())
	require.True(t, numbers(50000)[gaps[0].Missed:] == v.output())
}

// rawChannel is a client that does only what the test says.
func (r *rig) rawChannel(open protocol.Open) (*link.Mux, *link.Channel, *protocol.Opened) {
	l, err := r.dial(alice)
	require.NoError(r, err)
	mux := link.NewMux(l)
	r.Cleanup(mux.Abort)
	open.Kind, open.Window = protocol.KindAttach, protocol.MaxWindow
	channel, opened, err := mux.Open(r.ctx, open)
	require.NoError(r, err)
	return mux, channel, opened
}

func writerAttach(attempt uint64) *protocol.Attach {
	return &protocol.Attach{From: protocol.FromOffset, Writer: "writer01", Attempt: attempt, Foreground: true}
}

func (r *rig) closeCause(channel *link.Channel) error {
	for {
		if _, err := channel.Recv(r.ctx); err != nil {
			return err
		}
	}
}

func TestCommandGoesOnWithoutAClientThatStaysAway(t *testing.T) {
	r := newRig(t, "[limits]\nreconnect = \"1s\"\n")
	start := shell("seq 500000; touch done")
	mux, _, _ := r.rawChannel(protocol.Open{Session: protocol.NewID(), Start: &start, Attach: writerAttach(1)})
	mux.Abort()
	r.awaitFile("done")
}

func TestAnotherDeviceGoesOnWhereTheLastStopped(t *testing.T) {
	r := newRig(t, "")
	start, id := shell("echo first; read go; echo second"), protocol.NewID()
	mux, channel, _ := r.rawChannel(protocol.Open{Session: id, Start: &start, Attach: writerAttach(1)})
	f, err := channel.Recv(r.ctx)
	require.NoError(t, err)
	data, err := f.Data()
	require.NoError(t, err)
	channel.Consumed(data, uint64(len(data.Bytes)))
	require.NoError(t, channel.Write(r.ctx, protocol.Data{Bytes: []byte("g"), Ack: true}))
	require.NoError(t, channel.WaitAcked(r.ctx, 1)) // so the holder has had the Ack before it
	mux.Abort()

	v := r.attach(alice, client.Options{Session: id, Write: true, Attach: protocol.Attach{From: protocol.FromNow, Foreground: true}})
	v.say("o\n")
	v.exit()
	require.Equal(t, "second\n", v.output())
}

func TestRepeatedOpensInputAndSignalsActOnce(t *testing.T) {
	r := newRig(t, "")
	start := shell(`echo ran >> runs; trap '' USR2; touch ready
		until [ -e go ]; do sleep 0.05; done 2>/dev/null; cat`)
	open := protocol.Open{Session: protocol.NewID(), Start: &start, Attach: writerAttach(1)}
	_, old, _ := r.rawChannel(open)
	r.awaitFile("ready")
	require.NoError(t, old.Send(protocol.Signal{Number: 1, Name: "USR2"}))
	require.NoError(t, old.Write(r.ctx, protocol.Data{Bytes: []byte("abc"), Ack: true}))
	require.NoError(t, old.WaitAcked(r.ctx, 3))

	open.Attach = writerAttach(3)
	_, current, opened := r.rawChannel(open)
	require.Equal(t, []uint64{3, 1}, []uint64{opened.Input, opened.Signals})
	require.True(t, protocol.HasCode(r.closeCause(old), protocol.CodeConflict), "the old attachment is fenced")

	overtaken, err := r.as(alice).Dial(r.ctx, "m")
	require.NoError(t, err)
	defer overtaken.Abort()
	_, _, err = overtaken.Open(r.ctx, protocol.Open{Kind: protocol.KindAttach, Session: open.Session, Attach: writerAttach(2)})
	require.True(t, protocol.HasCode(err, protocol.CodeConflict), "%v", err)

	require.NoError(t, current.Send(protocol.Signal{Number: 1, Name: "KILL"}))
	require.NoError(t, current.Write(r.ctx, protocol.Data{Offset: 1, Bytes: []byte("bcde"), Ack: true}))
	require.NoError(t, current.WaitAcked(r.ctx, 5))
	require.NoError(t, current.Send(protocol.End{Stream: protocol.Stdin, Offset: 5}))
	r.touch("go")
	v := r.attach(alice, client.Options{Session: open.Session})
	require.Zero(t, v.exit())
	require.Equal(t, "abcde", v.output())
	runs, err := os.ReadFile(filepath.Join(r.project, "runs"))
	require.NoError(t, err)
	require.Equal(t, "ran\n", string(runs))
}

func TestSimultaneousOpensStartOnce(t *testing.T) {
	r := newRig(t, "")
	id := protocol.NewID()
	var opens sync.WaitGroup
	for range 8 {
		opens.Go(func() {
			if _, err := r.as(alice).Start(r.ctx, "m", id, shell("true")); err != nil {
				t.Error(err)
			}
		})
	}
	opens.Wait()
	require.Equal(t, 1, strings.Count(r.journal(), `"started"`))
}

func TestBadFramesCostOnlyTheirOwnChannel(t *testing.T) {
	r := newRig(t, "")
	bystander := r.run(protocol.Start{Command: []string{"cat"}})
	for _, bad := range []protocol.Message{
		protocol.Data{Offset: 7, Bytes: []byte("a hole before this")},
		protocol.Ack{Bytes: 1 << 30},
		protocol.End{Stream: protocol.Stdin, Offset: 99},
	} {
		_, channel, _ := r.rawChannel(protocol.Open{
			Session: bystander.Session().ID, Attach: &protocol.Attach{From: protocol.FromNowhere, Writer: protocol.NewID()},
		})
		require.NoError(t, channel.Send(bad))
		require.True(t, protocol.HasCode(r.closeCause(channel), protocol.CodeInvalid), "%T", bad)
	}
	bystander.say("still here")
	bystander.await("still here")
}

func TestWaysToEnd(t *testing.T) {
	r := newRig(t, "")
	sleeper := protocol.Start{Command: []string{"sleep", "999"}}

	signalled := r.run(sleeper)
	signalled.Signal("INT")
	require.Equal(t, protocol.Exit{Code: 130, Signal: "INT"}, signalled.exit())

	timed := sleeper
	timed.Timeout = 1
	require.True(t, r.run(timed).exit().TimedOut)

	tied := sleeper
	tied.KillOnDisconnect = true
	leaver := r.run(tied)
	leaver.Detach()
	r.awaitState(leaver.Session().ID, protocol.Exited)
	vanished := protocol.NewID()
	mux, _, _ := r.rawChannel(protocol.Open{Session: vanished, Start: &tied, Attach: writerAttach(1)})
	mux.Abort()

	unread := r.attach(alice, client.Options{
		Start: &protocol.Start{Command: []string{"seq", "999999999999"}}, Write: true, Attach: protocol.Attach{Foreground: true},
		Stdout: writerFunc(func([]byte) (int, error) { return 0, syscall.EPIPE }),
	})
	require.Equal(t, "PIPE", unread.exit().Signal)

	stubborn := r.run(shell("trap '' TERM; echo ready; sleep 999"))
	stubborn.await("ready")
	_, err := r.query(alice, stubborn.Session().ID, protocol.Query{Op: protocol.OpKill})
	require.NoError(t, err)
	require.Equal(t, "KILL", r.reported(stubborn.Session().ID).Exit.Signal)
	r.awaitState(vanished, protocol.Exited)
}

func TestFailedStartEndsTheSessionWithItsCause(t *testing.T) {
	r := newRig(t, "")
	require.NoError(t, os.WriteFile(filepath.Join(r.project, "broken"), []byte("\x7fELF"), 0o700))
	v := r.run(protocol.Start{Command: []string{"./broken"}})
	exit := v.exit()
	require.Equal(t, protocol.StatusRefused, exit.Status())
	require.Equal(t, &exit, r.reported(v.Session().ID).Exit)

	_, err := r.as(alice).Start(r.ctx, "m", protocol.NewID(), protocol.Start{Command: []string{"./broken"}})
	require.True(t, protocol.HasCode(err, protocol.CodeNotExecutable), "%v", err)
}
