package sandbox

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/farhand/farhand/e2e/testkit"
	"github.com/farhand/farhand/protocol"
)

func init() {
	attempts["rename"] = func(args []string) error { return unix.Rename(args[0], args[1]) }
	attempts["namespace"] = func([]string) error {
		cmd := exec.Command("/bin/true")
		cmd.SysProcAttr = &unix.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER}
		return cmd.Run()
	}
	attempts["unmount"] = func(args []string) error { return unix.Unmount(args[0], unix.MNT_DETACH) }
}

// absent and unwritable are how each backend refuses.
var (
	absent     = map[Backend]string{Bubblewrap: "No such file", Landlock: "Permission denied"}
	unwritable = map[Backend]string{Bubblewrap: "Read-only file system", Landlock: "Permission denied"}
)

func TestGuardOnlyNamedPathsAreThere(t *testing.T) {
	each(t, func(f *fixture) {
		canary := f.write("../sibling/canary", "canary")
		require.Contains(f, f.sh("cat "+canary), absent[f.Backend])
		if f.Backend == Bubblewrap {
			require.Contains(f, f.sh("touch /canary"), unwritable[f.Backend])
			require.Equal(f, ".cache\nproject", f.sh("ls -A ~"))
		}

		f.Read = []string{f.Home + "/sibling"}
		require.Equal(f, "canary", f.sh("cat ~/sibling/canary"))
		require.Contains(f, f.sh("touch ~/sibling/new"), unwritable[f.Backend])
		f.Write = f.Read
		require.Empty(f, f.sh("touch ~/sibling/new"))
		require.FileExists(f, f.Home+"/sibling/new")
	}, Bubblewrap, Landlock)
}

func TestGuardReadOnlyWritesOnlyScratch(t *testing.T) {
	each(t, func(f *fixture) {
		require.Empty(f, f.sh("touch made"))
		require.FileExists(f, f.Project+"/made")
		require.Contains(f, f.readOnly().sh("touch other"), unwritable[f.Backend])
		require.Empty(f, f.readOnly().sh(`touch ~/a ~/.cache/a "${TMPDIR:-/tmp}/a"`))
		if f.Backend == Bubblewrap {
			const script = "touch /run/a /dev/shm/a /dev/a"
			require.Empty(f, f.sh(script))
			require.Equal(f, 3, strings.Count(f.readOnly().sh(script), unwritable[f.Backend]))
		}
		checkThrowaway(f)
	}, Bubblewrap, Landlock)
}

// checkThrowaway nests shared paths in a state folder, as an agent's grant does.
func checkThrowaway(f *fixture) {
	login, notes := f.write("../.tool/login", "login "), f.write("../.tool/notes/a", "note ")
	f.write("../.tool/private", "canary")
	f.State, f.Read, f.Write = []string{f.Home + "/.tool"}, []string{login}, []string{f.Home + "/.tool/notes"}
	require.Empty(f, f.sh("printf kept > ~/.tool/state; test ! -e ~/.tool/private || echo visible"))
	const show = "cd ~/.tool; cat login notes/a state"
	require.Equal(f, "login note kept!!", f.readOnly().sh(show+"; printf ! > state; printf ! > notes/a; cat state notes/a"))
	require.Equal(f, "login note kept", f.sh(show))
	require.NoFileExists(f, f.Home+"/.tool/state")
	require.Equal(f, "note ", f.host("cat "+notes))
}

func TestGuardMasks(t *testing.T) {
	t.Parallel()
	f := boxed(t, Bubblewrap)
	for _, name := range []string{".env", "a/b/.env.local", "../lib/deep/.env", "config/real", "locked/.env"} {
		f.write(name, "canary ")
	}
	f.write(".env.example", "example ")
	f.write("py/.env/pyvenv.cfg", "venv")
	f.host("git init -q; ln -s ../config/real a/.env")
	f.Dependencies = []string{f.Home + "/lib"}
	const read = "cat .env a/b/.env.local a/.env ../lib/deep/.env .env.example py/.env/pyvenv.cfg"
	require.Equal(t, "example venv", f.sh(read))
	require.Equal(t, "canary canary canary example venv", f.with(func(s *Spec) { s.Reveal = []string{".env"} }).sh(read))
	require.Equal(t, "example venv", f.with(func(s *Spec) { s.Reveal = []string{".env"} }).readOnly().sh(read))
	require.Contains(t, f.with(func(s *Spec) { s.Git = true }).sh("git add -An"), "add '.env'")

	f.host("chmod 0 locked")
	require.NotContains(t, f.sh("chmod 700 locked; cat locked/.env"), "canary", "a folder that the search cannot read")
	f.host("chmod 700 locked")

	require.Contains(t, f.sh("rm .env"), "busy")
	require.Contains(t, f.sh("ln .env copy"), "cross-device")
	for _, path := range []string{".env", "a/b", "a"} {
		require.Contains(t, f.try("rename", path, "moved"), "busy", path)
	}
	require.Contains(t, f.try("unmount", ".env"), "not permitted")
	f.write("a/b/plain", "")
	require.Equal(t, "ok", f.try("rename", "a/b/plain", "plain"), "a pin is no border to other files")
	require.Equal(t, "ok", f.with(func(s *Spec) { s.Mask = nil }).try("rename", "a", "moved"))
}

// From a namespace of its own, a session could rename what its mounts hold in place.
func TestGuardNoUserNamespaces(t *testing.T) {
	t.Parallel()
	f := boxed(t, Bubblewrap)
	require.Contains(t, f.sh("unshare --user true"), "not permitted")
	require.Contains(t, f.try("namespace"), "not permitted")
	require.Empty(t, f.unboxed().sh("unshare --user true"))
	require.Equal(t, "ok", f.unboxed().try("namespace"))
}

func TestGuardReplacedMaskIsPutBack(t *testing.T) {
	t.Parallel()
	f := boxed(t, Bubblewrap)
	f.write("kept \\\n/.env", "canary")
	renamed, rewritten, policy := f.write("a b/.env", "canary"), f.write(".env", "canary"), f.write("policy", "canary")
	f.Own, f.Deny = append(f.Own, policy), []string{filepath.Dir(f.write("secrets/key", "canary"))}
	f.host("mkfifo look")
	exposed := make(chan string, 5)
	c := shell(`cat look; cat "a b/.env" .env; ls secrets; touch .env secrets/key; echo seen; exec sleep 999`)
	c.OnExposed = func(path string) { exposed <- path }
	p, output, err := f.start(c)
	require.NoError(t, err)
	context.AfterFunc(testkit.Context(t), p.Kill)

	require.NoError(t, os.Remove(rewritten))
	require.NoError(t, os.Rename(f.write("new", "canary"), renamed))
	require.Equal(t, renamed, testkit.Receive(t, exposed), "a removed file exposes nothing")
	f.write(".env", "canary")
	require.Equal(t, rewritten, testkit.Receive(t, exposed))
	f.host("rm -r secrets; mkdir secrets; echo canary > secrets/key")
	require.Equal(t, f.Deny[0], testkit.Receive(t, exposed))
	f.host(": > look")
	require.Regexp(t, "^(touch: .*Read-only file system\n){2}seen$", await(t, output, "seen"))
	require.Equal(t, "canarycanary\n", f.host("cat .env secrets/key"))

	require.NoError(t, os.Remove(policy))
	_, err = p.Wait()
	require.ErrorContains(t, err, "Farhand's own "+policy)
	require.Empty(t, exposed)
}

// Without its link, the next box would not know that a file is to be hidden.
func TestGuardLinksToHiddenFilesStay(t *testing.T) {
	t.Parallel()
	f := boxed(t, Bubblewrap)
	for _, name := range []string{"config/real", "key", ".env"} {
		f.write(name, "canary")
	}
	f.host("mkdir a b; ln -s config via; ln -s ../via/real a/.env; ln -s key alias; ln -s ../.env b/.env")
	f.Deny = []string{f.Project + "/alias"}
	for _, path := range []string{"a/.env", "a", "via", "alias"} {
		require.Contains(t, f.try("rename", path, "moved"), "busy", path)
	}
	require.Contains(t, f.sh("rm a/.env"), "busy")
	require.Equal(t, "../via/real", f.sh("cat a/.env alias config/real key; readlink a/.env"))
	require.Empty(t, f.sh("rm b/.env; cat .env"), "this target is masked by its own name")
}

func TestGuardLandlockMasksWhatIsReadOnly(t *testing.T) {
	each(t, func(f *fixture) {
		f.write("a/.env", "canary")
		f.write("a/plain", "plain")
		require.Equal(f, "canaryplain", f.sh("cat a/.env a/plain"))
		require.Equal(f, "cat: a/.env: Permission denied\nplain", f.readOnly().sh("cat a/.env a/plain"))
	}, Landlock)
}

func TestGuardNoCapabilities(t *testing.T) {
	each(t, func(f *fixture) {
		const script, none = "grep CapEff /proc/self/status", "CapEff:\t0000000000000000"
		require.Equal(f, none, f.sh(script))
		if os.Geteuid() == 0 {
			require.NotEqual(f, none, f.unboxed().sh(script))
		}
	}, Bubblewrap, Landlock)
}

func TestGuardRepositoryIsReadOnly(t *testing.T) {
	t.Parallel()
	f := boxed(t, Bubblewrap)
	f.host("git init -q; git commit -q --allow-empty -m first; git worktree add -q ../linked; git init -q vendor/inner; echo vendor > .git/info/exclude")
	require.Contains(t, f.sh("touch vendor/inner/.git/x"), "Read-only")
	require.Contains(t, f.try("rename", ".git", "moved"), "busy")
	linked := f.with(func(s *Spec) { s.Project, s.Hide = s.Home+"/linked", []string{s.Project} })
	for _, f := range []*fixture{f, linked} {
		f.write("new", "")
		require.Equal(t, "?? new", f.sh("git status --short"))
		require.Contains(t, f.sh("git add new"), "Read-only")
		require.Empty(t, f.with(func(s *Spec) { s.Git = true }).sh("git add new && git commit -qm second"))
		require.Equal(t, "second\n", f.host("git log -1 --format=%s"))
	}
	require.Contains(t, linked.sh("echo > .git"), "Read-only")

	// A pointer that the repository does not return brings nothing into the box.
	forged := f.with(func(s *Spec) { s.Project = s.Home + "/forged" })
	forged.write(".git", linked.host("cat .git"))
	require.Contains(t, forged.sh("cat "+f.Project+"/.git/HEAD"), "No such file")
}

func TestGuardDenyBeatsEveryGrant(t *testing.T) {
	t.Parallel()
	f := boxed(t, Bubblewrap)
	for _, name := range []string{"secrets/deep/key", "key", "farhand/policy", "other/file", "../data/file"} {
		f.write(name, "canary ")
	}
	f.host("ln -s key alias")
	f.Read, f.Write, f.Reveal = []string{f.Project + "/secrets/deep", f.Home + "/data"}, []string{f.Project + "/farhand"}, []string{"*"}
	const read = "cat secrets/deep/key key farhand/policy other/file ../data/file 2>/dev/null"
	require.Equal(t, 5, strings.Count(f.sh(read), "canary"))

	f.Deny = []string{f.Project + "/secrets", f.Project + "/alias", f.Home + "/data", f.Project + "/missing/file"}
	f.Own, f.Hide = []string{f.Project + "/farhand"}, []string{f.Project + "/other", f.Home}
	before := f.host("find .")
	require.Empty(t, f.sh(read))
	require.Contains(t, f.sh("touch farhand/policy"), "Read-only")
	require.Equal(t, before, f.host("find ."), "the box leaves nothing in the project")

	f.Dependencies = f.Hide[:1]
	require.Equal(t, "canary", f.sh(read), "a project that is named is not hidden")
}

func TestGuardPlantedLinkChoosesNothing(t *testing.T) {
	t.Parallel()
	f := boxed(t, Bubblewrap)
	f.write("../private/canary", "canary")
	f.host("ln -s ../private vendor; ln -s private ../dotfile")
	_, _, err := f.with(func(s *Spec) { s.Read = []string{s.Project + "/vendor"} }).start(shell("true"))
	require.ErrorContains(t, err, "leads out of a folder that sessions can write")
	_, _, err = f.with(func(s *Spec) { s.Own = []string{s.Project + "/vendor"} }).start(shell("true"))
	require.ErrorContains(t, err, "which a session could replace")
	require.Equal(t, "canary", f.with(func(s *Spec) { s.Read = []string{s.Home + "/dotfile"} }).sh("cat ~/dotfile/canary"))
}

func TestGuardWorkingDirectory(t *testing.T) {
	each(t, func(f *fixture) {
		f.write("sub/file", "")
		f.write("../project-two/file", "")
		f.host("ln -s ../project-two out; ln -s $PWD/sub in")
		for _, f.dir = range []string{"..", "sub/../..", "out", f.Project + "-two"} {
			_, _, err := f.start(shell("true"))
			require.True(f, protocol.HasCode(err, protocol.CodeForbidden), "%s: %v", f.dir, err)
		}
		for _, f.dir = range []string{"sub", "in", f.Project + "/sub/"} {
			require.Equal(f, f.Project+"/sub", f.sh("pwd -P"))
		}
	}, Bubblewrap, Landlock, Off)
}

func TestSwappedLinkNeverLeadsOut(t *testing.T) {
	f := boxed(t, Off) // which alone could show the outside
	f.write("sub/where", "inside")
	f.write("../outside/where", "outside")
	f.host("ln -s ../outside link")
	stop := make(chan struct{})
	var swapping sync.WaitGroup
	swapping.Go(func() {
		for {
			select {
			case <-stop:
				return
			case <-time.After(50 * time.Microsecond):
				_ = unix.Renameat2(unix.AT_FDCWD, f.Project+"/sub", unix.AT_FDCWD, f.Project+"/link", unix.RENAME_EXCHANGE)
			}
		}
	})
	defer swapping.Wait()
	defer close(stop)
	f.dir = "sub"
	for range 15 {
		testkit.Eventually(t, "a start that is not refused", func() bool {
			_, output, err := f.start(shell("cat where"))
			if err != nil {
				return false
			}
			where, err := io.ReadAll(output)
			require.NoError(t, err)
			require.Equal(t, "inside", string(where))
			return true
		})
	}
}

func TestCacheLastsAndBelongsToOneProject(t *testing.T) {
	each(t, func(f *fixture) {
		f.write("../.cache/host", "")
		require.Empty(f, f.sh(`ls ~/.cache; touch ~/.cache/warm ~/gone`))
		require.Equal(f, "warm", f.sh("ls ~/.cache; test ! -e ~/gone || echo kept"))
		require.Empty(f, f.with(func(s *Spec) { s.Store += "2" }).sh("ls ~/.cache"))
	}, Bubblewrap, Landlock)
}

func TestLinksLeftInStateDoNotBreakTheNextBox(t *testing.T) {
	t.Parallel()
	f := boxed(t, Bubblewrap)
	f.State = []string{f.Home + "/.tool"}
	require.Empty(t, f.sh("cd ~/.tool; ln -s /tmp/a login; ln -s /tmp deep"))
	f.write("../dotfiles/settings", "settings")
	f.Read = []string{f.write("../.tool/login", "login "), f.write("../.tool/deep/key", "key "), f.Home + "/.tool/settings"}
	f.host("ln -s ../dotfiles/settings ../.tool/settings")
	const show = "cd ~/.tool; cat login deep/key settings"
	require.Equal(t, "login key settings", f.sh(show))
	if landlockABI() >= abiTruncate {
		require.Equal(t, "login key settings", f.with(func(s *Spec) { s.Backend, s.Unenforced = Landlock, Gaps() }).sh(show))
		require.Equal(t, "login key settings", f.readOnly().sh(show))
	}
}

func TestBoxExplainsItself(t *testing.T) {
	t.Parallel()
	f := boxed(t, Bubblewrap)
	f.write("a\x1b/.env", "")
	f.Hosts, f.Grants = []string{"example.invalid:443"}, []Grant{{"packages", "request", true}, {"git", "request", false}}
	var d Description
	require.NoError(t, json.Unmarshal([]byte(f.sh("printenv FARHAND_SANDBOX")), &d))
	require.Equal(t, []string{f.Home + "/.cache", f.Project}, d.Writable)
	require.Equal(t, []string{f.Project + "/a\x1b/.env"}, d.Masked)
	require.Equal(t, fmt.Sprintf("bubblewrap sandbox: %s is writable; 1 masked; filtered network; granted: packages; with --grant: git", f.Project), d.Line())
	require.Contains(t, d.String(), "example.invalid:443")
	require.NotContains(t, d.String(), "\x1b")
}
