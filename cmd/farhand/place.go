package main

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/protocol"
)

// place holds the flags that say where a new session runs, and with what.
type place struct {
	name, project, cwd string
	grants             []string
}

func (p *place) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&p.name, "name", "", "a `name` by which to find the session")
	flags.StringVar(&p.project, "project", "", "the `project` to run in (default: the only one, or the one called like this folder)")
	flags.StringVar(&p.cwd, "cwd", "", "the `folder` to start in, relative to the project")
	flags.StringSliceVar(&p.grants, "grant", nil, "ask for a `grant` of the machine's policy (repeatable)")
	_ = cmd.RegisterFlagCompletionFunc("grant", completeGrant)
	_ = cmd.RegisterFlagCompletionFunc("project", completeProject)
}

// localFolder is the name that picks among a machine's projects.
func localFolder() string {
	dir, _ := os.Getwd()
	return filepath.Base(dir)
}

// withProject calls try. If the machine needs to be told a project, it asks for
// one in a terminal, sets *project and tries again.
func withProject(project *string, try func() error) error {
	err := try()
	refusal, ok := errors.AsType[*protocol.Error](err)
	if !ok || refusal.Code != protocol.CodeWhichProject || len(refusal.Choices) == 0 || !cli.Interactive() {
		return err
	}
	choice, err := cli.Pick("which project?", refusal.Choices)
	if err != nil {
		return err
	}
	*project = refusal.Choices[choice]
	return try()
}
