package policy

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/home"
	"github.com/farhand/farhand/protocol/text"
	"github.com/farhand/farhand/runner/sandbox"
)

// Request is a wish to start something. Nothing in it is trusted but the names
// that the relay vouches for.
type Request struct {
	User  string
	Owner string // of this machine, on the relay that asks
	Start protocol.Start
}

// Decision is how a request that the policy allows must be started.
type Decision struct {
	Path    string // the file to execute
	Argv    []string
	Env     []string
	Project string
	Cwd     string // relative to the project, with links resolved; "." is its root
	Rule    Rule   // the one that allows it
	Grants  []string
	// Pending lists the grants to which one of Approvers must agree first.
	Pending   []string
	Approvers []string
	Box       sandbox.Spec
}

func refuse(format string, args ...any) *protocol.Error {
	return protocol.Errorf(protocol.CodeForbidden, format, args...)
}

// Admit refuses a user whom the policy does not name.
func (p *Policy) Admit(user, owner string) error {
	users := p.UserNames(owner)
	if user != "" && (slices.Contains(users, user) || slices.Contains(users, Everyone)) {
		return nil
	}
	return refuse("the machine's policy does not let %.64q use it", user).
		WithHint("its owner can add the name to users with: farhand-runner policy edit")
}

// Decide says how to start a command, or refuses with a *protocol.Error.
func (p *Policy) Decide(req Request) (*Decision, error) {
	project, err := p.admitTo(req)
	if err != nil {
		return nil, err
	}
	dir, err := sandbox.ResolveDir(project.Root, req.Start.Cwd)
	if err != nil {
		return nil, err
	}
	root := realPath(project.Root)
	cwd, err := filepath.Rel(root, dir)
	if err != nil {
		return nil, err
	}
	argv := req.Start.Command
	if len(argv) == 0 {
		argv = []string{p.Shell()}
	}
	cmd := p.locate(argv, root, dir)
	rule, allowed := firstMatch(p.Allow, cmd)
	if !allowed {
		return nil, p.notAllowed(cmd)
	}
	if cmd.path == "" {
		return nil, p.notFound(argv[0])
	}
	grants, err := p.chooseGrants(req.Start.Grants, project, cmd)
	if err != nil {
		return nil, err
	}
	d := &Decision{Path: cmd.path, Argv: argv, Project: project.Name, Cwd: cwd, Rule: rule}
	if d.Env, err = p.environment(&req.Start, project, grants); err != nil {
		return nil, err
	}
	if err := d.noteGrants(grants, req.Owner); err != nil {
		return nil, err
	}
	if d.Box, err = p.box(project, grants, req.Start.ReadOnly); err != nil {
		return nil, err
	}
	for _, g := range p.Grants {
		if g.covers(project) && g.admits(cmd) {
			d.Box.Grants = append(d.Box.Grants, sandbox.Grant{Name: g.Name, When: string(g.When), Active: slices.Contains(grants, g)})
		}
	}
	return d, nil
}

// DecideCopy says in what box farhand cp works. Only Project, Cwd and Box are
// set. A copy has no grants: it sees what every session of the project sees.
func (p *Policy) DecideCopy(req Request) (*Decision, error) {
	project, err := p.admitTo(req)
	if err != nil {
		return nil, err
	}
	if !p.Files {
		return nil, refuse("the machine's policy does not allow copying files").
			WithHint("its owner can set files = true with: farhand-runner policy edit")
	}
	box, err := p.box(project, nil, req.Start.ReadOnly)
	if err != nil {
		return nil, err
	}
	return &Decision{Project: project.Name, Cwd: ".", Box: box}, nil
}

// admitTo checks the user and returns the project that the request means.
func (p *Policy) admitTo(req Request) (Project, error) {
	if err := p.Admit(req.User, req.Owner); err != nil {
		return Project{}, err
	}
	project, err := p.chooseProject(req.Start)
	if err != nil {
		return Project{}, err
	}
	return project, project.check()
}

func (p Project) check() error {
	if info, err := os.Stat(p.Root); err != nil || !info.IsDir() {
		return refuse("the root of project %q, %s, is not a folder on the machine", p.Name, p.Root).
			WithHint("correct it at %s", p.At)
	}
	return nil
}

func (p *Policy) chooseProject(start protocol.Start) (Project, error) {
	names := p.ProjectNames()
	if len(names) == 0 {
		return Project{}, refuse("the machine's policy has no project").WithHint("on that machine, run: farhand-runner project add DIR")
	}
	if i := slices.Index(names, cmp.Or(start.Project, start.Near)); i >= 0 {
		return p.Projects[i], nil
	}
	if start.Project != "" {
		return Project{}, refuse("the machine has no project %.128q%s", start.Project, suggest(start.Project, names)).
			WithHint("its owner can add one with: farhand-runner project add DIR")
	}
	if len(names) == 1 {
		return p.Projects[0], nil
	}
	if project, ok := p.ProjectAt(start.Cwd); ok {
		return project, nil
	}
	err := protocol.Errorf(protocol.CodeWhichProject, "the machine has several projects: %s", strings.Join(names, ", ")).
		WithHint("name one with --project")
	err.Choices = names
	return Project{}, err
}

// ProjectAt returns the innermost project that holds the absolute path dir.
func (p *Policy) ProjectAt(dir string) (found Project, ok bool) {
	if !filepath.IsAbs(dir) {
		return Project{}, false
	}
	dir = realPath(dir)
	for _, project := range p.Projects {
		root := realPath(project.Root)
		if home.Within(root, dir) && (!ok || home.Within(realPath(found.Root), root)) {
			found, ok = project, true
		}
	}
	return found, ok
}

func (p *Policy) notAllowed(cmd command) error {
	line := text.Shorten(text.Command(cmd.argv...), 200)
	var near []string
	for _, rule := range p.Allow {
		if rule.matchesProgram(cmd) {
			near = append(near, fmt.Sprintf("%q", rule.Text))
		}
	}
	program := text.Shorten(cmd.argv[0], 200)
	switch {
	case len(near) > 0:
		return refuse("the machine's policy does not allow %s; it allows only %s", line, strings.Join(near, ", ")).
			WithHint("its owner can run: farhand-runner allow %s", text.Command(line))
	case len(cmd.argv) == 1 && strings.Contains(program, " "):
		return refuse("the machine's policy allows no program called %q", program).
			WithHint("no shell reads the command: give its words as separate arguments, or use bash -c %s", line)
	}
	if cmd.name != "" {
		program = text.Shorten(cmd.name, 200)
	} else if rel, err := filepath.Rel(cmd.root, cmd.path); err == nil && filepath.IsLocal(rel) {
		program = "./" + text.Shorten(rel, 200)
	}
	return refuse("the machine's policy does not allow %s", line).
		WithHint("its owner can run: farhand-runner allow %s", text.Command(text.Command(program)))
}
