// Package notify tells users that something waits for them: by mail, webhook,
// ntfy or Web Push. A message goes into an outbox in the same transaction as the
// change that it reports, and is delivered from there at least once.
package notify

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/text"
	"github.com/farhand/farhand/relay/internal/audit"
	"github.com/farhand/farhand/relay/internal/store"
	"github.com/farhand/farhand/relay/internal/wake"
)

const (
	maxTitle = 200
	maxBody  = 24 << 10 // holds the longest plan whole
	// maxQueued bounds one target's part of the outbox. Older messages give way.
	maxQueued = 100
)

// Config is what the relay's operator sets.
type Config struct {
	SMTP         string // smtp://[USER@]HOST[:PORT] or smtps://…; empty if there is no mail
	SMTPPassword string
	MailFrom     string
	Allow        []netip.Prefix // the private networks that webhooks and push may reach
}

// Service keeps users' targets and delivers to them.
type Service struct {
	store *store.Store
	audit *audit.Log
	log   *slog.Logger
	url   string // the console's

	mailer *mailer // nil without an SMTP server
	guard  guard
	http   *http.Client
	tests  *rate.Limiter // or a user could make the relay flood an address
	wakeUp wake.Signal
	now    func() time.Time
}

// New checks cfg. Nothing is delivered until Run is called.
func New(cfg Config, consoleURL string, st *store.Store, auditLog *audit.Log, log *slog.Logger) (*Service, error) {
	mailer, err := newMailer(cfg)
	if err != nil {
		return nil, err
	}
	return &Service{
		store: st, audit: auditLog, log: log, url: consoleURL,
		mailer: mailer, guard: cfg.Allow, http: guard(cfg.Allow).client(),
		tests:  rate.NewLimiter(rate.Every(2*time.Second), 2*maxTargets),
		wakeUp: wake.New(), now: time.Now,
	}, nil
}

// ApprovalWaits tells users of an approval that they may answer.
func (s *Service) ApprovalWaits(ctx context.Context, tx *store.Tx, a api.Approval, users []string) error {
	body := fmt.Sprintf("%s\n\nSession %s, opened by %s.\nfarhand approve %s\nfarhand deny %[4]s",
		text.Shorten(a.Summary, 2000), cmp.Or(a.SessionName, a.Session), a.User, a.ID)
	message := s.compose(api.NotifyApproval, "An approval waits on "+a.Machine, body, "approvals", a.ID)
	return s.tellUsers(ctx, tx, users, a.Machine, message)
}

// AgentFinished tells a session's user that its agent has finished a turn.
func (s *Service) AgentFinished(ctx context.Context, tx *store.Tx, session api.Session, ok bool, summary string) error {
	outcome := "finished"
	if !ok {
		outcome = "failed"
	}
	title := fmt.Sprintf("%s %s on %s", cmp.Or(session.Name, session.Agent), outcome, session.Machine)
	message := s.compose(api.NotifyFinished, title, cmp.Or(text.Shorten(summary, 2000), title), "sessions", session.ID)
	return s.tellUsers(ctx, tx, []string{session.User}, session.Machine, message)
}

// PlanReady tells the admins of a proposal's newest plan, or of why it has none.
func (s *Service) PlanReady(ctx context.Context, tx *store.Tx, p api.Proposal) error {
	title := fmt.Sprintf("A plan for %s waits (version %d, proposed by %s)", p.Machine, p.Version, p.Proposer)
	grants := cmp.Or(strings.Join(p.Grants, ", "), "none")
	if len(p.Standing) > 0 {
		grants += "; standing ones that may apply: " + text.Shorten(strings.Join(p.Standing, ", "), 2000)
	}
	// The planner's words come last, so that they cannot pass for the relay's.
	body := fmt.Sprintf("Agent: %s\nProject: %s\nGrants: %s\nDeletions: %d\n\n"+
		"farhand proposal approve %s --version %d\nfarhand proposal revise %[5]s NOTE\nfarhand proposal reject %[5]s\n\n"+
		"The working agent gets exactly the text below.\n\n%[7]s",
		p.Agent, text.Line(p.Project), text.Line(grants),
		len(p.Deletions), p.ID, p.Version, p.Plan)
	if p.Plan == "" {
		title = fmt.Sprintf("No plan for %s (proposed by %s)", p.Machine, p.Proposer)
		body = fmt.Sprintf("farhand proposal show %s\n\nThe reason given:\n\n%s", p.ID, p.Reason)
	}
	targets, err := tx.AdminTargets(ctx)
	if err != nil {
		return err
	}
	return s.enqueue(ctx, tx, targets, p.Machine, s.compose(api.NotifyPlan, title, body, "proposals", p.ID))
}

// compose is the one way to a message, so that no text reaches a header or a
// terminal with anything in it that acts. page and tag name a page of the console.
func (s *Service) compose(event, title, body, page, tag string) api.Notification {
	// Mail programs and ntfy would decode "=?…?=" in a header.
	title = strings.ReplaceAll(text.Line(title), "=?", "= ?")
	link := s.url + "/"
	if page != "" {
		link += "#/" + page + "/" + text.Line(tag)
	}
	return api.Notification{
		ID: protocol.NewID(), Event: event, Time: s.now().UTC().Truncate(time.Second),
		Title: text.Shorten(title, maxTitle), Body: text.Shorten(text.Lines(body), maxBody), URL: link, Tag: tag,
	}
}

func (s *Service) tellUsers(ctx context.Context, tx *store.Tx, users []string, machine string, message api.Notification) error {
	for _, user := range slices.Compact(slices.Sorted(slices.Values(users))) {
		targets, err := tx.Targets(ctx, user)
		if err == nil {
			err = s.enqueue(ctx, tx, targets, machine, message)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Service) enqueue(ctx context.Context, tx *store.Tx, targets []store.Target, machine string, message api.Notification) error {
	for _, t := range targets {
		if !slices.Contains(t.Events, message.Event) || len(t.Machines) > 0 && !slices.Contains(t.Machines, machine) {
			continue
		}
		if err := tx.AddDelivery(ctx, t.ID, message, maxQueued); err != nil {
			return err
		}
		s.wakeUp.Send()
	}
	return nil
}
