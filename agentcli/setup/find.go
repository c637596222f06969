// Package setup finds the agents on a machine, and writes the policy that lets them work in a box.
package setup

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"time"

	"github.com/farhand/farhand/agentcli/internal/adapters"
	"github.com/farhand/farhand/agentcli/internal/driver"
	"github.com/farhand/farhand/protocol/agent"
)

const versionTimeout = time.Minute

// tested gives the version of each agent that the tests run.
var tested = map[string]string{agent.Claude: "2.1.358", agent.Codex: "0.177.3"}

// Installed is an agent on this machine.
type Installed struct {
	Name      string
	Path      string
	Login     string // a file, or "$VARIABLE"; empty if it is logged out
	LoginHint string
	Tested    string // the version that Farhand was tested with

	env   driver.Env
	files []string // what a box must show for Path to run
	needs driver.Needs
}

// ErrNotInstalled matches the error of [Find] for an agent that is not there.
var ErrNotInstalled = errors.New("not installed")

// Find looks for an agent as a user with that environment would.
func Find(environ []string, name string) (*Installed, error) {
	env := driver.Env(environ)
	path, err := env.Program(name)
	if err != nil {
		return nil, fmt.Errorf("%s is %w", name, ErrNotInstalled)
	}
	needs, err := adapters.ByName[name].Needs(env)
	if err != nil {
		return nil, err
	}
	found := &Installed{Name: name, Login: needs.Login, LoginHint: needs.LoginHint, Tested: tested[name], env: env, needs: needs}
	found.Path, found.files, err = locate(env, path)
	return found, err
}

// locate returns a path to the program that outlasts its upgrades, and the files that it needs.
func locate(env driver.Env, path string) (program string, files []string, err error) {
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return "", nil, err
	}
	if before, after, ok := strings.Cut(target, "/node_modules/"); ok && !strings.HasPrefix(after, ".") {
		scope, _, _ := strings.Cut(after, "/")
		files = []string{before + "/node_modules/" + scope} // the native program is a package of its own
		if native := nativeCodex(files[0]); native != "" && filepath.Base(target) == "codex.js" {
			return native, files, nil
		}
		path = target
	} else if dir := filepath.Dir(target); target != path && dir != env.Get("HOME") && dir != "/" {
		files = []string{path, dir} // an installer keeps versions side by side, and moves the link
	} else {
		files = []string{path}
	}
	if node, err := filepath.EvalSymlinks(env.LookPath("node")); err == nil && filepath.IsAbs(node) && isScript(target) {
		files = append(files, node)
	}
	return path, files, nil
}

// nativeCodex finds the program behind codex's Node launcher, so that a box needs no Node.
func nativeCodex(scope string) string {
	platform := runtime.GOOS + "-" + strings.Replace(runtime.GOARCH, "amd64", "x64", 1)
	for _, parent := range []string{"codex/node_modules/@openai/", ""} {
		if found := driver.Glob(scope, parent+"codex-"+platform+"/vendor/*/bin/codex"); len(found) == 1 {
			return found[0]
		}
	}
	return ""
}

func isScript(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start, _ := bufio.NewReader(file).Peek(2)
	return string(start) == "#!"
}

var versionPattern = regexp.MustCompile(`\d+\.\d+\.\d+`)

// Version asks the program.
func (a *Installed) Version(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, versionTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, a.Path, "--version")
	cmd.Env, cmd.WaitDelay = a.env, versionTimeout
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s --version: %w", a.Path, err)
	}
	if version := versionPattern.Find(out); version != nil {
		return string(version), nil
	}
	return "", fmt.Errorf("%s --version printed %.80q", a.Path, out)
}

// Reserve creates those of the agent's settings that do not exist yet, empty, so that a box can show
// them read-only. An agent could otherwise give itself a hook that answers its approvals.
func (a *Installed) Reserve() error {
	for path, content := range a.needs.Blank {
		if _, err := os.Lstat(filepath.Clean(path)); err == nil {
			continue
		}
		err := os.MkdirAll(filepath.Dir(path), 0o700)
		if err == nil && !strings.HasSuffix(path, "/") {
			err = os.WriteFile(path, []byte(content), 0o600)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
