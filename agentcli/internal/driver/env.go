package driver

import (
	"cmp"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/farhand/farhand/protocol/agent"
)

// Env is an environment, as os.Environ gives it.
type Env []string

// Get returns a variable's value.
func (e Env) Get(name string) string {
	for _, entry := range slices.Backward(e) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// Folder returns the folder that a variable names, or else the one in the home folder.
func (e Env) Folder(variable, inHome string) string {
	return cmp.Or(e.Get(variable), filepath.Join(e.Get("HOME"), inHome))
}

// LookPath finds a program on the PATH, or returns "". Relative entries would let a project supply it.
func (e Env) LookPath(name string) string {
	for _, dir := range filepath.SplitList(e.Get("PATH")) {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil && filepath.IsAbs(dir) {
			return path
		}
	}
	return ""
}

// ProgramVariable names the variable that says where an agent's program is.
func ProgramVariable(name string) string { return "FARHAND_" + strings.ToUpper(name) }

// Program finds an agent's program: where setup recorded it, on the PATH, or where its installers put it.
func (e Env) Program(name string) (string, error) {
	home := e.Get("HOME")
	for _, path := range []string{
		e.Get(ProgramVariable(name)),
		e.LookPath(name),
		filepath.Join(home, ".local", "bin", name),
		filepath.Join(home, "."+name, "local", name),
		filepath.Join(home, ".npm-global", "bin", name),
	} {
		if _, err := exec.LookPath(path); err == nil && filepath.IsAbs(path) {
			return path, nil
		}
	}
	pkg := map[string]string{agent.Claude: "@anthropic-ai/claude-code", agent.Codex: "@openai/codex"}[name]
	return "", Errorf(agent.CodeNotInstalled,
		"%s is not installed on this machine (PATH is %s); run there: npm install -g %s && farhand-agent setup", name, e.Get("PATH"), pkg)
}
