package e2e

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/farhand/farhand/e2e/internal/harness"
)

func TestOnlyATerminalsClientAndHolderTakeShortTurns(t *testing.T) {
	t.Parallel()
	slice := func(pid string) uint64 {
		id, _ := strconv.Atoi(pid)
		attr, err := unix.SchedGetAttr(id, 0)
		require.NoError(t, err)
		return attr.Runtime
	}
	own, err := unix.SchedGetAttr(0, 0)
	require.NoError(t, err)
	usual := own.Runtime
	if usual == 0 || own.Policy != unix.SCHED_NORMAL {
		t.Skip("the hint takes Linux 6.12 or later, and the default scheduling policy")
	}
	w := harness.New(t)

	// The command's parent is the shim, whose parent is the holder.
	const script = `echo "pids $$ $(cut -d' ' -f4 /proc/$PPID/stat)."; exec cat`
	for mode, short := range map[string]bool{"-t": true, "-T": false} {
		client := w.Terminal(t, "run", mode, "--kill-on-disconnect", w.Machine.Name, "sh", "-c", script)
		pids := client.Expect(t, `pids (\d+) (\d+)\.`)
		require.Equal(t, usual, slice(pids[1]), "the command, with %s", mode)
		require.Equal(t, short, slice(pids[2]) < usual, "the holder, with %s", mode)
		require.Equal(t, short, slice(strconv.Itoa(client.Pid())) < usual, "the client, with %s", mode)
	}
}
