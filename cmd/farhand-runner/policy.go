package main

import (
	"bytes"
	"cmp"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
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
		answer, err := cli.Ask("Go on with the edit that was not saved? [Y/n]")
		if err != nil || !strings.HasPrefix(strings.ToLower(answer), "n") {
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
	answer, err := cli.Ask("Edit again? [Y/n]")
	return err == nil && !strings.HasPrefix(strings.ToLower(answer), "n")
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
