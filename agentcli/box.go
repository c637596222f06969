package agentcli

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/farhand/farhand/agentcli/internal/driver"
	"github.com/farhand/farhand/protocol/agent"
)

// box is the sandbox's description of itself in FARHAND_SANDBOX. It is empty with no runner.
type box struct {
	Backend  string
	Project  string
	ReadOnly bool `json:"read_only"`
	Writable []string
	Masked   []string
	Denied   []string
	Network  string
	Hosts    []string
	Ports    []int
	Sockets  []string
	Grants   []struct {
		Name, When string
		Active     bool
	}
}

func readBox(env driver.Env) (b box) {
	if json.Unmarshal([]byte(env.Get("FARHAND_SANDBOX")), &b) != nil {
		return box{} // so the agent keeps its own sandbox
	}
	return b
}

func (b box) confined() bool { return b.Backend != "" && b.Backend != "off" }

// withheld lists the grants that a person could add.
func (b box) withheld() (names []string) {
	for _, g := range b.Grants {
		if !g.Active && g.When != "always" && !b.ReadOnly {
			names = append(names, g.Name)
		}
	}
	return names
}

// explain tells the model where it is, so that it reports a limit and does not fight it.
func (b box) explain(env driver.Env) string {
	var out strings.Builder
	say := func(format string, args ...any) { fmt.Fprintf(&out, format+"\n", args...) }
	list := func(label string, items []string) {
		if len(items) > 0 {
			say("%s: %q.", label, items[:min(len(items), 20)])
		}
	}
	say("# Your environment")
	say("You run through Farhand. The person who directs you may be away from this machine, and may be slow to answer approvals.")
	for _, tool := range []string{"rg", "fd"} {
		if env.LookPath(tool) != "" {
			say("%s is on your PATH.", tool)
		} else {
			say("%s is not on your PATH.", tool)
		}
	}
	if !b.confined() {
		return out.String()
	}
	if b.ReadOnly {
		say("You are in a read-only %s sandbox that holds the project %q. Nothing can be changed.", b.Backend, b.Project)
		return out.String()
	}
	say("You are in a %s sandbox that holds the project %q and little else. An approval does not widen it.", b.Backend, b.Project)
	say("Network access is never implicit: it comes only from a grant.")
	switch b.Network {
	case "host":
		say("This session has the machine's full network.")
	case "filtered":
		say("This session reaches only these, through the proxy in HTTPS_PROXY: hosts %q, loopback ports %v.", b.Hosts, b.Ports)
	default:
		say("This session has no network.")
	}
	say("A withheld grant is the first explanation for a credential, connection or read-only error. " +
		"Do not work around it: say which grant you need, and why.")
	var active []string
	for _, g := range b.Grants {
		if g.Active && g.Name != agent.Claude && g.Name != agent.Codex {
			active = append(active, g.Name)
		}
	}
	list("Grants in force", active)
	if withheld := b.withheld(); len(withheld) > 0 {
		say("Grants that a person could add with `farhand restart SESSION --grant NAME`, which keeps this conversation: %s.", strings.Join(withheld, ", "))
	} else {
		say("There are no further grants; only the machine's owner can define one.")
	}
	list("Sockets", b.Sockets)
	list("Masked files, which read as empty", b.Masked)
	list("Hidden paths", b.Denied)
	list("Writable", b.Writable)
	return out.String()
}

// symptoms pair what a refused command prints with the standard grants that cure it.
var symptoms = []struct {
	pattern *regexp.Regexp
	grants  []string
}{
	{regexp.MustCompile(`\.git\b.*(Read-only file system|Operation not permitted|Permission denied)`), []string{"git"}},
	{regexp.MustCompile(`Permission denied \(publickey|Could not read from remote repository|could not read Username`), []string{"push"}},
	{regexp.MustCompile(`(?i)could not resolve|name resolution|network is unreachable|no such host|EAI_AGAIN|ENOTFOUND|` +
		`tunnel (connection )?failed|proxyconnect|403 Forbidden|": Forbidden`), []string{"packages", "network"}},
}

// remedies lists the withheld grants that might cure a command's failure.
func (b box) remedies(output string) (grants []string) {
	if !b.confined() {
		return nil
	}
	output, _ = shorten(output, 16<<10)
	for _, symptom := range symptoms {
		if symptom.pattern.MatchString(output) {
			grants = append(grants, symptom.grants...)
		}
	}
	withheld := b.withheld()
	return slices.DeleteFunc(grants, func(name string) bool { return !slices.Contains(withheld, name) })
}
