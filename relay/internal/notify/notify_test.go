package notify

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"mime"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/wneessen/go-mail"

	"github.com/farhand/farhand/e2e/mailbox"
	"github.com/farhand/farhand/e2e/testkit"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/relay/internal/audit"
	"github.com/farhand/farhand/relay/internal/auth"
	"github.com/farhand/farhand/relay/internal/store"
	"github.com/farhand/farhand/relay/internal/store/storetest"
)

const hostile = "é\r\nBcc: other@example.org\r\n\r\n.\r\n<b>\x1b[2J\u202e =?utf-8?q?x?="

type request struct {
	*http.Request
	body []byte
}

// fixture is a service with one admin, a mail server and an HTTP receiver.
type fixture struct {
	*Service
	t        *testing.T
	ctx      context.Context
	id       *auth.Identity
	mail     *mailbox.Server
	hook     string
	requests chan request
	status   atomic.Int32
	skew     atomic.Int64
}

func newFixture(t *testing.T, st *store.Store) *fixture {
	f := &fixture{t: t, ctx: testkit.Context(t), mail: mailbox.Start(t), requests: make(chan request, 16)}
	f.status.Store(http.StatusOK)
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(int(f.status.Load()))
		f.requests <- request{r, body}
	}))
	t.Cleanup(receiver.Close)
	f.hook = receiver.URL
	f.configure(st, netip.MustParsePrefix("127.0.0.1/32"))
	f.id = &auth.Identity{User: protocol.NewID(), Role: api.RoleAdmin}
	require.NoError(t, st.PutUser(f.ctx, f.id.User, api.RoleAdmin))
	t.Cleanup(func() {
		_, err := st.Exec(context.Background(), `DELETE FROM notify_targets`)
		require.NoError(t, err)
	})
	return f
}

func (f *fixture) configure(st *store.Store, allow ...netip.Prefix) {
	log := slog.New(slog.DiscardHandler)
	cfg := Config{SMTP: "smtp://relay@" + f.mail.Address, SMTPPassword: mailbox.Password, MailFrom: "Farhand <relay@example.org>", Allow: allow}
	var err error
	f.Service, err = New(cfg, "https://relay.example", st, audit.New(st, log), log)
	require.NoError(f.t, err)
	f.now = func() time.Time { return time.Now().Add(time.Duration(f.skew.Load())) }
}

func (f *fixture) run() (stop func()) {
	ctx, cancel := context.WithCancel(f.ctx)
	var running sync.WaitGroup
	running.Go(func() { f.Run(ctx) })
	stop = func() { cancel(); running.Wait() }
	f.t.Cleanup(stop)
	return stop
}

func (f *fixture) add(url string, events ...string) api.Target {
	f.t.Helper()
	target, err := f.Add(f.ctx, f.id, api.AddTarget{URL: url, Events: events})
	require.NoError(f.t, err)
	return target
}

func (f *fixture) tell(what func(tx *store.Tx) error) {
	f.t.Helper()
	require.NoError(f.t, f.store.Tx(f.ctx, what))
}

func (f *fixture) finish(name, summary string) {
	f.t.Helper()
	f.tell(func(tx *store.Tx) error {
		return f.AgentFinished(f.ctx, tx, api.Session{ID: "session1", Name: name, Machine: "m", User: f.id.User}, true, summary)
	})
}

func (f *fixture) queued() (n int) {
	require.NoError(f.t, f.store.QueryRow(f.ctx, `SELECT count(*) FROM outbox`).Scan(&n))
	return n
}

// attempt does what one round of Run does, after some time has passed.
func (f *fixture) attempt(after time.Duration) (lastError string) {
	f.t.Helper()
	f.skew.Add(int64(after))
	due, err := f.store.DueTargets(f.ctx, f.now())
	require.NoError(f.t, err)
	for _, target := range due {
		require.NoError(f.t, f.deliverNext(f.ctx, target))
	}
	targets, err := f.List(f.ctx, f.id)
	require.NoError(f.t, err)
	for _, target := range targets {
		lastError += target.Error
	}
	return lastError
}

func TestNotifications(t *testing.T) {
	storetest.Each(t, func(t *testing.T, st *store.Store) {
		for name, test := range map[string]func(*testing.T, *fixture){
			"mail keeps text as text":           testMail,
			"a webhook is signed":               testWebhook,
			"ntfy":                              testNtfy,
			"push":                              testPush,
			"retries":                           testRetries,
			"slow mail and a restart":           testSlowMail,
			"private addresses":                 testPrivateAddresses,
			"who is told":                       testWhoIsTold,
			"targets are checked and are owned": testTargets,
		} {
			t.Run(name, func(t *testing.T) { test(t, newFixture(t, st)) })
		}
	})
}

func testMail(t *testing.T, f *fixture) {
	f.add("mailto:ada@example.org")
	f.finish(hostile, hostile)
	require.Empty(t, f.attempt(0))
	m := f.mail.Await(t, "finished")
	assert.Equal(t, "relay", m.User)
	assert.Equal(t, []string{"ada@example.org"}, m.To)
	assert.Empty(t, m.Header.Get("Bcc"))
	assert.Contains(t, m.Header.Get("Content-Type"), "text/plain")
	assert.Equal(t, `é\r\nBcc: other@example.org\r\n\r\n.\r\n<b>\x1b[2J\u202e = ?utf-8?q?x?= finished on m`, m.Subject)
	assert.Contains(t, m.Body, "https://relay.example/#/sessions/session1\n")
	assert.Contains(t, m.Body, `<b>\x1b[2J\u202e`)

	plan := strings.Repeat("😀", api.MaxPlan-10) + "\n.\nFrom =3D"
	f.tell(func(tx *store.Tx) error { return f.PlanReady(f.ctx, tx, api.Proposal{Version: 1, Plan: plan}) })
	f.mail.Intercept(func(mailbox.Message) error { return mailbox.Refusal(451) })
	require.Contains(t, f.attempt(0), "451")
	f.mail.Intercept(nil)
	require.Empty(t, f.attempt(firstRetry))
	assert.True(t, strings.HasSuffix(f.mail.Await(t, "A plan").Body, "\n\n"+plan+"\n"))

	f.mail.Intercept(func(mailbox.Message) error { return mailbox.Refusal(550) })
	f.finish("", "")
	require.Contains(t, f.attempt(0), "550")
	assert.Zero(t, f.queued())
}

func testWebhook(t *testing.T, f *fixture) {
	target := f.add(f.hook + "/path?key=1")
	f.finish("agent", `"quoted" <b>`)
	require.Empty(t, f.attempt(0))
	r := testkit.Receive(t, f.requests)
	var message api.Notification
	require.NoError(t, json.Unmarshal(r.body, &message))
	assert.Equal(t, `"quoted" <b>`, message.Body)
	assert.Equal(t, "/path?key=1", r.RequestURI)

	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(target.Secret, "whsec_"))
	require.NoError(t, err)
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(r.Header.Get("webhook-id") + "." + r.Header.Get("webhook-timestamp") + "." + string(r.body)))
	assert.Equal(t, "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)), r.Header.Get("webhook-signature"))
}

func testNtfy(t *testing.T, f *fixture) {
	target := f.add(strings.Replace(f.hook, "http://", "ntfy+http://ada:hunter2@", 1) + "/topic")
	assert.NotContains(t, target.URL, "hunter2")
	f.finish(hostile, "done")
	require.Empty(t, f.attempt(0))
	r := testkit.Receive(t, f.requests)
	title, err := new(mime.WordDecoder).DecodeHeader(r.Header.Get("Title"))
	require.NoError(t, err)
	_, password, _ := r.BasicAuth()
	assert.Contains(t, title, `é\r\nBcc`)
	assert.Equal(t, []string{"/topic", "done", "hunter2", "https://relay.example/#/sessions/session1"},
		[]string{r.URL.Path, string(r.body), password, r.Header.Get("Click")})
}

func testRetries(t *testing.T, f *fixture) {
	f.add(f.hook)
	f.status.Store(http.StatusServiceUnavailable)
	f.finish("", "")
	require.Equal(t, "HTTP 503", f.attempt(0))
	f.attempt(-time.Hour)
	require.Len(t, f.requests, 1, "a retry waits")
	f.status.Store(http.StatusNoContent)
	require.Empty(t, f.attempt(time.Hour+firstRetry))
	assert.Equal(t, (<-f.requests).body, (<-f.requests).body)
	assert.Zero(t, f.queued())

	f.status.Store(http.StatusFound)
	f.finish("", "")
	require.Contains(t, f.attempt(0), "redirects are not followed")
	assert.Len(t, f.requests, 1)

	f.status.Store(http.StatusServiceUnavailable)
	f.finish("", "")
	f.attempt(giveUp + time.Minute)
	assert.Zero(t, f.queued())

	f.tell(func(tx *store.Tx) error {
		targets, err := tx.Targets(f.ctx, f.id.User)
		for range 5 {
			err = errors.Join(err, tx.AddDelivery(f.ctx, targets[0].ID, api.Notification{}, 3))
		}
		return err
	})
	assert.Equal(t, 3, f.queued())
}

func testSlowMail(t *testing.T, f *fixture) {
	f.add("mailto:ada@example.org")
	f.add(f.hook)
	held, release := make(chan struct{}, 16), make(chan struct{})
	defer close(release)
	f.mail.Intercept(func(mailbox.Message) error {
		held <- struct{}{}
		<-release
		return mailbox.Refusal(451)
	})
	stop := f.run()
	f.finish("", "first")
	testkit.Receive(t, held)
	f.finish("", "second")
	for !strings.Contains(string(testkit.Receive(t, f.requests).body), "second") {
	}
	stop()

	f.mail.Intercept(nil)
	f.run()
	f.mail.Await(t, "first")
	f.mail.Await(t, "second")
}

func testPrivateAddresses(t *testing.T, f *fixture) {
	// The check at connect time is the one that a name meets.
	f.add(f.hook)
	f.configure(f.store)
	f.finish("", "")
	require.Contains(t, f.attempt(0), "a private address")
	assert.Empty(t, f.requests)
	assert.Zero(t, f.queued())

	for _, url := range []string{f.hook, strings.Replace(f.hook, "127.0.0.1", "LocalHost", 1)} {
		_, err := f.Add(f.ctx, f.id, api.AddTarget{URL: url})
		assert.Contains(t, protocol.AsError(err).Hint, "--notify-allow 127.0.0.1")
	}
}

// Nothing is dialled here.
func TestWhichAddressesArePublic(t *testing.T) {
	g := guard{netip.MustParsePrefix("10.1.0.0/16")}
	for want, addresses := range map[bool]string{
		true: "203.0.113.7 2001:db8::1 64:ff9b::cb00:7107 10.1.2.3 ::ffff:10.1.2.3",
		false: "127.0.0.1 0.0.0.0 0.1.2.3 10.2.0.1 172.16.0.1 192.168.0.1 169.254.1.1 100.64.0.1 224.0.0.1 255.255.255.255 " +
			":: ::1 ::ffff:127.0.0.1 ::127.0.0.1 fe80::1%eth0 fc00::1 fec0::1 ff02::1 64:ff9b::7f00:1 2002:7f00:1::",
	} {
		for address := range strings.FieldsSeq(addresses) {
			assert.Equal(t, want, g.permits(netip.MustParseAddr(address)), address)
		}
	}
}

func testWhoIsTold(t *testing.T, f *fixture) {
	plan := func(tx *store.Tx) error { return f.PlanReady(f.ctx, tx, api.Proposal{Machine: "m", Plan: "plan"}) }
	f.add(f.hook+"/approvals", api.NotifyApproval)
	f.id.Machines = []string{"other"}
	f.add(f.hook + "/limited")
	f.tell(plan)
	require.Zero(t, f.queued())

	f.id.Machines = nil
	f.add(f.hook + "/all")
	require.Error(t, f.store.Tx(f.ctx, func(tx *store.Tx) error { return errors.Join(plan(tx), io.EOF) }))
	require.Zero(t, f.queued(), "a change that is undone tells nobody")
	f.tell(plan)
	require.Equal(t, 1, f.queued())

	require.NoError(t, f.store.PutUser(f.ctx, f.id.User, api.RoleOperator))
	f.tell(plan)
	require.Equal(t, 1, f.queued(), "plans are for admins")
}

func testTargets(t *testing.T, f *fixture) {
	for want, r := range map[string]api.AddTarget{
		"that kind of URL":       {URL: "file:///x"},
		"not a URL":              {URL: "mailto:a@example.org\r\nBcc: b@example.org"},
		"one plain mail address": {URL: "mailto:a@example.org,b@example.org"},
		"is not one plain":       {URL: "mailto:a@example.org%0d%0aRCPT"},
		"has no topic":           {URL: "ntfy://127.0.0.1/"},
		"is not an event":        {URL: f.hook, Events: []string{"all"}},
		"keys are malformed":     {URL: f.hook, Keys: &api.PushKeys{}},
		"2048 bytes":             {URL: f.hook + strings.Repeat("/", maxURL)},
	} {
		_, err := f.Add(f.ctx, f.id, r)
		assert.ErrorContains(t, err, want)
	}
	f.add(f.hook)
	target := f.add(f.hook)
	listed, err := f.List(f.ctx, f.id)
	require.NoError(t, err)
	target.Secret = ""
	require.Equal(t, []api.Target{target}, listed, "the second replaces the first")

	stranger := &auth.Identity{User: protocol.NewID(), Role: api.RoleAdmin}
	require.NoError(t, f.store.PutUser(f.ctx, stranger.User, api.RoleAdmin))
	require.ErrorContains(t, f.Remove(f.ctx, stranger, target.ID), "no target")
	require.ErrorContains(t, f.Remove(f.ctx, &auth.Identity{User: f.id.User, Role: api.RoleAdmin, Machines: []string{"m"}}, target.ID), "no target")
	_, err = f.Add(f.ctx, &auth.Identity{User: f.id.User, Role: api.RoleViewer}, api.AddTarget{URL: f.hook})
	require.ErrorContains(t, err, "limited to the role")
	require.ErrorIs(t, f.store.AddTarget(f.ctx, store.Target{ID: "more", User: f.id.User}, 1), store.ErrTooManyTargets)
	require.NoError(t, f.Remove(f.ctx, f.id, target.ID[:5]))
}

func TestMailSettings(t *testing.T) {
	for want, cfg := range map[string]Config{
		"not a mail server's URL": {SMTP: "mail.example.org:587", MailFrom: "a@example.org"},
		"the sender's address":    {SMTP: "smtp://mail.example.org"},
	} {
		_, err := newMailer(cfg)
		assert.ErrorContains(t, err, want)
	}

	// A server that is to speak TLS and does not gets neither password nor mail.
	m, err := newMailer(Config{SMTP: "smtps://relay@" + mailbox.Start(t).Address, SMTPPassword: mailbox.Password, MailFrom: "a@example.org"})
	require.NoError(t, err)
	require.ErrorContains(t, m.send(testkit.Context(t), "mailto:b@example.org", api.Notification{}), "tls")
}

func TestRemoteMailServerMustStartTLS(t *testing.T) {
	https := httptest.NewTLSServer(nil) // for its certificate
	defer https.Close()
	trusting := https.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
	trusting.ServerName = "127.0.0.1"
	send := func(server *mailbox.Server, options ...mail.Option) error {
		m, err := newMailer(Config{SMTP: "smtp://relay@mail.example.org", SMTPPassword: mailbox.Password, MailFrom: "a@example.org"})
		require.NoError(t, err)
		m.host, m.port, _ = net.SplitHostPort(server.Address)
		m.options = append(m.options, options...)
		return m.send(testkit.Context(t), "mailto:b@example.org", api.Notification{ID: "id", Title: "hello"})
	}
	server := mailbox.StartWithTLS(t, &tls.Config{Certificates: https.TLS.Certificates})
	require.ErrorContains(t, send(mailbox.Start(t)), "STARTTLS")
	require.ErrorContains(t, send(server), "certificate")
	require.NoError(t, send(server, mail.WithTLSConfig(trusting)))
	require.Equal(t, "relay", server.Await(t, "hello").User)
}
