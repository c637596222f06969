package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/farhand/farhand/cmd/farhand-runner/internal/setup"
	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/text"
	"github.com/farhand/farhand/runner/policy"
	"github.com/farhand/farhand/runner/sandbox"
)

// A policyPlan is what enrolling will do to the policy.
type policyPlan struct {
	machine
	wishes  cli.EnrollFlags
	roots   []string
	backend sandbox.Backend // to switch to, if any
	isFirst bool            // there is no policy yet
	first   []byte          // the text to begin with then
}

// planPolicy checks the flags, so that a slip shows before a token is asked for.
func (m machine) planPolicy(wishes cli.EnrollFlags) (*policyPlan, error) {
	draft, err := policy.Draft(m.host)
	if err != nil {
		return nil, err
	}
	if _, err := draft.Policy(); err != nil {
		return nil, err
	}
	plan := &policyPlan{machine: m, wishes: wishes, backend: sandbox.Backend(wishes.Sandbox), isFirst: len(draft.Text()) == 0}
	if wishes.Sandbox != "" && !slices.Contains(sandbox.Backends(), plan.backend) {
		return nil, protocol.Errorf(protocol.CodeInvalid, "there is no sandbox %q", wishes.Sandbox).
			WithHint("choose bubblewrap, landlock, seatbelt or off")
	}
	for _, rule := range wishes.Allow {
		if _, err := draft.Allow(rule); err != nil {
			return nil, err
		}
	}
	for _, dir := range wishes.Roots {
		root, err := m.folder(dir)
		if err != nil {
			return nil, err
		}
		plan.roots = append(plan.roots, root)
	}
	if plan.isFirst && len(plan.roots) == 0 {
		here, err := m.here()
		if err != nil {
			return nil, err
		}
		plan.roots = []string{here}
	}
	return plan, nil
}

// folder turns a folder as it was typed into an absolute path.
func (m machine) folder(typed string) (string, error) {
	path := typed
	if path == "~" || strings.HasPrefix(path, "~/") { // no shell expands --root=~/src
		path = m.host.Home + path[1:]
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	if info, err := os.Stat(path); typed == "" || err != nil || !info.IsDir() {
		return "", protocol.Errorf(protocol.CodeNotFound, "%q is not a folder", typed).WithHint("make it first, or correct the path")
	}
	return path, nil
}

// here is the current folder, unless that is too much to expose by default.
func (m machine) here() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	resolved, _ := filepath.EvalSymlinks(dir)
	home, _ := filepath.EvalSymlinks(m.host.Home)
	if rel, err := filepath.Rel(resolved, home); resolved == "/" || err == nil && filepath.IsLocal(rel) {
		return "", protocol.Errorf(protocol.CodeInvalid, "%s holds your whole home folder, so it is not made a project by default", dir).
			WithHint("run this in a project's folder, or name one with --root DIR")
	}
	return dir, nil
}

// rehearse does all the work that can fail, and changes nothing.
func (p *policyPlan) rehearse(ctx context.Context) (err error) {
	switch {
	case p.backend != "":
		err = sandbox.Probe(p.backend)
	case p.isFirst:
		p.backend, err = bestBackend()
	}
	if err != nil {
		return err
	}
	if p.isFirst {
		self, _ := cli.Beside("farhand-runner")
		choices := setup.Choices{Backend: p.backend, Allow: p.wishes.Allow, Roots: p.roots, Programs: filepath.Dir(self)}
		if p.first, err = setup.Policy(ctx, p.host, choices); err != nil {
			return err
		}
	}
	draft, err := policy.Draft(p.host)
	if err == nil {
		_, err = p.apply(draft)
	}
	return err
}

// bestBackend says how to get each stronger one than it returns. It never
// settles for no sandbox: that takes the owner's word.
func bestBackend() (sandbox.Backend, error) {
	best, failures := sandbox.Best()
	for _, failure := range failures {
		cli.Report(failure)
	}
	if best == sandbox.Off || best == "" {
		return "", protocol.Errorf(protocol.CodeUnsupported, "no sandbox works on this machine").
			WithHint("mend one as above, or add --sandbox off to give sessions all that your account can reach")
	}
	return best, nil
}

// apply returns a line for each change.
func (p *policyPlan) apply(e *policy.Editor) (changes []string, err error) {
	if len(e.Text()) == 0 {
		if err := e.Replace(p.first); err != nil {
			return nil, err
		}
	}
	before, err := e.Policy()
	if err != nil {
		return nil, err
	}
	for _, root := range p.roots {
		project, added, err := e.AddProject(root, "", nil)
		if err != nil {
			return nil, err
		}
		if added {
			changes = append(changes, fmt.Sprintf("project %q is %s", project.Name, p.host.Abbreviate(root)))
		}
	}
	for _, rule := range p.wishes.Allow {
		added, err := e.Allow(rule)
		if err != nil {
			return nil, err
		}
		if added {
			changes = append(changes, fmt.Sprintf("allowed %q", rule))
		}
	}
	if p.wishes.Shared && !slices.Contains(before.Users, policy.Everyone) {
		if err := e.AddUser(policy.Everyone); err != nil {
			return nil, err
		}
		changes = append(changes, "every operator of the relay may use this machine")
	}
	if p.backend != "" && (p.isFirst || p.backend != before.Sandbox.Backend) {
		if err := e.SetBackend(p.backend); err != nil {
			return nil, err
		}
		changes = append(changes, describeBackend(p.backend))
	}
	return changes, nil
}

func describeBackend(backend sandbox.Backend) string {
	if backend == sandbox.Off {
		return "the sandbox is off: a session can reach all that your account can"
	}
	description := "the sandbox is " + string(backend)
	if gaps := backend.Gaps(); len(gaps) > 0 {
		description += ", with these gaps, which the policy accepts:"
		for _, gap := range gaps {
			description += fmt.Sprintf("\n  %s: %s", gap, gap.Meaning())
		}
	}
	return description
}

func (p *policyPlan) save() error {
	var changes []string
	var saved *policy.Policy
	err := policy.Edit(p.host, func(e *policy.Editor) (err error) {
		if changes, err = p.apply(e); err == nil {
			saved, err = e.Policy()
		}
		return err
	})
	if err != nil {
		return err
	}
	if p.isFirst {
		cli.Noticef("wrote %s", p.host.Abbreviate(p.host.File()))
		changes = append(changes, "allowed: "+text.Command(ruleTexts(saved.Allow)...))
		if p.exposesKeys(saved) {
			changes = append(changes, "no ssh-agent is running, so --grant push shows a session your private keys")
		}
	}
	for _, change := range changes {
		cli.Noticef("%s", change)
	}
	return nil
}

func (p *policyPlan) exposesKeys(saved *policy.Policy) bool {
	return slices.ContainsFunc(saved.Grants, func(g *policy.Grant) bool {
		return slices.ContainsFunc(g.Read, func(path string) bool {
			return strings.HasPrefix(path, filepath.Join(p.host.Home, ".ssh", "id_")) && !strings.HasSuffix(path, ".pub")
		})
	})
}

func ruleTexts(rules []policy.Rule) []string {
	texts := make([]string, len(rules))
	for i, rule := range rules {
		texts[i] = rule.Text
	}
	return texts
}
