package runner_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/e2e/testkit"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/client"
	"github.com/farhand/farhand/runner/internal/session"
	"github.com/farhand/farhand/runner/screen"
)

func display(id string, write bool, cols, rows int) client.Options {
	return client.Options{Session: id, Write: write, Attach: protocol.Attach{
		From: protocol.FromNow, Display: true, Foreground: write, Size: &protocol.Size{Cols: cols, Rows: rows},
	}}
}

func (v *viewer) shown(cols, rows int) string {
	s := screen.New(cols, rows)
	s.Feed([]byte(v.output()))
	return s.Text(false)
}

func TestWhoeverTypedLastSetsTheSize(t *testing.T) {
	r := newRig(t, "")
	id := r.detached(onTerminal(shell(`while read word; do echo "$word=$(stty size)"; done`)))
	desk := r.attach(alice, display(id, true, 132, 50))
	phone := r.attach(alice, display(id, true, 50, 30))
	watcher := r.attach(alice, display(id, false, 40, 10))
	phone.say("a\n")
	watcher.await("a=30 50")
	desk.say("b\n")
	watcher.await("b=50 132")

	phone.Resize(protocol.Size{Cols: 30, Rows: 50})
	script := r.attach(alice, client.Options{Session: id, Write: true, Attach: protocol.Attach{From: protocol.FromNowhere}})
	script.say("c\n")
	watcher.await("c=50 132")
	phone.say("d\n")
	watcher.await("d=50 30")
	require.Equal(t, []*protocol.Resize{{Cols: 132, Rows: 50}, {Cols: 30, Rows: 50}}, framesOf[*protocol.Resize](watcher))

	script.CloseInput()
	require.Zero(t, desk.exit())
}

func TestFrozenViewerSlowsNobodyAndIsRedrawn(t *testing.T) {
	r := newRig(t, "")
	writer := r.run(onTerminal(shell("read go; seq 60000; echo END; read go")))
	thaw := make(chan struct{})
	seen := &viewer{t: t}
	options := display(writer.Session().ID, false, 80, 24)
	options.Stdout = writerFunc(func(p []byte) (int, error) {
		select {
		case <-thaw:
		case <-r.ctx.Done():
		}
		return seen.writer()(p)
	})
	r.attach(alice, options)
	writer.say("\n")
	writer.await("END\r\n")
	require.True(t, "\r\n"+strings.ReplaceAll(numbers(60000), "\n", "\r\n")+"END\r\n" == writer.output())

	close(thaw)
	testkit.Eventually(t, "the viewer's screen is right", func() bool { return seen.shown(80, 24) == writer.shown(80, 24) })
	require.Less(t, len(seen.output()), len(writer.output())/2)
	writer.say("\n")
}

func TestQueryIsAnsweredWithNobodyAttached(t *testing.T) {
	r := newRig(t, "")
	id := r.detached(onTerminal(shell(`stty raw -echo; printf 'ab\033[6n'; head -c 6 | tr -d '\033'`)))
	r.awaitState(id, protocol.Exited)
	v := r.attach(alice, client.Options{Session: id})
	v.exit()
	require.Contains(t, v.output(), "[1;3R")
	require.NotContains(t, v.output(), "[6n", "a later terminal would answer it again")
}

func TestCommandMayCloseItsTerminalAndOpenItAgain(t *testing.T) {
	r := newRig(t, "")
	v := r.run(onTerminal(shell("exec <&- >&- 2>&-; sleep 0.2; echo back >/dev/tty; read go </dev/tty")))
	v.await("back")
	v.say("\n")
	require.Zero(t, v.exit())
}

func TestScreenAndRecordingOutlastTheHolder(t *testing.T) {
	r := newRig(t, "")
	v := r.run(onTerminal(shell(`stty -echo; printf 'gone\033[2J\033[Hcaf\303'; read go; printf '\251 '; stty size`)))
	id := v.Session().ID
	v.await("caf")
	v.Resize(protocol.Size{Cols: 100, Rows: 30})
	v.say("\n")
	v.exit()
	testkit.Eventually(t, "the holder exits", func() bool { return !session.Folder(r.folder(id)).Held() })

	shown, err := r.query(alice, id, protocol.Query{Op: protocol.OpScreen})
	require.NoError(t, err)
	require.Equal(t, "café 30 100\n", shown)
	late := r.attach(alice, display(id, true, 100, 30))
	late.exit()
	require.Equal(t, shown, late.shown(100, 30))

	cast, err := r.query(alice, id, protocol.Query{Op: protocol.OpExport})
	require.NoError(t, err)
	lines := strings.Split(strings.TrimSpace(cast), "\n")
	require.Contains(t, lines[0], `{"version":2,"width":80,"height":24,`)
	events := map[any]string{}
	for _, line := range lines[1:] {
		var event [3]any
		require.NoError(t, json.Unmarshal([]byte(line), &event))
		require.IsType(t, 0.0, event[0])
		events[event[1]] += event[2].(string)
	}
	require.Equal(t, map[any]string{"o": v.output(), "r": "100x30"}, events)
}
