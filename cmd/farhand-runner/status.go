package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/text"
	"github.com/farhand/farhand/runner"
	"github.com/farhand/farhand/runner/enrollment"
	"github.com/farhand/farhand/runner/policy"
)

// status is what status --json prints.
type status struct {
	Running  bool            `json:"running"`
	PID      int             `json:"pid,omitempty"`
	Version  string          `json:"version,omitempty"`
	Policy   string          `json:"policy"`
	Problem  string          `json:"problem,omitempty"` // of the policy
	Journal  string          `json:"journal"`
	Links    []linkStatus    `json:"links"`
	Sessions []sessionStatus `json:"sessions"`
}

type linkStatus struct {
	URL       string `json:"url"`
	Machine   string `json:"machine"`
	Connected bool   `json:"connected"`
	Problem   string `json:"problem,omitempty"`
}

type sessionStatus struct {
	ID        string                `json:"id"`
	Name      string                `json:"name"`
	User      string                `json:"user"`
	Project   string                `json:"project"`
	Command   []string              `json:"command"`
	State     protocol.SessionState `json:"state"`
	StartedAt time.Time             `json:"started_at"`
}

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "Show the runner's links and sessions",
		Example: "  farhand-runner status\n  farhand-runner status --all --json",
		Args:    cobra.NoArgs,
	}
	all := cmd.Flags().Bool("all", false, "also show sessions that have ended")
	asJSON := cli.JSONFlag(cmd)
	cmd.RunE = onMachine(func(m machine, cmd *cobra.Command, _ []string) error {
		s, err := m.status(cmd.Context(), *all)
		if err != nil {
			return err
		}
		if *asJSON {
			return cli.PrintJSON(s)
		}
		return s.print()
	})
	return cmd
}

func (m machine) status(ctx context.Context, withEnded bool) (*status, error) {
	report, err := runner.Status(ctx, m.dirs)
	if err != nil {
		return nil, err
	}
	s := &status{
		Running: report.PID != 0, PID: report.PID, Version: report.Version,
		Policy: m.host.File(), Journal: runner.JournalPath(m.dirs), Links: []linkStatus{}, Sessions: []sessionStatus{},
	}
	if _, err := policy.Load(m.host); err != nil {
		s.Problem = err.Error()
	}
	if s.Running {
		for _, l := range report.Links {
			s.Links = append(s.Links, linkStatus{l.URL, l.Machine, l.Connected, l.Problem})
		}
	} else {
		all, _ := enrollment.List(m.dirs) // doctor names a damaged one
		for _, e := range all {
			s.Links = append(s.Links, linkStatus{URL: e.URL, Machine: e.Machine})
		}
	}
	for _, session := range report.Sessions {
		if withEnded || !session.State.Ended() {
			s.Sessions = append(s.Sessions, sessionStatus{
				session.ID, session.Name, session.User, session.Project, session.Command, session.State, time.UnixMilli(session.StartedAt).UTC(),
			})
		}
	}
	return s, nil
}

func (s *status) print() error {
	line := func(subject, format string, args ...any) {
		fmt.Printf("%-8s %s\n", subject, text.Line(fmt.Sprintf(format, args...)))
	}
	switch {
	case s.Running:
		line("runner", "running (pid %d, version %s)", s.PID, s.Version)
	case len(s.Links) == 0:
		line("runner", "not enrolled; run: farhand-runner enroll")
		return nil
	default:
		line("runner", "not running; run: farhand-runner service install, or farhand-runner start")
	}
	for _, l := range s.Links {
		state := strings.TrimSuffix("not connected: "+l.Problem, ": ")
		if l.Connected {
			state = "connected"
		}
		line("relay", "%s as %q, %s", l.URL, l.Machine, state)
	}
	if s.Problem != "" {
		line("policy", "refuses every new session: %s", s.Problem)
	} else {
		line("policy", "%s", s.Policy)
	}
	line("journal", "%s", s.Journal)
	if len(s.Sessions) == 0 {
		line("sessions", "none")
		return nil
	}
	fmt.Println()
	return cli.List(false, s.Sessions, "", "ID NAME USER PROJECT STATE STARTED COMMAND", func(row sessionStatus) []string {
		return []string{row.ID, row.Name, row.User, row.Project, string(row.State), cli.When(row.StartedAt), text.Shorten(text.Command(row.Command...), 60)}
	})
}
