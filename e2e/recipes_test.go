package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/e2e/internal/harness"
	"github.com/farhand/farhand/e2e/testkit"
)

// recipe is the first shell block under a heading of docs/recipes.md.
func recipe(t *testing.T, heading string) string {
	page, err := os.ReadFile(filepath.Join(testkit.Root(), "docs", "recipes.md"))
	require.NoError(t, err)
	_, section, _ := strings.Cut(string(page), "\n## "+heading+"\n")
	_, block, _ := strings.Cut(section, "```sh\n")
	block, _, found := strings.Cut(block, "```")
	require.True(t, found, heading)
	return block
}

func TestRecipes(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "git")
	user := harness.StartRelay(t).Admin
	forCI := []string{"mkdir", "tar", "make test", "rm -rf ci-*"}
	laptop := user.Enroll(t, "laptop", harness.Boxed, harness.Allow(append(forCI, "git", "rsync")...),
		harness.Policy("[grants.git]\nwhen = 'request'\ngit = true"))

	// script is a shell of the user's, with farhand on its PATH.
	script := func(dir, text string) *exec.Cmd {
		cmd := exec.Command("bash", "-euo", "pipefail", "-c", text)
		cmd.Dir, cmd.Env = dir, append(user.Farhand(t).Env, "PATH="+filepath.Dir(harness.Bin(t, "farhand"))+":"+harness.SystemPath)
		return cmd
	}
	const commit = "git init -q . && git add . && git -c user.name=test -c user.email=test@example.org commit -qm first\n"
	const fill = "mkdir -p \"$d/é dir\" && head -c 3000000 /dev/urandom >\"$d/é dir/it's big\" && ln -s nowhere $d/link\n"

	t.Run("git", func(t *testing.T) {
		harness.WriteFile(t, filepath.Join(laptop.Project, "file"), "content")
		head := harness.Must(t, script(laptop.Project, commit+"git rev-parse HEAD"))
		desk := harness.TempDir(t)
		harness.Must(t, script(desk, recipe(t, "git")))
		assert.FileExists(t, filepath.Join(desk, "api", "file"))
		assert.Equal(t, head, harness.Must(t, script(laptop.Project, "git rev-parse from-desk")))

		ungranted := harness.Run(t, script(desk, "cd api; git push 'ext::farhand run laptop git %s .' HEAD:refs/heads/other"))
		assert.NotZero(t, ungranted.Status)
	})

	t.Run("rsync", func(t *testing.T) {
		testkit.Need(t, "rsync")
		harness.Must(t, script(harness.TempDir(t), "d=site; "+fill+recipe(t, "rsync")+"diff -r --no-dereference site copy"))
		assert.FileExists(t, filepath.Join(laptop.Project, "my site", "é dir", "it's big"))
	})

	t.Run("tar", func(t *testing.T) {
		harness.Must(t, script(harness.TempDir(t), "d=src; "+fill+recipe(t, "tar")+"mv src sent; tar -xzf src.tar.gz; diff -r --no-dereference sent src"))
	})

	for _, name := range []string{"bad", "good"} {
		user.Enroll(t, name, harness.Allow(forCI...), harness.Policy("env.set.KIND = '"+name+"'"))
	}

	t.Run("CI script", func(t *testing.T) {
		testkit.Need(t, "make")
		repo := harness.TempDir(t)
		harness.WriteFile(t, filepath.Join(repo, "Makefile"), "test:\n\tmkdir reports; echo \"ran $$KIND\" | tee reports/out; test \"$$KIND\" != bad\n")
		cmd := script(repo, commit+`exec "$0" laptop bad good absent`)
		cmd.Args = append(cmd.Args, filepath.Join(testkit.Root(), "docs", "examples", "ci.sh"))
		result := harness.Run(t, cmd)
		assert.Equal(t, "laptop: passed\nbad: failed\ngood: passed\nabsent: could not run\n", result.Stdout, result.Stderr)
		assert.Equal(t, 1, result.Status)
		assert.Equal(t, "ran bad\nran good\nran good", harness.Must(t, script(repo, "cat results/{bad,good}/reports/out; grep ^ran results/good/log")))
		left, _ := filepath.Glob(filepath.Join(laptop.Project, "ci-*"))
		assert.Empty(t, left)
	})

	t.Run("Go example", func(t *testing.T) {
		program := filepath.Join(harness.TempDir(t), "everywhere")
		build := exec.Command("go", "build", "-trimpath", "-ldflags=-s -w", "-o", program, "./docs/examples/everywhere")
		build.Dir, build.Env = testkit.Root(), append(os.Environ(), "CGO_ENABLED=0")
		out, err := build.CombinedOutput() // compiling has no time limit
		require.NoError(t, err, "%s", out)
		cmd := exec.Command(program, "git", "--version")
		cmd.Env = user.Farhand(t).Env
		output := harness.Must(t, cmd)
		assert.Regexp(t, `git version .*\nlaptop: status 0`, output)
		assert.Contains(t, output, "good: the machine's policy does not allow git --version")
	})
}
