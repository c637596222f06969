package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/farhand/farhand/cmd/farhand-runner/internal/service"
	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/cmd/internal/doctor"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/text"
	"github.com/farhand/farhand/runner"
	"github.com/farhand/farhand/runner/enrollment"
	"github.com/farhand/farhand/runner/policy"
	"github.com/farhand/farhand/runner/sandbox"
)

const editPolicy = "farhand-runner policy edit"

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Find what is wrong, and say how to mend it",
		Long: `Check the relays, the proxy, TLS, the clock, the runner, the policy, its PATH and the
sandbox. The status is 1 if a check fails. For coding agents, run: farhand-agent doctor`,
		Example: "  farhand-runner doctor",
		Args:    cobra.NoArgs,
	}
	asJSON := cli.JSONFlag(cmd)
	cmd.RunE = onMachine(func(m machine, cmd *cobra.Command, _ []string) error {
		c := checkup{machine: m}
		c.relays(cmd.Context())
		c.disk()
		if p := c.policy(); p != nil {
			c.path(p)
			c.grants(p)
			if c.sandbox(p) {
				c.projects(p)
			}
		}
		return c.Print(*asJSON)
	})
	return cmd
}

type checkup struct {
	machine
	doctor.Report
}

func problem(fix, format string, args ...any) error {
	return protocol.Errorf(protocol.CodeInvalid, format, args...).WithHint("%s", fix)
}

func (c *checkup) relays(ctx context.Context) {
	all, err := enrollment.List(c.dirs)
	if err != nil {
		c.Fail("enroll", err)
	} else if len(all) == 0 {
		c.Fail("enroll", errNotEnrolled())
	}
	for _, e := range all {
		if cli.Stopped(e.URL) {
			c.Warn("relay", "your own relay at "+e.URL+" is not running", "start it with farhand up, or forget it: farhand-runner unenroll --force "+e.URL)
		} else {
			c.Relay(ctx, e.Relay())
		}
	}
	if len(all) > 0 {
		c.runner(ctx)
	}
}

func (c *checkup) runner(ctx context.Context) {
	report, err := runner.Status(ctx, c.dirs)
	manager := c.service(nil)
	switch {
	case err != nil:
		c.Fail("runner", err)
		return
	case report.PID == 0 && service.Installed(manager):
		c.Fail("runner", problem("start it with farhand-runner service install, and see why it stopped with: "+manager.Logs(), "the service is not running"))
		return
	case report.PID == 0:
		c.Fail("runner", problem("farhand-runner service install, or in the foreground: farhand-runner start", "not running"))
		return
	case report.Version != protocol.Version():
		c.Warn("runner", fmt.Sprintf("version %s is running, but %s is installed", report.Version, protocol.Version()),
			"restart it, which leaves sessions running: farhand-runner service install")
	default:
		c.OK("runner", "running (pid %d, version %s)", report.PID, report.Version)
	}
	for _, l := range report.Links {
		if l.Connected {
			c.OK("link", "%s as %q", l.URL, l.Machine)
		}
		if l.Connected || cli.Stopped(l.URL) {
			continue
		}
		c.Fail("link", problem("if the relay has removed this machine, run farhand-runner enroll; if only this shell reaches the relay, run farhand-runner service install from it",
			"%s", strings.TrimSuffix("not connected to "+l.URL+": "+l.Problem, ": ")))
	}
}

func (c *checkup) disk() {
	const little = 256 << 20
	var fs unix.Statfs_t
	if unix.Statfs(c.dirs.State, &fs) != nil {
		return
	}
	if err := unix.Access(c.dirs.State, unix.W_OK); err != nil {
		c.Fail("disk", problem("give it back to this account: "+text.Command("sudo", "chown", "-R", c.host.User, c.dirs.State), "cannot write to %s: %v", c.dirs.State, err))
	} else if free := fs.Bavail * uint64(fs.Bsize); free < little {
		c.Warn("disk", fmt.Sprintf("only %d MiB are free for logs in %s", free>>20, c.dirs.State), "free some space, or lower disk under [limits] with: "+editPolicy)
	}
}

func (c *checkup) policy() *policy.Policy {
	p, err := policy.Load(c.host)
	if err != nil {
		c.Fail("policy", err)
		return nil
	}
	c.OK("policy", "%s is valid; users: %s", c.host.Abbreviate(c.host.File()), strings.Join(p.Users, ", "))
	for _, path := range append([]string{c.host.Dir, filepath.Join(c.host.Dir, "policy.d")}, p.Sources...) {
		if info, err := os.Stat(path); err == nil && info.Mode()&0o002 != 0 {
			c.Fail("policy", problem(text.Command("chmod", "go-w", path), "every account can change %s", path))
		}
	}
	if len(p.Users) == 0 {
		c.Fail("policy", problem(`set users = ["me"] with: `+editPolicy, "nobody may use this machine"))
	}
	if len(p.Allow) == 0 {
		c.Fail("policy", problem("farhand-runner allow RULE", "no command is allowed"))
	}
	if len(p.Projects) == 0 {
		c.Fail("policy", problem("farhand-runner project add DIR", "there is no project"))
	}
	return p
}

func (c *checkup) path(p *policy.Policy) {
	missing := p.UnresolvedRules()
	for _, rule := range missing {
		c.Warn("path", fmt.Sprintf("rule %q at %s names a program that is not on the policy's PATH", rule.Text, rule.At),
			"install it, or add its folder to PATH under [env.set] with: "+editPolicy)
	}
	if len(missing) == 0 {
		c.OK("path", "every allowed program is found")
	}
}

func (c *checkup) grants(p *policy.Policy) {
	for _, g := range p.Grants {
		for _, kind := range g.Sockets {
			if _, err := sandbox.FindSocket(kind); err != nil {
				c.Warn("grant", fmt.Sprintf("%s: %v", g.Name, err), protocol.AsError(err).Hint)
			}
		}
		if slices.Contains(g.Sockets, "dbus") {
			c.Warn("grant", g.Name+" is full access: a session bus can start programs outside the box", `keep it at when = "approve"`)
		}
	}
}

func (c *checkup) sandbox(p *policy.Policy) (works bool) {
	backend := p.Sandbox.Backend
	if err := sandbox.Probe(backend); err != nil {
		c.Fail("sandbox", err)
		return false
	}
	best, failures := sandbox.Best()
	switch {
	case backend != best && best != sandbox.Off:
		c.Warn("sandbox", fmt.Sprintf("%s, though %s works here", backend, best), fmt.Sprintf("set backend = %q with: %s", best, editPolicy))
	case len(failures) > 0:
		failure := protocol.AsError(failures[0])
		c.Warn("sandbox", fmt.Sprintf("%s, since a stronger one fails: %s", backend, failure.Message), failure.Hint)
	default:
		c.OK("sandbox", "%s works", backend)
	}
	return true
}

// projects builds each project's box, and looks for the allowed programs in it.
func (c *checkup) projects(p *policy.Policy) {
	for _, project := range p.Projects {
		var box sandbox.Description
		spec, err := p.Box(project)
		if err == nil {
			box, err = sandbox.Describe(spec)
		}
		if err != nil {
			c.Fail("project", err)
			continue
		}
		c.OK("project", "%s at %s", project.Name, c.host.Abbreviate(project.Root))
		if unseen := p.UnseenPrograms(box); len(unseen) > 0 {
			c.Warn("path", fmt.Sprintf("the box of %s does not hold %s", project.Name, strings.Join(unseen, ", ")),
				"add their folders to read under [sandbox] with: "+editPolicy)
		}
	}
}
