package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/runner/enrollment"
)

func unenrollCommand() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:   "unenroll [RELAY]",
		Short: "Leave a relay",
		Long: `Have a relay remove this machine, and forget its credential. The policy stays.

With several relays, name one by its address or by this machine's name there.`,
		Example: "  farhand-runner unenroll\n  farhand-runner unenroll https://relay.example:7480",
		Args:    cobra.MaximumNArgs(1),
		RunE: onMachine(func(m machine, cmd *cobra.Command, args []string) error {
			e, err := m.chooseEnrollment(args)
			if err != nil {
				return err
			}
			if err := e.Leave(cmd.Context()); err != nil {
				if !force {
					return protocol.AsError(err).WithHint("to forget the relay without telling it, add --force")
				}
				cli.Noticef("the relay was not told (%v); there, run: farhand machines rm %s", err, e.Machine)
			}
			if err := e.Forget(m.dirs); err != nil {
				return err
			}
			m.reload(cmd.Context())
			cli.Noticef("left %s", e.URL)
			m.mentionSessions(cmd.Context())
			return nil
		}),
	}
	cmd.Flags().BoolVar(&force, "force", false, "forget the relay even if it cannot be reached")
	return cmd
}

func (m machine) chooseEnrollment(args []string) (enrollment.Enrollment, error) {
	all, err := enrollment.List(m.dirs)
	if len(all) == 0 {
		if err == nil {
			err = errNotEnrolled()
		}
		return enrollment.Enrollment{}, err
	}
	var matches []enrollment.Enrollment
	var addresses []string
	for _, e := range all {
		addresses = append(addresses, e.URL)
		_, bare, _ := strings.Cut(e.URL, "://")
		if len(args) == 0 || slices.Contains([]string{e.URL, bare, e.Machine}, strings.TrimRight(args[0], "/")) {
			matches = append(matches, e)
		}
	}
	if len(matches) != 1 {
		return enrollment.Enrollment{}, protocol.Errorf(protocol.CodeInvalid, "this machine is enrolled with %s", strings.Join(addresses, " and ")).
			WithHint("name the one to leave: farhand-runner unenroll %s", addresses[0])
	}
	return matches[0], nil
}
