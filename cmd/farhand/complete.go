package main

import (
	"context"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/client"
	"github.com/farhand/farhand/protocol/text"
)

// completionTimeout keeps a dead relay from freezing the shell.
const completionTimeout = 30 * time.Second

// complete offers what list finds, less any word that a shell would not take
// as it is: these come from machines.
func complete(list func(ctx context.Context, c *client.Client, args []string) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
		c, err := loggedIn()
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		defer c.Close()
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		words := slices.DeleteFunc(list(ctx, c, args), func(offer string) bool {
			word, _, _ := strings.Cut(offer, "\t") // a description may follow
			return text.Command(word) != word
		})
		slices.Sort(words)
		return slices.Compact(words), cobra.ShellCompDirectiveNoFileComp
	}
}

// completeMachine completes a first argument that names a machine.
var completeMachine = complete(func(ctx context.Context, c *client.Client, args []string) (names []string) {
	if len(args) == 0 {
		machines, _ := c.Machines(ctx)
		for _, m := range machines {
			names = append(names, m.Name)
		}
	}
	return names
})

// completeSession completes a first argument that names a session.
var completeSession = complete(func(ctx context.Context, c *client.Client, args []string) (names []string) {
	if len(args) == 0 {
		sessions, _ := c.Sessions(ctx, true)
		for _, s := range sessions {
			names = append(names, s.ID, s.Name)
		}
	}
	return names
})

// completeOfMachine completes a flag from the machine in the first argument, or from all.
func completeOfMachine(field func(api.Machine) []string) cobra.CompletionFunc {
	return complete(func(ctx context.Context, c *client.Client, args []string) (words []string) {
		machines, _ := c.Machines(ctx)
		if i := slices.IndexFunc(machines, func(m api.Machine) bool { return len(args) > 0 && m.Name == args[0] }); i >= 0 {
			machines = machines[i : i+1]
		}
		for _, m := range machines {
			words = append(words, field(m)...)
		}
		return words
	})
}

var (
	completeGrant   = completeOfMachine(grantsToAskFor)
	completeProject = completeOfMachine(func(m api.Machine) []string { return m.Projects })
)

// completeFlagsAnywhere is for a command that reads the flags after its first
// argument by itself. Cobra would complete none of those.
func completeFlagsAnywhere(cmd *cobra.Command) *cobra.Command {
	if len(os.Args) > 1 && (os.Args[1] == cobra.ShellCompRequestCmd || os.Args[1] == cobra.ShellCompNoDescRequestCmd) {
		cmd.Flags().SetInterspersed(true)
	}
	return cmd
}
