package main

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/client"
	"github.com/farhand/farhand/protocol/text"
)

const auditPage = 1000 // the most that the relay gives at once

func auditCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "Show who did what, and who was refused",
		Long:  "Show the latest events of the relay's audit log, oldest first. The table shortens details; --json does not.",
		Example: `  farhand audit --machine laptop --since 24h
  farhand audit --refused
  farhand audit --user grace --action run --limit 0 --json`,
		Args: cobra.NoArgs,
	}
	filter := url.Values{}
	flags := cmd.Flags()
	for name, usage := range map[string]string{
		"user":    "only what this `USER` did",
		"machine": "only on this `MACHINE`",
		"session": "only in this `SESSION`",
		"action":  "only this `ACTION`, such as run, attach, signin or enroll",
	} {
		flags.Func(name, usage, func(value string) error {
			filter.Set(name, value)
			return nil
		})
	}
	for name, usage := range map[string]string{"since": "from", "until": "before"} {
		flags.Func(name, "only "+usage+" this `TIME`: 2h or 7d ago, 2026-01-31, or RFC 3339", func(value string) error {
			moment, err := parseMoment(value)
			filter.Set(name, moment.Format(time.RFC3339Nano))
			return err
		})
	}
	refused := flags.Bool("refused", false, "only what was refused")
	limit := flags.Uint("limit", 100, "the most events to show; 0 is all")
	asJSON := cli.JSONFlag(cmd)

	cmd.RunE = withClient(func(cmd *cobra.Command, c *client.Client, _ []string) error {
		filter.Set("refused", strconv.FormatBool(*refused))
		// The log has ids. It also outlives sessions, so one that is not found is no error.
		if ref := filter.Get("session"); ref != "" {
			if session, err := c.Session(cmd.Context(), ref); err == nil {
				filter.Set("session", session.ID)
			}
		}
		events, more, err := latestEvents(cmd.Context(), c, filter, *limit)
		if err != nil {
			return err
		}
		if more {
			cli.Noticef("these are the latest %d events; for all, add --limit 0", *limit)
		}
		slices.Reverse(events)
		return cli.List(*asJSON, events, "no events match", "TIME USER FROM ACTION MACHINE SESSION DETAIL", func(e api.AuditEvent) []string {
			if e.Refused {
				e.Action += " (refused)"
			}
			return []string{e.Time.Local().Format(time.DateTime), e.User, e.Address, e.Action, e.Machine, e.Session, text.Shorten(e.Detail, 120)}
		})
	})
	return cmd
}

// latestEvents reads pages, newest first, until it has more than limit or all there are.
func latestEvents(ctx context.Context, c *client.Client, filter url.Values, limit uint) (events []api.AuditEvent, more bool, err error) {
	size := auditPage
	if limit > 0 && limit < auditPage {
		size = int(limit) + 1
	}
	filter.Set("limit", strconv.Itoa(size))
	for {
		page, err := c.Audit(ctx, filter)
		events = append(events, page...)
		if limit > 0 && uint(len(events)) > limit {
			return events[:limit], true, err
		}
		if err != nil || len(page) < size {
			return events, false, err
		}
		filter.Set("before", page[len(page)-1].ID)
	}
}

// parseMoment reads a time, in the local zone unless it names one, or a span before now.
func parseMoment(typed string) (time.Time, error) {
	if span, err := cli.ParseSpan(typed); err == nil {
		return time.Now().Add(-span), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, "2006-01-02T15:04:05", "2006-01-02 15:04", time.DateOnly} {
		if moment, err := time.ParseInLocation(layout, typed, time.Local); err == nil {
			return moment, nil
		}
	}
	return time.Time{}, errors.New("write it like 2h, 7d, 2026-01-31 or 2026-01-31T12:00:00Z")
}
