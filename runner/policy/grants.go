package policy

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/farhand/farhand/protocol/home"
	"github.com/farhand/farhand/protocol/text"
	"github.com/farhand/farhand/runner/sandbox"
)

func (g *Grant) covers(project Project) bool {
	return len(g.Projects) == 0 || slices.Contains(g.Projects, project.Name)
}

func (g *Grant) admits(cmd command) bool {
	_, matched := firstMatch(g.Commands, cmd)
	return len(g.Commands) == 0 || matched
}

// chooseGrants returns those that were asked for and those that need no asking,
// in the policy's order.
func (p *Policy) chooseGrants(asked []string, project Project, cmd command) ([]*Grant, error) {
	for _, name := range asked {
		switch g := p.grant(name); {
		case g == nil:
			return nil, refuse("the machine's policy has no grant %.64q%s", name, suggest(name, p.GrantNames())).
				WithHint("farhand machines lists the grants of each machine")
		case !g.covers(project):
			return nil, refuse("grant %q is not for project %q, only for %s", name, project.Name, strings.Join(g.Projects, ", ")).
				WithHint("the machine's owner can change that at %s", g.At)
		case !g.admits(cmd):
			var rules []string
			for _, rule := range g.Commands {
				rules = append(rules, fmt.Sprintf("%q", rule.Text))
			}
			return nil, refuse("grant %q is only for the commands %s", name, strings.Join(rules, ", ")).
				WithHint("the machine's owner can change that at %s", g.At)
		}
	}
	var grants []*Grant
	for _, g := range p.Grants {
		if slices.Contains(asked, g.Name) || g.When == Always && g.covers(project) && g.admits(cmd) {
			grants = append(grants, g)
		}
	}
	return grants, nil
}

// noteGrants records the grants, and who may agree to all that need it at once.
func (d *Decision) noteGrants(grants []*Grant, owner string) error {
	for _, g := range grants {
		d.Grants = append(d.Grants, g.Name)
		if g.When != Approve {
			continue
		}
		approvers := []string{owner}
		if len(g.Approvers) > 0 {
			approvers = resolveUsers(g.Approvers, owner)
		}
		if d.Pending != nil {
			approvers = slices.DeleteFunc(approvers, func(name string) bool { return !slices.Contains(d.Approvers, name) })
		}
		d.Pending, d.Approvers = append(d.Pending, g.Name), approvers
		if len(approvers) == 0 {
			return refuse("nobody is an approver of all of the grants %s", strings.Join(d.Pending, ", ")).
				WithHint("ask for them in separate runs")
		}
	}
	return nil
}

func (p *Policy) box(project Project, grants []*Grant, readOnly bool) (sandbox.Spec, error) {
	// The root, not the name, picks the store: a name given to another folder must not inherit its state.
	sum := sha256.Sum256([]byte(realPath(project.Root)))
	base := text.Slug(filepath.Base(project.Root))
	box := sandbox.Spec{
		Backend:      p.Sandbox.Backend,
		Unenforced:   p.Sandbox.Unenforced,
		Project:      project.Root,
		Home:         p.host.Home,
		Store:        filepath.Join(p.host.Stores, fmt.Sprintf("%.32s-%x", base, sum[:8])),
		ReadOnly:     readOnly,
		Dependencies: project.expand(project.Read),
		Read:         project.expand(p.Sandbox.Read),
		Write:        project.expand(p.Sandbox.Write),
		Mask:         p.Sandbox.Mask,
		Deny:         project.expand(p.Sandbox.Deny),
		Hide:         []string{filepath.Join(p.host.Home, ".ssh")},
		Own:          slices.Clone(p.host.Own),
	}
	for _, other := range p.Projects {
		if realPath(other.Root) != realPath(project.Root) {
			box.Hide = append(box.Hide, other.Root)
		}
	}
	// The policy may be linked from a repository of dotfiles, which may be a project.
	for _, source := range append([]string{p.host.File(), filepath.Join(p.host.Dir, "policy.d")}, p.Sources[1:]...) {
		target, err := filepath.EvalSymlinks(source)
		if err == nil && !slices.ContainsFunc(box.Own, func(own string) bool { return home.Within(own, target) }) && !home.Within(realPath(p.host.Dir), target) {
			box.Own = append(box.Own, target)
		}
	}
	for _, g := range grants {
		if err := g.addTo(&box, project); err != nil {
			return sandbox.Spec{}, err
		}
	}
	box.Own, box.Read, box.Write, box.State = unique(box.Own), unique(box.Read), unique(box.Write), unique(box.State)
	box.Hosts, box.Ports, box.Sockets = unique(box.Hosts), unique(box.Ports), unique(box.Sockets)
	return box, nil
}

func (g *Grant) addTo(box *sandbox.Spec, project Project) error {
	box.Read = append(box.Read, project.expand(g.Read)...)
	box.Write = append(box.Write, project.expand(g.Write)...)
	box.State = append(box.State, project.expand(g.State)...)
	box.Hosts = append(box.Hosts, g.Hosts...)
	if box.ReadOnly {
		return nil
	}
	// The owner cannot make a folder for each project ahead of time. One inside
	// the project is left alone, since a session may have put a link in its way.
	for _, path := range g.Write {
		if filled := project.fill(path); filled != path && !home.Within(project.Root, filled) {
			if _, err := os.Lstat(filled); err != nil {
				if err := os.MkdirAll(filled, 0o700); err != nil {
					return fmt.Errorf("grant %q: %w", g.Name, err)
				}
			}
		}
	}
	box.Git, box.Network = box.Git || g.Git, box.Network || g.Network
	box.Reveal = append(box.Reveal, g.Reveal...)
	box.Ports = append(box.Ports, g.Ports...)
	for _, kind := range slices.Concat(g.Sockets, g.OptionalSockets) {
		socket, err := sandbox.FindSocket(kind)
		if err == nil {
			box.Sockets = append(box.Sockets, socket)
		} else if slices.Contains(g.Sockets, kind) {
			return fmt.Errorf("grant %q: %w", g.Name, err)
		}
	}
	return nil
}
