package main

import (
	"github.com/spf13/cobra"

	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/runner/policy"
)

func projectCommand() *cobra.Command {
	var name string
	var read []string
	add := &cobra.Command{
		Use:     "add [flags] DIR",
		Short:   "Let sessions start in a folder",
		Example: "  farhand-runner project add .\n  farhand-runner project add ~/src/web --name site --read ~/src/lib",
		Args:    cobra.ExactArgs(1),
		ValidArgsFunction: func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
			return nil, cobra.ShellCompDirectiveFilterDirs
		},
		RunE: onMachine(func(m machine, cmd *cobra.Command, args []string) error {
			root, err := m.folder(args[0])
			for i := 0; i < len(read) && err == nil; i++ {
				read[i], err = m.folder(read[i])
			}
			if err != nil {
				return err
			}
			var project policy.Project
			var added bool
			err = m.edit(cmd, func(e *policy.Editor) (err error) {
				project, added, err = e.AddProject(root, name, read)
				return err
			})
			switch {
			case err != nil:
			case added:
				cli.Noticef("project %q is %s", project.Name, m.host.Abbreviate(root))
			default:
				cli.Noticef("%s is already the project %q", m.host.Abbreviate(root), project.Name)
			}
			return err
		}),
	}
	add.Flags().StringVar(&name, "name", "", "call the project `NAME` (default: as the folder)")
	add.Flags().StringArrayVar(&read, "read", nil, "let its sessions read `DIR`, which it depends on; may be repeated")

	ls := &cobra.Command{Use: "ls", Short: "List the projects", Example: "  farhand-runner project ls --json", Args: cobra.NoArgs}
	asJSON := cli.JSONFlag(ls)
	ls.RunE = onMachine(func(m machine, _ *cobra.Command, _ []string) error {
		p, err := policy.Load(m.host)
		if err != nil {
			return err
		}
		return cli.List(*asJSON, p.Projects, "no projects; add one with: farhand-runner project add DIR", "NAME ROOT",
			func(project policy.Project) []string { return []string{project.Name, project.Root} })
	})

	cmd := &cobra.Command{Use: "project", Short: "Manage the folders in which sessions may start", Example: add.Example}
	cmd.AddCommand(add, ls)
	return cmd
}
