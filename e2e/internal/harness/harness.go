// Package harness runs Farhand's built programs over a relay on loopback, each
// with a scratch home and an emptied environment, and ends them with the test.
package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/e2e/testkit"
)

// SystemPath is the PATH of every program that the harness starts.
const SystemPath = "/usr/local/bin:/usr/bin:/bin"

// Programs are the four that Farhand consists of.
var Programs = []string{"farhand", "farhand-agent", "farhand-relay", "farhand-runner"}

// build makes the programs as make build does, so that it finds them made.
var build = sync.OnceValue(func() error {
	cmd := exec.Command("go", "build", "-trimpath", "-o", "bin/")
	for _, program := range Programs {
		cmd.Args = append(cmd.Args, "./cmd/"+program)
	}
	cmd.Dir, cmd.Env = testkit.Root(), append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build the programs: %w\n%s", err, out)
	}
	return nil
})

// Bin returns the path of a built program.
func Bin(t testing.TB, program string) string {
	t.Helper()
	require.NoError(t, build())
	return filepath.Join(testkit.Root(), "bin", program)
}

// World is a relay, its admin alice, and her machine m, online.
type World struct {
	*User
	Relay   *Relay
	Machine *Machine
}

// New makes a World, whose machine takes the options.
func New(t testing.TB, options ...Option) *World {
	t.Helper()
	relay := StartRelay(t)
	return &World{User: relay.Admin, Relay: relay, Machine: relay.Admin.Enroll(t, "m", options...)}
}

// TempDir is [testkit.TempDir].
func TempDir(t testing.TB) string {
	t.Helper()
	return testkit.TempDir(t)
}

// Environ is the whole environment of a program whose home folder is dir.
func Environ(dir string) []string {
	return []string{
		"HOME=" + dir, "FARHAND_HOME=" + filepath.Join(dir, "farhand"),
		"PATH=" + SystemPath, "SHELL=/bin/sh", "TERM=xterm-256color", "LANG=C.UTF-8",
	}
}
