package cli

import (
	"strconv"

	"github.com/spf13/cobra"
)

// EnrollFlags are the flags that farhand-runner enroll and farhand up share.
type EnrollFlags struct {
	Roots, Allow     []string
	Sandbox          string
	Shared, NoAgents bool
}

// Register gives cmd the flags.
func (f *EnrollFlags) Register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&f.Roots, "root", nil, "make `DIR` a project (default: this folder); may be repeated")
	flags.StringArrayVar(&f.Allow, "allow", nil, "allow commands that match `RULE` (default: your shell and build tools); may be repeated")
	flags.StringVar(&f.Sandbox, "sandbox", "", "use this `BACKEND`: bubblewrap, landlock, seatbelt or off (default: the best that works)")
	flags.BoolVar(&f.Shared, "shared", false, "let every operator of the relay use this machine")
	flags.BoolVar(&f.NoAgents, "no-agents", false, "do not set up the coding agents that are installed")
	_ = cmd.MarkFlagDirname("root")
	_ = cmd.RegisterFlagCompletionFunc("sandbox",
		cobra.FixedCompletions([]string{"bubblewrap", "landlock", "seatbelt", "off"}, cobra.ShellCompDirectiveNoFileComp))
}

// Args spells the flags out again, for another program.
func (f *EnrollFlags) Args() []string {
	args := []string{"--sandbox=" + f.Sandbox, "--shared=" + strconv.FormatBool(f.Shared), "--no-agents=" + strconv.FormatBool(f.NoAgents)}
	for _, root := range f.Roots {
		args = append(args, "--root="+root)
	}
	for _, rule := range f.Allow {
		args = append(args, "--allow="+rule)
	}
	return args
}

// Prepared is what farhand-runner prepare tells farhand up.
type Prepared struct {
	Project string `json:"project"` // where a command should start
	Cwd     string `json:"cwd"`
	URL     string `json:"url"` // of the enrollment called LocalMachine, if there is one
	Pin     string `json:"pin"`
	Running bool   `json:"running"` // a runner is
}

// LocalMachine is the name under which farhand up enrolls this machine.
const LocalMachine = "local"
