// Package auth decides who a caller is and what they may do. Every rule about
// rights is in rights.go; the other files issue, check and revoke credentials.
package auth

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/relay/internal/audit"
	"github.com/farhand/farhand/relay/internal/store"
	"github.com/farhand/farhand/relay/internal/wake"
)

const (
	upkeepInterval   = 30 * time.Second
	lastWriteTimeout = 2 * time.Second     // losing "last used" is no reason to hold up a shutdown
	useGranularity   = 10 * time.Minute    // of a credential's "last used"
	keepEnded        = 30 * 24 * time.Hour // for so long the holder of an ended credential is told why
	maxLive          = 1000                // tokens that one user makes, and shares
	// lookBack covers the skew between nodes' clocks, and a request that is
	// slow between its authentication and its Watch.
	lookBack = 10 * time.Minute
)

// Endpoint is how clients reach the relay. Tokens and links carry it.
type Endpoint struct {
	URL string `json:"url"`
	Pin string `json:"pin,omitempty"` // set when the certificate is self-signed
}

// Service is the relay's authority on identity. It is safe for concurrent use.
type Service struct {
	store    *store.Store
	audit    *audit.Log
	log      *slog.Logger
	endpoint Endpoint
	maxLive  int
	missed   wake.Signal // the bus may have lost a revocation

	mu      sync.Mutex
	watches map[string]map[*watch]struct{} // by lease key
	ended   map[string]time.Time           // lease keys that ended lately, and when this node heard
	used    map[string]struct{}            // credentials whose use is not yet stored
}

// New returns a Service over st. Revocations on other nodes reach it while Run runs.
func New(st *store.Store, auditLog *audit.Log, endpoint Endpoint, log *slog.Logger) *Service {
	return &Service{
		store: st, audit: auditLog, log: log, endpoint: endpoint, maxLive: maxLive,
		missed:  wake.New(),
		watches: map[string]map[*watch]struct{}{},
		ended:   map[string]time.Time{},
		used:    map[string]struct{}{},
	}
}

// Run follows revocations and does the housekeeping until ctx ends.
func (s *Service) Run(ctx context.Context) {
	defer s.store.Subscribe(revocationTopic, s.onNotice)()
	defer func() {
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastWriteTimeout)
		defer cancel()
		_ = s.storeUses(last)
	}()
	var pruned time.Time
	for caughtUp := time.Now(); ; {
		now := time.Now()
		err := s.catchUp(ctx, caughtUp.Add(-lookBack))
		if err == nil {
			caughtUp = now
			err = s.storeUses(ctx)
		}
		if err == nil && now.Sub(pruned) > lookBack {
			pruned = now
			err = s.store.PruneCredentials(ctx, now.Add(-keepEnded))
		}
		pause := upkeepInterval
		if err != nil && ctx.Err() == nil {
			s.log.Warn("cannot check for revoked credentials; will retry", "error", err)
			pause = time.Second
		}
		select {
		case <-ctx.Done():
			return
		case <-s.missed:
		case <-time.After(pause):
		}
	}
}

func (s *Service) storeUses(ctx context.Context) error {
	s.mu.Lock()
	ids := slices.Collect(maps.Keys(s.used))
	clear(s.used)
	s.mu.Unlock()
	if len(ids) == 0 {
		return nil
	}
	return s.store.TouchCredentials(ctx, ids)
}

const machinePrefix = "fhm_"

// ErrUnknownMachine refuses a machine's credential that the store has no trace of.
var ErrUnknownMachine = protocol.Errorf(protocol.CodeUnavailable, "the relay does not know this machine's credential").
	WithHint("if the relay has lost its database for good, enroll again: farhand-runner enroll")

// kinds says how to speak of each kind of credential, and how to get a new one.
var kinds = map[store.Kind]struct{ noun, renewal string }{
	store.KindLogin:   {"token", "get a new one from farhand token create, or on the relay from farhand-relay token; then run: farhand login"},
	store.KindDevice:  {"sign-in", "sign in again, with a link from: farhand web"},
	store.KindLink:    {"login link", "get a new one with: farhand web"},
	store.KindShare:   {"share link", "ask whoever shared the session for a new one"},
	store.KindEnroll:  {"enrollment token", "get a new one with: farhand token create --machine NAME"},
	store.KindMachine: {"machine's credential", "get a token with farhand token create --machine NAME; then run: farhand-runner enroll"},
}

func ended(kind store.Kind, how string) *protocol.Error {
	return protocol.Errorf(protocol.CodeUnauthorized, "this %s %s", kinds[kind].noun, how).WithHint("%s", kinds[kind].renewal)
}

// EndedError refuses a credential that once worked. It says whose, for the audit log.
type EndedError struct {
	User, Credential string
	refusal          *protocol.Error
}

func (e EndedError) Error() string { return e.refusal.Error() }
func (e EndedError) Unwrap() error { return e.refusal }

// lookup finds the live credential of an accepted kind that secret belongs to.
// The first kind is the one that the caller is expected to hold. A failure of
// the store is returned as it is, and so never reads as a refusal.
func (s *Service) lookup(ctx context.Context, secret string, accepted ...store.Kind) (store.Credential, error) {
	c, err := s.store.CredentialByHash(ctx, hash(secret))
	switch {
	case errors.Is(err, store.ErrNotFound), err == nil && !slices.Contains(accepted, c.Kind):
		expected := kinds[accepted[0]]
		return c, protocol.Errorf(protocol.CodeUnauthorized, "the relay does not know this %s", expected.noun).WithHint("%s", expected.renewal)
	case err != nil:
		return c, err
	case !c.RevokedAt.IsZero(), c.UserRole == "" && c.Kind != store.KindMachine:
		return c, EndedError{c.User, c.ID, ended(c.Kind, "has been revoked")}
	case !c.UsedAt.IsZero() && (c.Kind == store.KindEnroll || c.Kind == store.KindLink):
		return c, EndedError{c.User, c.ID, ended(c.Kind, "has already been used")}
	case !c.ExpiresAt.IsZero() && !time.Now().Before(c.ExpiresAt):
		return c, EndedError{c.User, c.ID, ended(c.Kind, "expired at "+c.ExpiresAt.Format("2006-01-02 15:04 MST"))}
	}
	return c, nil
}

// Authenticate returns who holds a secret: a token, a cookie, a share or a
// machine's credential. It writes nothing, so that it costs one indexed read.
func (s *Service) Authenticate(ctx context.Context, secret, addr string) (*Identity, error) {
	asOf := time.Now()
	c, err := s.lookup(ctx, secret, store.KindLogin, store.KindDevice, store.KindShare, store.KindMachine)
	if err != nil && c.ID == "" && strings.HasPrefix(secret, machinePrefix) && protocol.HasCode(err, protocol.CodeUnauthorized) {
		// Only a revocation may end a runner's retries. A relay that was
		// started on the wrong database must not strand a whole fleet.
		return nil, ErrUnknownMachine
	}
	if err != nil {
		return nil, err
	}
	id := identify(c, addr, asOf)
	if c.Kind != store.KindMachine && asOf.Sub(c.UsedAt) > useGranularity {
		s.noteUse(id, c)
	}
	return id, nil
}

// noteUse queues the write of a credential's last use. A token has no sign-in
// of its own, so its first use is audited as one.
func (s *Service) noteUse(id *Identity, c store.Credential) {
	s.mu.Lock()
	_, queued := s.used[c.ID]
	s.used[c.ID] = struct{}{}
	s.mu.Unlock()
	if !queued && c.UsedAt.IsZero() && c.Kind == store.KindLogin {
		s.audit.Record(id.Event("signin", "", "", strings.TrimSuffix("first use of token "+c.ID+": "+c.Label, ": ")))
	}
}

// ActAs returns the identity with which the relay itself works in a user's name.
func (s *Service) ActAs(ctx context.Context, user string) (*Identity, error) {
	u, err := s.store.User(ctx, user)
	if errors.Is(err, store.ErrNotFound) {
		return nil, protocol.Errorf(protocol.CodeForbidden, "the user %q has been removed", user)
	}
	if err != nil {
		return nil, err
	}
	return &Identity{User: u.Name, Role: u.Role, Issuer: u.Name}, nil
}

// mint gives c its id and secret. Secrets have 128 random bits, so a plain hash protects them.
func mint(c *store.Credential, ttl time.Duration) (secret string) {
	secret = rand.Text()
	if c.Kind == store.KindMachine {
		secret = machinePrefix + secret
	}
	c.ID, c.Hash, c.CreatedAt = protocol.NewID(), hash(secret), time.Now().UTC().Truncate(time.Millisecond)
	if ttl > 0 {
		c.ExpiresAt = c.CreatedAt.Add(ttl)
	}
	c.ExpiresAt = earlier(c.ExpiresAt, c.NotAfter)
	return secret
}

func (s *Service) issue(ctx context.Context, c *store.Credential, ttl time.Duration) (secret string, err error) {
	secret = mint(c, ttl)
	return secret, s.store.AddCredential(ctx, *c)
}

// requireRoom refuses a user who has as many live credentials of a kind as they may.
func (s *Service) requireRoom(ctx context.Context, kind store.Kind, user, listing string) error {
	live, err := s.store.Credentials(ctx, kind, user)
	if len(live) >= s.maxLive {
		return protocol.Errorf(protocol.CodeLimit, "%s has %d live %ss, which is the limit", user, s.maxLive, kinds[kind].noun).
			WithHint("revoke some, from: %s", listing)
	}
	return err
}

func hash(secret string) []byte {
	sum := sha256.Sum256([]byte(secret))
	return sum[:]
}

// earlier takes the zero time for "never".
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func invalid(format string, args ...any) *protocol.Error {
	return protocol.Errorf(protocol.CodeInvalid, format, args...)
}

func forbidden(format string, args ...any) *protocol.Error {
	return protocol.Errorf(protocol.CodeForbidden, format, args...)
}

func notFound(what, name, listing string) *protocol.Error {
	return protocol.Errorf(protocol.CodeNotFound, "there is no %s %.70q", what, name).WithHint("list them with: %s", listing)
}

func checkName(what, name string) error {
	if !protocol.ValidName(name) {
		return invalid("%.70q is not a name for a %s", name, what).WithHint(protocol.NameRule)
	}
	return nil
}

func lifetime(seconds int64, otherwise time.Duration) (time.Duration, error) {
	const tenYears = 10 * 365 * 24 * 3600
	switch {
	case seconds < 0 || seconds > tenYears:
		return 0, invalid("a lifetime of %d seconds is negative or longer than ten years", seconds)
	case seconds == 0:
		return otherwise, nil
	}
	return time.Duration(seconds) * time.Second, nil
}
