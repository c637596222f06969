package notify

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/relay/internal/auth"
	"github.com/farhand/farhand/relay/internal/store"
)

const (
	maxTargets = 20 // of one user
	maxURL     = 2048
)

var allEvents = []string{api.NotifyPlan, api.NotifyApproval, api.NotifyFinished}

func invalid(format string, args ...any) *protocol.Error {
	return protocol.Errorf(protocol.CodeInvalid, format, args...)
}

// Add gives id's user a new target. It is told only of the machines that id is good for.
func (s *Service) Add(ctx context.Context, id *auth.Identity, req api.AddTarget) (api.Target, error) {
	if err := s.requireOwnRole(ctx, id); err != nil {
		return api.Target{}, err
	}
	t := store.Target{ID: protocol.NewID(), User: id.User, Machines: id.Machines, CreatedAt: s.now().UTC().Truncate(time.Millisecond)}
	for _, event := range req.Events {
		if !slices.Contains(allEvents, event) {
			return api.Target{}, invalid("%.40q is not an event", event).WithHint("the events are %s", strings.Join(allEvents, ", "))
		}
	}
	for _, event := range allEvents {
		if len(req.Events) == 0 || slices.Contains(req.Events, event) {
			t.Events = append(t.Events, event)
		}
	}
	if err := s.address(&t, req); err != nil {
		return api.Target{}, err
	}
	if t.Kind == api.TargetPush {
		t.Credential = id.Credential
	}
	if err := s.store.AddTarget(ctx, t, maxTargets); errors.Is(err, store.ErrTooManyTargets) {
		return api.Target{}, protocol.Errorf(protocol.CodeLimit, "a user can have %d notification targets", maxTargets).
			WithHint("remove one with: farhand notify rm ID")
	} else if err != nil {
		return api.Target{}, err
	}
	s.audit.Record(id.Event("notify.add", "", "", describe(t)))
	added := view(t)
	if t.Kind == api.TargetWebhook || t.Kind == api.TargetNtfy {
		added.Secret = t.Secret
	}
	return added, nil
}

// address fills in t's Kind, URL and Secret.
func (s *Service) address(t *store.Target, req api.AddTarget) (err error) {
	const forms = "write mailto:ADDRESS, https://HOST/PATH for a webhook, or ntfy://HOST/TOPIC"
	t.URL = strings.TrimSpace(req.URL)
	if len(t.URL) > maxURL {
		return protocol.Errorf(protocol.CodeLimit, "a target's URL can have %d bytes", maxURL)
	}
	u, err := url.Parse(t.URL)
	if err != nil {
		return invalid("the target is not a URL").WithHint(forms)
	}
	web := (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != ""
	switch {
	case req.Keys != nil && web:
		t.Kind = api.TargetPush
		t.Secret, err = pushSecret(*req.Keys)
	case req.Keys != nil:
		return invalid("a push subscription's endpoint is an https URL")
	case u.Scheme == "mailto":
		t.Kind = api.TargetMail
		t.URL, err = s.mailer.checkRecipient(u)
		return err
	case (u.Scheme == "ntfy" || u.Scheme == "ntfy+http") && u.Hostname() != "", web && strings.HasPrefix(u.Hostname(), "ntfy."):
		t.Kind, t.Secret = api.TargetNtfy, newSigningSecret()
		if strings.Trim(u.Path, "/") == "" {
			return invalid("the ntfy address has no topic").WithHint("write ntfy://HOST/TOPIC")
		}
	case web:
		t.Kind, t.Secret = api.TargetWebhook, newSigningSecret()
	default:
		return invalid("the relay cannot send to that kind of URL").WithHint(forms)
	}
	if err != nil {
		return err
	}
	return s.guard.checkHost(u.Hostname())
}

// requireOwnRole keeps a token that has a lesser role than its user from
// learning, through a target, what only the user may see.
func (s *Service) requireOwnRole(ctx context.Context, id *auth.Identity) error {
	user, err := s.store.User(ctx, id.User)
	if err == nil && user.Role != id.Role {
		return protocol.Errorf(protocol.CodeForbidden, "a token that is limited to the role %s cannot manage the notifications of %s", id.Role, id.User).
			WithHint("log in with a token that has no such limit")
	}
	return err
}

// targets returns those of id's user that hear of no more than id may see.
func (s *Service) targets(ctx context.Context, id *auth.Identity) ([]store.Target, error) {
	if err := s.requireOwnRole(ctx, id); err != nil {
		return nil, err
	}
	targets, err := s.store.Targets(ctx, id.User)
	return slices.DeleteFunc(targets, func(t store.Target) bool {
		return len(id.Machines) > 0 && (len(t.Machines) == 0 || slices.ContainsFunc(t.Machines, func(m string) bool { return !id.InScope(m) }))
	}), err
}

// List lists the caller's targets.
func (s *Service) List(ctx context.Context, id *auth.Identity) ([]api.Target, error) {
	targets, err := s.targets(ctx, id)
	views := make([]api.Target, len(targets))
	for i, t := range targets {
		views[i] = view(t)
	}
	return views, err
}

// find takes an id or a unique prefix of one.
func (s *Service) find(ctx context.Context, id *auth.Identity, ref string) (store.Target, error) {
	targets, err := s.targets(ctx, id)
	targets = slices.DeleteFunc(targets, func(t store.Target) bool { return !strings.HasPrefix(t.ID, ref) })
	switch {
	case err != nil:
		return store.Target{}, err
	case len(targets) > 1:
		return store.Target{}, invalid("several targets start with %q", ref).WithHint("give more of the id")
	case len(targets) == 0:
		return store.Target{}, protocol.Errorf(protocol.CodeNotFound, "you have no target %.70q", ref).WithHint("farhand notify ls lists them")
	}
	return targets[0], nil
}

// Remove removes one of the caller's targets.
func (s *Service) Remove(ctx context.Context, id *auth.Identity, ref string) error {
	t, err := s.find(ctx, id, ref)
	if err == nil {
		err = s.store.RemoveTarget(ctx, t.ID)
	}
	if err == nil {
		s.audit.Record(id.Event("notify.remove", "", "", describe(t)))
	}
	return err
}

// Test sends a message to one of the caller's targets, once and at once. The
// Error of the target that it returns tells the outcome.
func (s *Service) Test(ctx context.Context, id *auth.Identity, ref string) (api.Target, error) {
	t, err := s.find(ctx, id, ref)
	if err != nil {
		return api.Target{}, err
	}
	if !s.tests.Allow() {
		return api.Target{}, protocol.Errorf(protocol.CodeRateLimited, "too many test messages").WithHint("wait a minute")
	}
	message := s.compose(api.NotifyTest, "Farhand can reach you here", "This is a test that "+id.User+" asked for.", "", t.ID)
	t.LastError = errorText(s.send(ctx, t, message))
	return view(t), s.store.SetTargetError(ctx, t.ID, t.LastError)
}

func view(t store.Target) api.Target {
	shown := t.URL
	if u, err := url.Parse(t.URL); err == nil && u.User != nil {
		shown = u.Redacted()
	}
	return api.Target{ID: t.ID, Kind: t.Kind, URL: shown, Events: t.Events, CreatedAt: t.CreatedAt, Error: t.LastError}
}

// describe names a target for logs. The path of a webhook is often its password.
func describe(t store.Target) string {
	u, err := url.Parse(t.URL)
	if err != nil || u.Host == "" {
		return t.ID + " " + t.URL
	}
	return t.ID + " " + t.Kind + " at " + u.Host
}
