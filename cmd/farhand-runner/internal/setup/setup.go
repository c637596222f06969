// Package setup looks at what an account has installed, and writes the first
// policy for it.
package setup

import (
	"bytes"
	"context"
	_ "embed"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"text/template"
	"time"

	"github.com/farhand/farhand/protocol/home"
	"github.com/farhand/farhand/runner/policy"
	"github.com/farhand/farhand/runner/sandbox"
)

//go:embed policy.toml.tmpl
var policyTemplate string

// Choices is what the owner has said, or has had chosen for them.
type Choices struct {
	Backend sandbox.Backend
	Allow   []string // none means the shell and the build tools
	Roots   []string // of the projects
	// Programs is the folder of Farhand's own programs, which sessions must find.
	Programs string
}

// grant is what the survey found that a grant needs.
type grant struct {
	Read, Hosts []string
	Set         map[string]string
}

// A survey holds the findings that fill the template. Each question that it
// asks of a program writes to a field of its own.
type survey struct {
	Choices
	host policy.Host

	Base           grant // what every session gets
	Packages       grant
	GitConfig      []string
	SSHFiles, Keys []string
	HasAgent       bool
}

// Policy returns a commented policy, with no project yet.
func Policy(ctx context.Context, host policy.Host, choices Choices) ([]byte, error) {
	s := &survey{Choices: choices, host: host, Base: newGrant(), Packages: newGrant()}
	s.findToolchains()
	s.findSSH()
	var goTool, npm, pip findings
	var wg sync.WaitGroup
	wg.Go(func() { goTool = s.askGo(ctx) })
	wg.Go(func() { npm = s.askNPM(ctx) })
	wg.Go(func() { pip = s.askPip(ctx) })
	wg.Go(func() { s.GitConfig = s.askGit(ctx) })
	wg.Wait()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	for _, found := range []findings{goTool, npm, pip, s.findCertificates()} {
		s.Base.add(found.base)
		s.Packages.add(found.packages)
	}
	// A project's own tools, such as a virtual environment, stay writable to it and hidden from the others.
	s.Base.Read = slices.DeleteFunc(s.Base.Read, func(path string) bool {
		return path != s.Programs && slices.ContainsFunc(s.Roots, func(root string) bool { return home.Within(root, path) && !home.Within(root, host.Home) })
	})
	s.Base.Read, s.Packages.Read = outermost(s.Base.Read), outermost(s.Packages.Read)
	return s.render()
}

func (s *survey) render() ([]byte, error) {
	page, err := template.New("policy").Funcs(template.FuncMap{
		"quote": policy.Quote,
		"list":  formatList,
		"paths": func(groups ...[]string) string {
			var short []string
			for _, path := range slices.Concat(groups...) {
				short = append(short, s.host.Abbreviate(path))
			}
			return formatList(short)
		},
		"key": func(name string) string {
			if strings.ContainsAny(name, "@:./ ") {
				return policy.Quote(name)
			}
			return name
		},
	}).Parse(policyTemplate)
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	err = page.Execute(&out, s)
	return out.Bytes(), err
}

// formatList writes a TOML array, on one line if that is short.
func formatList(items []string) string {
	quoted := make([]string, len(items))
	for i, item := range items {
		quoted[i] = policy.Quote(item)
	}
	if line := strings.Join(quoted, ", "); len(line) <= 100 {
		return "[" + line + "]"
	}
	return "[\n  " + strings.Join(quoted, ",\n  ") + ",\n]"
}

func (s *survey) getenv(name string) string { return s.host.Getenv(name) }

func (s *survey) inHome(rel string) string { return filepath.Join(s.host.Home, rel) }

// ask runs one of the owner's programs, and returns nothing if it is missing or fails.
func (s *survey) ask(ctx context.Context, program string, args ...string) []byte {
	path := s.lookPath(program)
	if path == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, path, args...)
	// From the root folder no project's configuration is read: a project grants nothing.
	cmd.Dir, cmd.Env, cmd.WaitDelay = "/", s.host.Environ, time.Second
	out, err := cmd.Output()
	if err != nil {
		return nil
	}
	return out
}
