package main

import (
	"bytes"
	"cmp"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/home"
	"github.com/farhand/farhand/runner/policy"
)

// edit changes a policy that exists, and tells the runner.
func (m machine) edit(cmd *cobra.Command, change func(*policy.Editor) error) error {
	if _, err := os.Stat(m.host.File()); err != nil {
		return errNotEnrolled()
	}
	if err := policy.Edit(m.host, change); err != nil {
		return err
	}
	m.reload(cmd.Context())
	return nil
}

func policyCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "policy", Short: "Edit the policy", Example: "  farhand-runner policy edit"}
	cmd.AddCommand(&cobra.Command{
		Use:   "edit",
		Short: "Edit policy.toml in $VISUAL or $EDITOR",
		Long: `Edit a copy of policy.toml, which takes its place once it is valid.

An invalid copy is kept, and the next edit goes on with it.`,
		Example: "  EDITOR=nano farhand-runner policy edit",
		Args:    cobra.NoArgs,
		RunE:    onMachine(func(m machine, cmd *cobra.Command, _ []string) error { return m.editByHand(cmd) }),
	}, &cobra.Command{
		Use:     "path",
		Short:   "Print where policy.toml is",
		Example: `  cat "$(farhand-runner policy path)"`,
		Args:    cobra.NoArgs,
		RunE: onMachine(func(m machine, _ *cobra.Command, _ []string) error {
			_, err := os.Stdout.WriteString(m.host.File() + "\n")
			return err
		}),
	})
	return cmd
}

func (m machine) editByHand(cmd *cobra.Command) error {
	original, err := os.ReadFile(m.host.File())
	if err != nil {
		return errNotEnrolled()
	}
	draft, err := m.newDraft(original)
	if err != nil {
		return err
	}
	for {
		err := runEditor(draft)
		var edited []byte
		if err == nil {
			edited, err = os.ReadFile(draft)
		}
		if err == nil {
			err = m.edit(cmd, func(e *policy.Editor) error {
				if now, _ := os.ReadFile(m.host.File()); !bytes.Equal(now, original) {
					original = now
					return protocol.Errorf(protocol.CodeConflict, "something else changed %s meanwhile; saving again will undo that", m.host.File())
				}
				return e.Replace(edited)
			})
		}
		if err == nil {
			cli.Noticef("the policy is valid, and applies to new sessions")
			return os.Remove(draft)
		}
		if now, _ := os.ReadFile(draft); bytes.Equal(now, original) {
			_ = os.Remove(draft) // it holds no work
			return err
		}
		if !editAgain(err) {
			return protocol.Errorf(protocol.CodeInvalid, "the policy is unchanged").WithHint("your edit is kept in %s", draft)
		}
	}
}

// newDraft copies the policy to where no box can reach it.
func (m machine) newDraft(original []byte) (string, error) {
	draft := filepath.Join(m.host.Dir, "policy.draft.toml")
	if _, err := os.Stat(draft); err == nil && cli.Interactive() {
		if goOn, err := cli.Confirm("Go on with the edit that was not saved?"); goOn || err != nil {
			return draft, err
		}
	}
	return draft, home.WriteFile(draft, original)
}

func editAgain(problem error) bool {
	cli.Report(problem)
	if !cli.Interactive() {
		return false
	}
	again, _ := cli.Confirm("Edit again?")
	return again
}

func runEditor(file string) error {
	editor := cmp.Or(os.Getenv("VISUAL"), os.Getenv("EDITOR"))
	if editor == "" && cli.Interactive() {
		for _, name := range []string{"editor", "nano", "vi"} {
			if _, err := exec.LookPath(name); err == nil {
				editor = name
				break
			}
		}
	}
	if editor == "" {
		return protocol.Errorf(protocol.CodeInvalid, "there is no editor to run").
			WithHint("set EDITOR, or edit the file that farhand-runner policy path names")
	}
	// Ctrl-C is the editor's to handle.
	keys := make(chan os.Signal, 1)
	signal.Notify(keys, syscall.SIGINT, syscall.SIGQUIT)
	defer signal.Stop(keys)
	// The variable is a shell command by convention, as in "code --wait".
	cmd := exec.Command("/bin/sh", "-c", editor+` "$1"`, "sh", file)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		return protocol.Errorf(protocol.CodeInvalid, "the editor %s failed: %v", editor, err).WithHint("set EDITOR to one that works")
	}
	return nil
}
