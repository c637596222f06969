package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/runner/sandbox/internal/shim"
)

// Best gives the strongest backend that works here, and why each stronger one
// does not. If none does, that is Off.
func Best() (Backend, []error) {
	candidates := []Backend{Bubblewrap, Landlock}
	if runtime.GOOS == "darwin" {
		candidates = []Backend{Seatbelt}
	}
	var failures []error
	for _, backend := range candidates {
		err := Probe(backend)
		if err == nil {
			return backend, failures
		}
		failures = append(failures, err)
	}
	return Off, failures
}

// Probe runs a command in a real box, and returns the cause and the fix if it cannot.
func Probe(backend Backend) error {
	dir, err := os.MkdirTemp("", "farhand-probe-")
	if err != nil {
		return err
	}
	defer shim.RemoveTree(dir)
	spec := Spec{
		Backend: backend, Unenforced: Gaps(),
		Project: filepath.Join(dir, "project"), Home: filepath.Join(dir, "home"), Store: filepath.Join(dir, "store"),
	}
	if err := os.Mkdir(spec.Project, 0o700); err != nil {
		return err
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	p, err := Start(spec, Command{Args: []string{"probe", shim.ProbeArgument}, Stdin: null, Stdout: null, Stderr: null})
	if err != nil {
		return err
	}
	status, err := p.Wait()
	if err == nil && status != (Status{}) {
		return protocol.AsError(unbuildable(backend, fmt.Sprintf("a trial command ended with status %d, signal %d", status.Code, status.Signal)))
	}
	return err
}

// unbuiltError is the failure of a backend itself, as against that of a command.
type unbuiltError struct{ error }

func (e unbuiltError) Unwrap() error { return e.error }

func unbuildable(backend Backend, why string) error {
	if backend == Off {
		return protocol.Errorf(protocol.CodeInternal, "cannot start the command: %s", why)
	}
	return unbuiltError{protocol.Errorf(protocol.CodeForbidden, "cannot build the %s sandbox: %s", backend, why).
		WithHint("%s", fixFor(backend, why, readSmall))}
}

// fixFor guesses the fix from a backend's complaint and the kernel's settings.
func fixFor(backend Backend, complaint string, setting func(path string) string) string {
	const another = "choose another backend under [sandbox] with `farhand-runner policy edit`"
	mentions := func(phrases ...string) bool {
		for _, phrase := range phrases {
			if strings.Contains(complaint, phrase) {
				return true
			}
		}
		return false
	}
	switch {
	case backend != Bubblewrap || mentions("needs Linux"):
		return another
	case mentions("not installed"):
		return "install the package bubblewrap (`sudo apt install bubblewrap`, `sudo dnf install bubblewrap`), or " + another
	case mentions("Unknown option"):
		return "upgrade bubblewrap to 0.10 or later, or " + another
	case mentions("mount proc"):
		return "this container hides parts of /proc: run it with `--security-opt systempaths=unconfined`, or " + another
	case !mentions("namespace", "uid map", "RTM_NEW", "Failed to make / slave", "pivot_root"):
		return "`farhand-runner doctor` on the machine checks the sandbox, and `farhand-runner check` shows what it holds"
	case setting("/proc/sys/kernel/apparmor_restrict_unprivileged_userns") == "1":
		return "AppArmor restricts user namespaces: `sudo apt install apparmor-profiles && " +
			"sudo ln -s /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && " +
			"sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict`"
	case setting("/proc/sys/kernel/unprivileged_userns_clone") == "0":
		return "allow user namespaces with `sudo sysctl kernel.unprivileged_userns_clone=1`, or " + another
	case setting("/proc/sys/user/max_user_namespaces") == "0":
		return "allow user namespaces with `sudo sysctl user.max_user_namespaces=15000`, or " + another
	}
	return "allow user namespaces (a container's seccomp profile often forbids them), or " + another
}
