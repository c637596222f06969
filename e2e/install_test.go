package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/e2e/internal/harness"
	"github.com/farhand/farhand/e2e/testkit"
)

// buildStep runs a shell command that may compile, and so has no time limit.
func buildStep(t *testing.T, dir, script string, env ...string) string {
	t.Helper()
	cmd := exec.Command("bash", "-euo", "pipefail", "-c", script)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), append(env, "MAKEFLAGS=", "CHECKOUT="+testkit.Root())...)
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s\n%s", script, out)
	return string(out)
}

// assertWorks runs a command through the installation in bin, on a new account.
func assertWorks(t *testing.T, bin string) {
	t.Helper()
	account := newFreshAccount(t)
	cmd := account.command("farhand", "up", "--", "sh", "-c", "echo $0; exit 7", "installed")
	cmd.Path = filepath.Join(bin, "farhand")
	result := harness.Run(t, cmd)
	assert.Equal(t, "installed\n", result.Stdout, result.Stderr)
	assert.Equal(t, 7, result.Status)
}

// TestInstallFromPackages always installs the archive. It adds the .deb where
// nfpm is installed, as it is after make dist.
func TestInstallFromPackages(t *testing.T) {
	t.Parallel()
	harness.Bin(t, "farhand") // fills the build cache
	dir := harness.TempDir(t)
	withDeb := buildStep(t, dir, `PATH=$CHECKOUT/.tools/bin:$PATH; if hash nfpm dpkg-deb 2>/dev/null; then echo yes; fi`) != ""
	formats, prefixes := "tar.gz", []string{filepath.Join(dir, "tar")}
	if withDeb {
		formats += " deb"
	}
	buildStep(t, dir, `"$CHECKOUT/cmd/packaging/dist.sh"; sha256sum -c SHA256SUMS; mkdir tar; tar -xf *.tar.gz -C tar --strip-components 1`,
		"DIST="+dir, "VERSION=v1.2.3-rc.1", "TARGETS="+runtime.GOOS+"/"+runtime.GOARCH, "FORMATS="+formats)
	if withDeb {
		assert.Contains(t, buildStep(t, dir, "dpkg-deb -x *.deb deb; dpkg-deb -f *.deb Version"), "1.2.3~rc.1")
		prefixes = append(prefixes, filepath.Join(dir, "deb", "usr"))
	}

	for _, prefix := range prefixes {
		assertWorks(t, filepath.Join(prefix, "bin"))
		for _, program := range harness.Programs {
			assert.Contains(t, buildStep(t, prefix, "bin/"+program+" --version"), "v1.2.3-rc.1")
			assert.FileExists(t, filepath.Join(prefix, "share", "man", "man1", program+".1.gz"))
			buildStep(t, prefix, "bash -n share/bash-completion/completions/"+program)
		}
		assert.Contains(t, buildStep(t, prefix, "grep ^==== share/doc/farhand/THIRD-PARTY-NOTICES"), "github.com/spf13/cobra: LICENSE")
		assert.Contains(t, buildStep(t, prefix, "gzip -dc share/man/man1/farhand-runner.1.gz"), `.SS "farhand\-runner service install`)
	}
}

func TestInstallFromAGitURL(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "git")
	testkit.Need(t, "make")
	harness.Bin(t, "farhand")
	dir := harness.TempDir(t)
	// The repository is made of the working tree, so that what is tested is what is here.
	// With -o, make leaves the console out: building it would go to the network.
	buildStep(t, dir, `
		export GIT_CONFIG_GLOBAL=/dev/null
		git init -q --bare origin.git
		snapshot() { git --git-dir="$PWD/origin.git" -C "$CHECKOUT" --work-tree=. "$@"; }
		snapshot add -A
		snapshot -c user.name=test -c user.email=test@example.org commit -qm snapshot
		git clone -q "file://$PWD/origin.git" clone
		GOPROXY=off make -C clone -o console install PREFIX="$PWD/my prefix"
		rm -rf clone`)
	assertWorks(t, filepath.Join(dir, "my prefix", "bin"))
}
