// Package testkit holds what tests in every package share.
package testkit

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

// Patience bounds every wait in a test. It guards against hanging and says
// nothing about speed, so it is far beyond what a loaded machine needs.
const Patience = 2 * time.Minute

// Context ends with the test, or when Patience runs out.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	t.Cleanup(cancel)
	return ctx
}

// Eventually waits for something that announces itself by no event.
func Eventually(t testing.TB, what string, happened func() bool) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := time.Millisecond; !happened(); pause = min(2*pause, 200*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for: %s", Patience, what)
		}
		time.Sleep(pause)
	}
}

// Receive waits for the next value from c.
func Receive[T any](t testing.TB, c <-chan T) T {
	t.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(Patience):
		t.Fatalf("waited %v on a channel", Patience)
		panic("unreachable")
	}
}

// Missing skips the test for want of something outside the repository. In CI it fails.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("missing in CI: %s", what)
	}
	t.Skipf("missing: %s (run make tools)", what)
}

// Need returns the path of an outside program: one that make tools installed,
// one on PATH, or one in the system's sbin.
func Need(t testing.TB, program string) string {
	t.Helper()
	tools := filepath.Join(Root(), ".tools")
	for _, name := range []string{
		filepath.Join(tools, "bin", program),
		filepath.Join(tools, "agents", "node_modules", ".bin", program),
		program,
		filepath.Join("/usr/sbin", program),
	} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	Missing(t, program)
	return ""
}

// TempDir is a scratch folder with no symlink in its path. Unlike t.TempDir, its
// name is plain and short, it is removed even if something in it is read-only, and
// a last write by a dying process does not fail the test.
func TempDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "fh")
	require.NoError(t, err)
	t.Cleanup(func() {
		if os.RemoveAll(dir) != nil {
			_ = exec.Command("chmod", "-R", "u+rwx", dir).Run()
			_ = os.RemoveAll(dir)
		}
	})
	resolved, err := filepath.EvalSymlinks(dir)
	require.NoError(t, err)
	return resolved
}

// MainWithoutLeaks is a TestMain that fails if a goroutine outlives the tests.
// By itself, goleak gives one that is on its way out less than a second.
func MainWithoutLeaks(m *testing.M) {
	status := m.Run()
	for deadline := time.Now().Add(Patience); status == 0; {
		leak := goleak.Find()
		if leak == nil {
			break
		}
		if time.Now().After(deadline) {
			fmt.Fprintln(os.Stderr, leak)
			status = 1
		}
	}
	os.Exit(status)
}

// Soak reports whether tests should run at full size, as make soak asks.
func Soak() bool { return os.Getenv("FARHAND_SOAK") != "" }

// Root is the top of the checkout.
func Root() string { return root }

// root is found before any test can change folder.
var root = func() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	return dir
}()
