package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/farhand/farhand/protocol"
)

// manualCommand prints the program's manual page, which is made of its help so
// that the two cannot drift apart.
func manualCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "man",
		Short:  "Print the manual page",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var page strings.Builder
			writeManual(&page, cmd.Root())
			_, err := fmt.Print(page.String())
			return err
		},
	}
}

func writeManual(w io.Writer, root *cobra.Command) {
	name := roff(root.Name())
	fmt.Fprintf(w, ".TH %s 1 \"\" \"Farhand %s\"\n.nh\n.ad l\n", strings.ToUpper(name), roff(protocol.Version()))
	fmt.Fprintf(w, ".SH NAME\n%s \\- %s\n.SH SYNOPSIS\n.B %[1]s\n.I command\n[flags]\n.SH DESCRIPTION\n", name, roff(root.Short))
	writeHelp(w, root)
	fmt.Fprintln(w, ".SH COMMANDS")
	writeCommands(w, root)
	fmt.Fprint(w, `.SH ENVIRONMENT
.TP
.B FARHAND_HOME
Keep all files under this folder, in place of the XDG folders.
.SH SEE ALSO
.BR farhand (1),
.BR farhand\-agent (1),
.BR farhand\-relay (1),
.BR farhand\-runner (1)
`)
}

func writeCommands(w io.Writer, parent *cobra.Command) {
	for _, cmd := range parent.Commands() {
		if !cmd.IsAvailableCommand() || cmd.Name() == "completion" {
			continue
		}
		fmt.Fprintf(w, ".SS \"%s\"\n", roff(parent.CommandPath()+" "+cmd.Use))
		writeHelp(w, cmd)
		writeCommands(w, cmd)
	}
}

func writeHelp(w io.Writer, cmd *cobra.Command) {
	description := cmd.Long
	if description == "" {
		description = cmd.Short + "."
	}
	for paragraph := range strings.SplitSeq(strings.TrimSpace(description), "\n\n") {
		fmt.Fprintf(w, "%s\n.PP\n", roff(paragraph))
	}
	cmd.NonInheritedFlags().VisitAll(func(flag *pflag.Flag) {
		if flag.Hidden || flag.Name == "help" {
			return
		}
		value, usage := pflag.UnquoteUsage(flag)
		names := "--" + flag.Name
		if flag.Shorthand != "" {
			names = "-" + flag.Shorthand + ", " + names
		}
		if !strings.Contains("|false|0|0s|[]||", "|"+flag.DefValue+"|") {
			usage += " (default: " + flag.DefValue + ")"
		}
		fmt.Fprintf(w, ".TP\n\\fB%s\\fR \\fI%s\\fR\n%s\n", roff(names), roff(value), roff(usage))
	})
	if cmd.Example != "" {
		fmt.Fprintf(w, ".PP\n.EX\n%s\n.EE\n", roff(cmd.Example))
	}
}

// roff keeps text from being read as markup, and dashes and quotes fit for pasting.
func roff(text string) string {
	var b strings.Builder
	for i, c := range text {
		switch escape := map[rune]string{'\\': `\e`, '-': `\-`, '\'': `\(aq`, '"': `\(dq`, '`': `\(ga`, '~': `\(ti`}[c]; {
		case escape != "":
			b.WriteString(escape)
		case c == '.' && (i == 0 || text[i-1] == '\n'):
			b.WriteString(`\&.`)
		case c > '~':
			fmt.Fprintf(&b, `\[u%04X]`, c)
		default:
			b.WriteRune(c)
		}
	}
	return b.String()
}
