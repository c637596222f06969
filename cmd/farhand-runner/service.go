package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/farhand/farhand/cmd/farhand-runner/internal/service"
	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/runner"
	"github.com/farhand/farhand/runner/enrollment"
	"github.com/farhand/farhand/runner/policy"
)

func serviceCommand() *cobra.Command {
	var printOnly bool
	install := &cobra.Command{
		Use:   "install [--print]",
		Short: "Start the runner now, and at every boot or login",
		Long: `Install the runner as a systemd user unit or a launchd agent, and start it.

The service keeps this shell's proxy settings, and the variables that the policy
passes to sessions, in a file that only you can read. Run this again after an
upgrade, or when one of them changes. Sessions go on through the restart.`,
		Example: "  farhand-runner service install",
		Args:    cobra.NoArgs,
		RunE: onMachine(func(m machine, cmd *cobra.Command, _ []string) error {
			if printOnly {
				_, err := fmt.Print(m.service(nil).Definition())
				return err
			}
			return m.installService(cmd.Context())
		}),
	}
	install.Flags().BoolVar(&printOnly, "print", false, "print the unit or agent, and install nothing")

	uninstall := &cobra.Command{
		Use:     "uninstall",
		Short:   "Stop and remove the service; sessions go on",
		Example: "  farhand-runner service uninstall",
		Args:    cobra.NoArgs,
		RunE: onMachine(func(m machine, cmd *cobra.Command, _ []string) error {
			manager := m.service(nil)
			if !service.Installed(manager) {
				cli.Noticef("no service is installed")
				return nil
			}
			if err := manager.Uninstall(cmd.Context()); err != nil {
				return err
			}
			cli.Noticef("removed %s", m.host.Abbreviate(manager.File()))
			m.mentionSessions(cmd.Context())
			return nil
		}),
	}
	cmd := &cobra.Command{Use: "service", Short: "Keep the runner running", Example: install.Example}
	cmd.AddCommand(install, uninstall)
	return cmd
}

func (m machine) service(env map[string]string) service.Manager {
	return service.Service{Program: lastingPath(), State: m.dirs.State, Host: m.host, Env: env}.Manager()
}

// lastingPath prefers the name on PATH, which a package manager keeps across
// upgrades, to the versioned file behind it.
func lastingPath() string {
	self, _ := os.Executable()
	if onPath, err := exec.LookPath("farhand-runner"); err == nil && filepath.IsAbs(onPath) {
		mine, _ := os.Stat(self)
		if theirs, _ := os.Stat(onPath); mine != nil && theirs != nil && os.SameFile(mine, theirs) {
			return onPath
		}
	}
	return self
}

func (m machine) installService(ctx context.Context) error {
	if all, err := enrollment.List(m.dirs); len(all) == 0 {
		return cmp.Or(err, errNotEnrolled())
	}
	p, err := policy.Load(m.host)
	if err != nil {
		return err
	}
	manager := m.service(service.Environment(m.host, p))
	if err := manager.Available(ctx); err != nil {
		return err
	}
	// A runner that was started by hand would keep the service's out.
	if err := runner.Stop(ctx, m.dirs, false); err != nil && !errors.Is(err, runner.ErrNotRunning) {
		return err
	}
	notes, err := manager.Install(ctx)
	if err != nil {
		return err
	}
	cli.Noticef("installed %s", m.host.Abbreviate(manager.File()))
	if passed := p.Passed(); len(passed) > 0 {
		cli.Noticef("the service keeps this shell's %s", strings.Join(slices.Sorted(maps.Keys(passed)), ", "))
	}
	for _, note := range notes {
		cli.Noticef("%s", note)
	}
	if !m.awaitRunner(ctx) {
		return protocol.Errorf(protocol.CodeUnavailable, "the service does not start").WithHint("see why with: %s", manager.Logs())
	}
	cli.Noticef("the runner is running; see its links with: farhand-runner status")
	return nil
}

func (m machine) awaitRunner(ctx context.Context) bool {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if report, err := runner.Status(ctx, m.dirs); err == nil && report.PID != 0 {
			return true
		}
	}
	return false
}
