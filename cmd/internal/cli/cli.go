// Package cli gives Farhand's programs one voice. Results go to stdout. Notices
// and errors go to stderr, in lower case after the program's name, and an error
// is followed by its fix.
package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/text"
)

// Exit statuses of commands that do not report a session's.
const (
	statusFailed = 1
	statusUsage  = 2
)

var program = "farhand"

// Status is an error that only sets the exit status. It prints nothing.
type Status int

func (s Status) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// ReportsSession marks a command that exits with a session's status, so that its
// own failures are told apart from the command's: 125, 126 or 127.
func ReportsSession(cmd *cobra.Command) *cobra.Command {
	cmd.Annotations = map[string]string{reportsSession: ""}
	return cmd
}

const reportsSession = "reports-session"

// Main runs a program and exits.
func Main(root *cobra.Command) {
	program = root.Name()
	root.Version = protocol.Version()
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return Usagef(cmd, "%v", err) })
	root.AddCommand(manualCommand())
	refuseUnknown(root)
	cmd, err := root.ExecuteC()
	if err == nil {
		os.Exit(0)
	}
	if status, ok := errors.AsType[Status](err); ok {
		os.Exit(int(status))
	}
	Report(err)
	if _, ok := cmd.Annotations[reportsSession]; ok {
		os.Exit(protocol.AsError(err).Status())
	}
	if _, ok := errors.AsType[usageError](err); ok {
		os.Exit(statusUsage)
	}
	os.Exit(statusFailed)
}

// refuseUnknown makes stray words a usage error everywhere. Cobra alone answers
// a mistyped subcommand with the help and status 0.
func refuseUnknown(cmd *cobra.Command) {
	if !cmd.Runnable() {
		cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	}
	check := cmd.Args
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if check != nil && check(cmd, args) == nil || check == nil && (len(args) == 0 || !cmd.HasSubCommands()) {
			return nil
		}
		if !cmd.HasSubCommands() || len(args) == 0 {
			return Usagef(cmd, "usage: %s", cmd.UseLine())
		}
		var names []string
		for _, sub := range cmd.Commands() {
			names = append(names, sub.Name())
		}
		if nearest := text.Nearest(args[0], names); nearest != "" {
			return Usagef(cmd, "unknown command %q; did you mean %q?", args[0], nearest)
		}
		return Usagef(cmd, "unknown command %q", args[0])
	}
	for _, sub := range cmd.Commands() {
		refuseUnknown(sub)
	}
}

type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

// Usagef is an error in how cmd was called.
func Usagef(cmd *cobra.Command, format string, args ...any) error {
	return usageError{protocol.Errorf(protocol.CodeInvalid, format, args...).WithHint("see %s --help", cmd.CommandPath())}
}

// Report prints an error and its fix.
func Report(err error) {
	failure := protocol.AsError(err)
	Noticef("%s", failure.Message)
	if failure.Hint != "" {
		Noticef("hint: %s", failure.Hint)
	}
}

// Noticef prints a line on stderr, also on a raw terminal. It escapes control
// characters, so what it is given may come from anywhere.
func Noticef(format string, args ...any) {
	line := program + ": " + text.Lines(fmt.Sprintf(format, args...)) + "\n"
	if isRaw(os.Stderr) {
		line = strings.ReplaceAll(line, "\n", "\r\n")
	}
	_, _ = os.Stderr.WriteString(line)
}
