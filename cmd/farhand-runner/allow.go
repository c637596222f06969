package main

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/runner/policy"
)

func allowCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "allow RULE",
		Short: "Allow a command",
		Long: `Add a rule to the policy's allow list.

A rule of one word allows that program with any arguments. Further words must match
one for one: * matches within a word, but not a / or a leading -, and a last ...
matches all that remains. The rule * allows anything. Several arguments make one rule.`,
		Example: `  farhand-runner allow rsync
  farhand-runner allow 'go test ...'
  farhand-runner allow './scripts/*.sh'`,
		Args: cobra.MinimumNArgs(1),
		RunE: onMachine(func(m machine, cmd *cobra.Command, words []string) error {
			rule := joinRule(words)
			var added bool
			err := m.edit(cmd, func(e *policy.Editor) (err error) {
				added, err = e.Allow(rule)
				return err
			})
			switch {
			case err != nil:
			case added:
				cli.Noticef("allowed %q", rule)
			default:
				cli.Noticef("%q is allowed already", rule)
			}
			return err
		}),
	}
	cmd.Flags().SetInterspersed(false)
	return cmd
}

// joinRule makes one rule of several arguments, each of which stays one word.
func joinRule(words []string) string {
	if len(words) == 1 {
		return words[0]
	}
	escape := strings.NewReplacer(`\`, `\\`, " ", `\ `, "\t", "\\\t", "\n", "\\\n", `"`, `\"`, "'", `\'`)
	escaped := make([]string, len(words))
	for i, word := range words {
		escaped[i] = cmp.Or(escape.Replace(word), "''")
	}
	return strings.Join(escaped, " ")
}
