package policy

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/runner/sandbox"
)

// schema says what every key of a policy file means.
func (r *reader) schema() visitor {
	p := r.policy
	return r.table(fields{
		"users":    list(&p.Users, quoted(parseUser)),
		"allow":    list(&p.Allow, r.rule),
		"files":    single(r, &p.Files, boolean),
		"forward":  single(r, &p.Forward, boolean),
		"projects": r.projects,
		"grants":   eachKey(r.grant),
		"env": r.table(fields{
			"pass":   list(&p.Env.Pass, quoted(parseVariablePattern)),
			"accept": list(&p.Env.Accept, quoted(parseVariablePattern)),
			"set":    r.variables(p.Env.Set),
		}),
		"sandbox": r.table(fields{
			"backend":    single(r, &p.Sandbox.Backend, oneOf(sandbox.Backends()...)),
			"unenforced": list(&p.Sandbox.Unenforced, oneOf(sandbox.Gaps()...)),
			"read":       list(&p.Sandbox.Read, quoted(r.path)),
			"write":      list(&p.Sandbox.Write, quoted(r.path)),
			"mask":       list(&p.Sandbox.Mask, checked(sandbox.CheckMask)),
			"deny":       list(&p.Sandbox.Deny, quoted(r.path)),
		}),
		"limits": r.table(fields{
			"sessions":  single(r, &p.Limits.Sessions, integer(1, 1<<20)),
			"log":       single(r, &p.Limits.Log, size),
			"disk":      single(r, &p.Limits.Disk, size),
			"keep":      single(r, &p.Limits.Keep, duration),
			"reconnect": single(r, &p.Limits.Reconnect, duration),
		}),
	})
}

func (r *reader) grant(name string) visitor {
	return func(n *node, key string) error {
		if !protocol.ValidName(name) {
			return &fileError{n.at, fmt.Sprintf("%q cannot name a grant: %s", name, protocol.NameRule)}
		}
		g := r.policy.grant(name)
		if g == nil {
			g = &Grant{Name: name, At: n.at, Set: map[string]string{}}
			r.policy.Grants = append(r.policy.Grants, g)
		}
		return r.table(fields{
			"when":             single(r, &g.When, oneOf(Always, OnRequest, Approve)),
			"description":      single(r, &g.Description, checked(func(string) error { return nil })),
			"approvers":        notEmpty(list(&g.Approvers, quoted(parseApprover))),
			"projects":         notEmpty(list(&g.Projects, quoted(parseProjectName))),
			"commands":         notEmpty(list(&g.Commands, r.rule)),
			"read":             list(&g.Read, quoted(r.path)),
			"write":            list(&g.Write, quoted(r.path)),
			"state":            list(&g.State, quoted(r.path)),
			"reveal":           list(&g.Reveal, checked(sandbox.CheckMask)),
			"git":              single(r, &g.Git, boolean),
			"network":          single(r, &g.Network, boolean),
			"hosts":            list(&g.Hosts, checked(sandbox.CheckHost)),
			"ports":            list(&g.Ports, integer(1, 65535)),
			"sockets":          list(&g.Sockets, oneOf(sandbox.SocketKinds()...)),
			"optional_sockets": list(&g.OptionalSockets, oneOf(sandbox.SocketKinds()...)),
			"env":              list(&g.Env, quoted(parseVariablePattern)),
			"set":              r.variables(g.Set),
		})(n, key)
	}
}

func (r *reader) projects(n *node, key string) error {
	if n.kind != unstable.Array {
		return &fileError{n.at, "each project begins with [[projects]], in double brackets"}
	}
	for _, item := range n.items {
		if err := r.project(item, key); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) project(n *node, key string) error {
	project := Project{At: n.at}
	// Each project has its own name and root, so these are not set twice.
	delete(r.seen, key+".name")
	delete(r.seen, key+".root")
	err := r.table(fields{
		"name": single(r, &project.Name, quoted(parseProjectName)),
		"root": single(r, &project.Root, quoted(r.plainPath)),
		"read": list(&project.Read, quoted(r.path)),
	})(n, key)
	if err != nil {
		return err
	}
	if project.Root == "" {
		return &fileError{n.at, `a project needs a folder, such as root = "~/src/api"`}
	}
	if project.Name == "" {
		if project.Name, err = parseProjectName(filepath.Base(project.Root)); err != nil {
			return &fileError{n.at, "this project needs a name"}
		}
	}
	if i := slices.Index(r.policy.ProjectNames(), project.Name); i >= 0 {
		return &fileError{n.at, fmt.Sprintf("there is already a project %q at %s; give this one another name", project.Name, r.policy.Projects[i].At)}
	}
	r.policy.Projects = append(r.policy.Projects, project)
	return nil
}

func (r *reader) rule(n *node) (Rule, error) {
	rule, err := quoted(func(s string) (Rule, error) { return parseRule(s, r.policy.host.Home) })(n)
	rule.At = n.at
	return rule, err
}

func (r *reader) variables(into map[string]string) visitor {
	return eachKey(func(name string) visitor {
		return func(n *node, key string) error {
			var value string
			err := single(r, &value, func(n *node) (string, error) {
				if !isVariable(name) {
					return "", errors.New("that is not the name of a variable")
				}
				return r.variableValue(name, n)
			})(n, key)
			into[name] = value
			return err
		}
	})
}
