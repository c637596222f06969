package policy

import (
	"os"
	"slices"
	"strings"

	"github.com/farhand/farhand/protocol/home"
	"github.com/farhand/farhand/runner/sandbox"
)

// Box is what a session of project has before any grant.
func (p *Policy) Box(project Project) (sandbox.Spec, error) {
	if err := project.check(); err != nil {
		return sandbox.Spec{}, err
	}
	return p.box(project, nil, false)
}

// programOf returns the file that a rule names, if it names exactly one for all projects.
func (p *Policy) programOf(rule Rule) (path string, exact bool) {
	name := rule.program[0]
	switch {
	case len(rule.program) > 1:
		return "", false
	case strings.Contains(name, "/"):
		return name, name[0] == '/'
	}
	return lookPath(p.Path(), name), true
}

// UnresolvedRules lists the rules whose program does not exist.
func (p *Policy) UnresolvedRules() (rules []Rule) {
	for _, rule := range p.Allow {
		if path, exact := p.programOf(rule); exact {
			if _, err := os.Stat(path); err != nil {
				rules = append(rules, rule)
			}
		}
	}
	return rules
}

// UnseenPrograms lists the allowed programs under the home folder that box
// does not hold, leaving out those for which a grant may add it.
func (p *Policy) UnseenPrograms(box sandbox.Description) (paths []string) {
	visible := slices.Concat([]string{box.Project}, box.Readable, box.Writable)
	for _, g := range p.Grants {
		visible = append(visible, g.Read...)
	}
	for _, rule := range p.Allow {
		path, exact := p.programOf(rule)
		if !exact || box.Backend == sandbox.Off {
			continue
		}
		target := realPath(path)
		holds := func(dir string) bool { return home.Within(realPath(dir), target) }
		if holds(p.host.Home) && !slices.ContainsFunc(visible, holds) {
			paths = append(paths, target)
		}
	}
	return unique(paths)
}
