package sandbox

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/e2e/testkit"
	"github.com/farhand/farhand/protocol"
)

var probes = map[Backend]func() error{
	Bubblewrap: sync.OnceValue(func() error { return Probe(Bubblewrap) }),
	Landlock:   sync.OnceValue(func() error { return Probe(Landlock) }),
	Off:        func() error { return nil },
}

// boxed makes a fixture for a backend that works here.
func boxed(t *testing.T, backend Backend) *fixture {
	if backend == Landlock && landlockABI() < abiTruncate {
		t.Skip("this kernel has no Landlock")
	}
	if err := probes[backend](); err != nil {
		testkit.Missing(t, err.Error())
	}
	return newFixture(t, backend)
}

func each(t *testing.T, test func(*fixture), backends ...Backend) {
	t.Parallel()
	for _, backend := range backends {
		t.Run(string(backend), func(t *testing.T) { test(boxed(t, backend)) })
	}
}

// The guards must hold for root and for an ordinary user, so they run once more
// as whichever this is not.
func TestAllGuardsAsTheOtherUser(t *testing.T) {
	t.Parallel()
	f := boxed(t, Bubblewrap)
	require.NoError(t, os.Chmod(f.top, 0o755))
	self, err := os.ReadFile(selfPath())
	require.NoError(t, err)
	program := filepath.Join(f.top, "sandbox.test")
	// A fork meanwhile would hold the file open for writing, and make it unexecutable.
	syscall.ForkLock.RLock()
	err = os.WriteFile(program, self, 0o755)
	syscall.ForkLock.RUnlock()
	require.NoError(t, err)

	cmd := exec.CommandContext(t.Context(), program, "-test.run=^TestGuard", "-test.v", "-test.timeout=9m")
	cmd.Dir, cmd.Env = f.top, []string{"PATH=/usr/bin:/bin", "CI=" + os.Getenv("CI"), "FARHAND_BWRAP=" + os.Getenv("FARHAND_BWRAP")}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	if os.Geteuid() != 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
		}
	}
	out, err := cmd.CombinedOutput()
	if cmd.Process == nil {
		testkit.Missing(t, "a way to run as another user: "+err.Error())
	}
	require.NoError(t, err, "%s", out)
	require.Contains(t, string(out), "--- PASS: TestGuardMasks")
}

func TestGuardUnenforceablePolicyNeverStarts(t *testing.T) {
	each(t, func(f *fixture) {
		f.write("secrets/key", "canary")
		f.Deny, f.Hosts = []string{f.Project + "/secrets"}, []string{"example.invalid:443"}
		for _, gap := range []Gap{gapMasks, gapGit, gapDeny, gapHosts, gapProcesses, gapMetadata} {
			strict := f.with(func(s *Spec) {
				s.Unenforced = slices.DeleteFunc(Gaps(), func(g Gap) bool { return g == gap })
			})
			_, _, err := strict.start(shell("touch ran"))
			require.ErrorContains(f, err, gap.Meaning())
			require.Contains(f, protocol.AsError(err).Hint, `"`+string(gap)+`" to unenforced`)
		}
		_, _, err := f.with(func(s *Spec) { s.Own = s.Deny }).start(shell("touch ran"))
		require.ErrorContains(f, err, "cannot hide Farhand's own folder")
		_, _, err = f.with(func(s *Spec) { s.Backend, s.ReadOnly = Off, true }).start(shell("touch ran"))
		require.ErrorContains(f, err, "needs a sandbox")
		require.NoFileExists(f, f.Project+"/ran")

		f.sh("touch ran")
		require.FileExists(f, f.Project+"/ran")
	}, Landlock)
}

func TestBrokenBubblewrapRefusesWithCauseAndFix(t *testing.T) {
	f := newFixture(t, Bubblewrap)
	t.Setenv("FARHAND_BWRAP", f.top+"/bwrap")
	_, _, err := f.start(shell("touch ran"))
	require.ErrorContains(t, err, "not installed")
	require.Contains(t, protocol.AsError(err).Hint, "apt install bubblewrap")

	require.NoError(t, os.WriteFile(f.top+"/bwrap", []byte("#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2; exit 1"), 0o755))
	_, _, err = f.start(shell("touch ran"))
	require.ErrorContains(t, err, "No permissions to create new namespace")
	require.Contains(t, protocol.AsError(err).Hint, "user namespaces")
	require.NoFileExists(t, f.Project+"/ran")

	best, failures := Best()
	require.NotEqual(t, Bubblewrap, best)
	require.ErrorContains(t, failures[0], "No permissions")
}

func TestReadOnlyBoxCopiesWhereOverlaysFail(t *testing.T) {
	f := boxed(t, Bubblewrap)
	bwrap, err := findBubblewrap()
	require.NoError(t, err)
	old := "#!/bin/sh\nif grep -qa tmp-overlay /proc/self/fd/$2; then echo 'bwrap: Unknown option' >&2; exit 1; fi\nexec " + bwrap + ` "$@"`
	require.NoError(t, os.WriteFile(f.top+"/bwrap", []byte(old), 0o755))
	t.Setenv("FARHAND_BWRAP", f.top+"/bwrap")
	checkThrowaway(f)
}
