package main

import (
	"context"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/text"
	"github.com/farhand/farhand/runner"
	"github.com/farhand/farhand/runner/enrollment"
	"github.com/farhand/farhand/runner/policy"
)

// prepareCommand is the runner's half of farhand up. It is no public interface.
func prepareCommand() *cobra.Command {
	var wishes cli.EnrollFlags
	cmd := &cobra.Command{
		Use:    "prepare [flags] [-- CMD...]",
		Hidden: true,
		RunE: onMachine(func(m machine, cmd *cobra.Command, command []string) error {
			prepared, err := m.prepare(cmd.Context(), wishes, command)
			if err != nil {
				return err
			}
			return cli.PrintJSON(prepared)
		}),
	}
	wishes.Register(cmd)
	return cmd
}

func (m machine) prepare(ctx context.Context, wishes cli.EnrollFlags, command []string) (*cli.Prepared, error) {
	plan, err := m.planPolicy(wishes)
	if err != nil {
		return nil, err
	}
	if len(plan.roots) == 0 {
		p, err := policy.Load(m.host)
		if err != nil {
			return nil, err
		}
		here, err := m.here()
		if _, known := p.ProjectAt(here); err == nil && !known {
			plan.roots = []string{here}
		}
	}
	if err := plan.rehearse(ctx); err != nil {
		return nil, err
	}
	if err := plan.save(); err != nil {
		return nil, err
	}
	if !wishes.NoAgents && (plan.isFirst || len(command) == 0) {
		setUpAgents(ctx)
	}
	p, err := policy.Load(m.host)
	if err != nil {
		return nil, err
	}
	var prepared cli.Prepared
	prepared.Project, prepared.Cwd = startingPoint(p, plan.roots)
	if len(command) > 0 && len(wishes.Allow) == 0 {
		if err := m.allowLikeShell(p, protocol.Start{Command: command, Project: prepared.Project, Cwd: prepared.Cwd}); err != nil {
			return nil, err
		}
	}
	m.reload(ctx)
	all, _ := enrollment.List(m.dirs) // a damaged one is replaced
	for _, e := range all {
		if e.Name == cli.LocalMachine {
			prepared.URL, prepared.Pin = e.URL, e.Pin
		}
	}
	report, err := runner.Status(ctx, m.dirs)
	if err != nil {
		return nil, err
	}
	prepared.Running = report.PID != 0
	return &prepared, nil
}

// startingPoint is the current folder if it is in a project, else the first of
// roots, else nothing.
func startingPoint(p *policy.Policy, roots []string) (project, cwd string) {
	here, _ := os.Getwd()
	for _, dir := range append([]string{here}, roots...) {
		if found, ok := p.ProjectAt(dir); ok {
			root, _ := filepath.EvalSymlinks(found.Root)
			dir, _ = filepath.EvalSymlinks(dir)
			cwd, _ = filepath.Rel(root, dir)
			return found.Name, cwd
		}
	}
	return "", ""
}

// allowLikeShell allows the program that the owner has just typed, but only
// where the shell is allowed, which could run it anyway.
func (m machine) allowLikeShell(p *policy.Policy, start protocol.Start) error {
	decide := func(command []string) error {
		request := ownRequest(p, start)
		request.Start.Command = command
		_, err := p.Decide(request)
		return err
	}
	if !protocol.HasCode(decide(start.Command), protocol.CodeForbidden) || decide(nil) != nil {
		return nil
	}
	program := start.Command[0]
	if !filepath.IsAbs(program) && filepath.Base(program) != program {
		program = "./" + filepath.Join(start.Cwd, program)
	}
	return policy.Edit(m.host, func(e *policy.Editor) error {
		added, err := e.Allow(text.Command(program))
		if added && err == nil {
			cli.Noticef("allowed %q", program)
		}
		return err
	})
}
