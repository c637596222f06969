package e2e

import (
	"flag"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/e2e/internal/harness"
)

var updateCommands = flag.Bool("update-commands", false, "rewrite testdata/commands.txt")

// Scripts depend on every line of commands.txt, so a release may add to it and
// never take away. It is read off the manual pages, which hold every command
// and flag that is not hidden.
func TestCommandsAndFlagsStayAsReleased(t *testing.T) {
	t.Parallel()
	const golden = "testdata/commands.txt"
	entry := regexp.MustCompile(`(?m)^\.SS "([a-z -]+?)(?: [^a-z].*)?"$|^\\fB(-.*)\\fR \\fI(.*)\\fR$`)
	var found strings.Builder
	for _, program := range harness.Programs {
		page := harness.Must(t, exec.Command(harness.Bin(t, program), "man"))
		found.WriteString(program + "\n")
		for _, match := range entry.FindAllStringSubmatch(strings.ReplaceAll(page, `\-`, "-"), -1) {
			switch command, names, value := match[1], match[2], match[3]; {
			case command != "":
				found.WriteString(command + "\n")
			case value != "":
				found.WriteString("\t" + names + " VALUE\n")
			default:
				found.WriteString("\t" + names + "\n")
			}
		}
	}
	if *updateCommands {
		harness.WriteFile(t, golden, found.String())
	}
	released, err := os.ReadFile(golden)
	require.NoError(t, err)
	require.Equal(t, string(released), found.String(), "after an addition, run: go test ./e2e -run %s -update-commands", t.Name())
}
