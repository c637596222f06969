package main

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/farhand/farhand/cmd/farhand-runner/internal/service"
	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/runner"
	"github.com/farhand/farhand/runner/enrollment"
	"github.com/farhand/farhand/runner/policy"
)

func startCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "start",
		Short: "Run the runner in the foreground",
		Long: `Run the runner in the foreground. It dials every relay that this machine is
enrolled with, and listens on no port. Stopping it leaves sessions running.

The status is 78 if the machine is not enrolled, or every relay has removed it.`,
		Example: "  farhand-runner start",
		Args:    cobra.NoArgs,
		RunE: onMachine(func(m machine, cmd *cobra.Command, _ []string) error {
			if all, err := enrollment.List(m.dirs); len(all) == 0 {
				cli.Report(cmp.Or(err, errNotEnrolled()))
				return cli.Status(service.StatusNotEnrolled)
			}
			// A broken policy refuses sessions until it is mended, which needs no restart.
			if _, err := policy.Load(m.host); err != nil {
				cli.Report(err)
			}
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM)
			defer stop()
			err := runner.Run(ctx, runner.Config{Dirs: m.dirs, Logger: slog.New(slog.NewTextHandler(os.Stderr, nil))})
			if protocol.HasCode(err, protocol.CodeUnauthorized) {
				cli.Report(err)
				return cli.Status(service.StatusNotEnrolled)
			}
			return err
		}),
	}
}

func stopCommand() *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:     "stop [--all]",
		Short:   "Stop the runner, and leave its sessions running",
		Example: "  farhand-runner stop\n  farhand-runner stop --all",
		Args:    cobra.NoArgs,
		RunE: onMachine(func(m machine, cmd *cobra.Command, _ []string) error {
			err := runner.Stop(cmd.Context(), m.dirs, all)
			if errors.Is(err, runner.ErrNotRunning) {
				cli.Noticef("the runner is not running")
			} else if err != nil {
				return err
			}
			m.mentionSessions(cmd.Context())
			return nil
		}),
	}
	cmd.Flags().BoolVar(&all, "all", false, "end every session too")
	return cmd
}

func (m machine) mentionSessions(ctx context.Context) {
	if report, err := runner.Status(ctx, m.dirs); err == nil && len(liveSessions(report)) > 0 {
		cli.Noticef("sessions still running: %d; to end them: farhand-runner stop --all", len(liveSessions(report)))
	}
}

func liveSessions(report *runner.Report) (live []protocol.Session) {
	for _, s := range report.Sessions {
		if !s.State.Ended() {
			live = append(live, s)
		}
	}
	return live
}
