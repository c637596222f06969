package main

import (
	"cmp"
	"context"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/client"
	"github.com/farhand/farhand/protocol/transfer"
)

func cpCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cp SOURCE... DESTINATION",
		Short: "Copy files to or from a machine",
		Long: `Copy files to or from a machine, with their modes and times.

One side is MACHINE:PATH, where PATH is relative to the project. A copy to an
existing folder goes into it; a source that ends in /. stands for its content.
A file gets its name only once it is whole, and a copy that was cut goes on
where it stopped.`,
		Example: `  farhand cp notes.md laptop:docs/
  farhand cp -r laptop:dist .
  farhand cp -r --project api src/. laptop:src`,
		Args: cobra.MinimumNArgs(2),
		ValidArgsFunction: func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
			names, _ := completeMachine(cmd, nil, typed)
			var offers []string
			for _, name := range names {
				if typed != "" && strings.HasPrefix(name, typed) {
					offers = append(offers, name+":")
				}
			}
			if offers == nil {
				return nil, cobra.ShellCompDirectiveDefault
			}
			return offers, cobra.ShellCompDirectiveNoSpace
		},
	}
	options := client.CopyOptions{Near: localFolder()}
	cmd.Flags().BoolVarP(&options.Recursive, "recursive", "r", false, "copy folders")
	cmd.Flags().StringVar(&options.Project, "project", "", "the machine's `project` (default: the only one, or the one called like this folder)")
	quiet := cmd.Flags().BoolP("quiet", "q", false, "show no progress bar")
	_ = cmd.RegisterFlagCompletionFunc("project", completeProject)
	cmd.RunE = withClient(func(cmd *cobra.Command, c *client.Client, args []string) error {
		sources, to := args[:len(args)-1], parseLocation(args[len(args)-1])
		for _, source := range sources {
			if (parseLocation(source).machine == "") == (to.machine == "") {
				return cli.Usagef(cmd, "exactly one side of a copy is MACHINE:PATH; write a local name that has a colon as ./NAME")
			}
		}
		options.Into = len(sources) > 1
		ctx, stop := untilInterrupted(cmd.Context())
		defer stop()
		failed := 0
		for _, source := range sources {
			err := withProject(&options.Project, func() error {
				result, err := copyOne(ctx, c, parseLocation(source), to, options, !*quiet && cli.IsTerminal(os.Stderr))
				failed += result.Failed
				return err
			})
			if err != nil {
				return err
			}
		}
		if failed > 0 {
			return protocol.Errorf(protocol.CodeForbidden, "the copy is incomplete: %d of its files and folders could not be read", failed)
		}
		return nil
	})
	return cmd
}

// location is a path on a machine or, without one, here.
type location struct{ machine, path string }

func parseLocation(arg string) location {
	machine, path, found := strings.Cut(arg, ":")
	if !found || !protocol.ValidName(machine) {
		return location{path: arg}
	}
	return location{machine, cmp.Or(path, ".")}
}

func copyOne(ctx context.Context, c *client.Client, from, to location, options client.CopyOptions, showProgress bool) (result transfer.Result, err error) {
	bar := newProgressBar(from.path, showProgress)
	cut := false
	options.OnProgress = func(p transfer.Progress) {
		cut = false
		bar.update(p)
	}
	options.OnSkip = func(path, reason string) {
		bar.clear()
		cli.Noticef("left out %s: %s", path, reason)
	}
	options.OnBreak = func(cause error) {
		if !cut {
			bar.clear()
			cli.Noticef("reconnecting: %v", cause)
		}
		cut = true
	}
	if to.machine != "" {
		result, err = c.Upload(ctx, to.machine, from.path, to.path, options)
	} else {
		result, err = c.Download(ctx, from.machine, from.path, to.path, options)
	}
	bar.clear()
	switch {
	case err == nil:
		bar.finish(result.Progress)
	case ctx.Err() != nil && result.Bytes > 0:
		cli.Noticef("stopped; the same command goes on from here")
	}
	return result, err
}
