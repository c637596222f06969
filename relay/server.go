// Package relay is the server that runners dial and clients call. This package
// holds the HTTP routes; the packages beneath it do the work.
package relay

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"sync"
	"syscall"
	"time"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/link"
	"github.com/farhand/farhand/relay/internal/agents"
	"github.com/farhand/farhand/relay/internal/audit"
	"github.com/farhand/farhand/relay/internal/auth"
	"github.com/farhand/farhand/relay/internal/hub"
	"github.com/farhand/farhand/relay/internal/notify"
	"github.com/farhand/farhand/relay/internal/proposals"
	"github.com/farhand/farhand/relay/internal/store"
)

const (
	headerTimeout  = 30 * time.Second // covers the TLS handshake too
	idleTimeout    = 2 * time.Minute
	shutdownGrace  = 10 * time.Second
	maxHeaderBytes = 64 << 10
)

// Server is one relay node.
type Server struct {
	cfg      Config
	log      *slog.Logger
	url      *url.URL
	listener net.Listener
	tls      *tls.Config // nil for plain HTTP
	limits   *limits
	cookie   string // the name of the browser's

	store     *store.Store
	audit     *audit.Log
	auth      *auth.Service
	hub       *hub.Hub
	agents    *agents.Service
	notify    *notify.Service
	proposals *proposals.Service
	metrics   metrics
	sso       *auth.SSO // nil without a provider

	workers []func(context.Context)
	drains  []func()

	mu       sync.Mutex
	stopped  bool
	handlers sync.WaitGroup // net/http does not wait for those that took over their connection
}

// services set up the relay's parts, in order.
func (s *Server) services() []func(context.Context) error {
	return []func(context.Context) error{
		s.setUpAuth,
		s.setUpSSO,
		s.setUpHub,
		s.setUpNotify,
		s.setUpProposals,
		s.setUpMetrics,
	}
}

// New binds the address and opens the store. Serve must follow, and releases both.
func New(ctx context.Context, cfg Config, log *slog.Logger) (*Server, error) {
	if err := cfg.check(); err != nil {
		return nil, err
	}
	listener, err := listen(ctx, cfg.Listen)
	if err != nil {
		return nil, err
	}
	s := &Server{cfg: cfg, log: log, listener: listener, limits: newLimits(cfg)}
	if s.store, err = store.Open(ctx, cfg.Database); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	for _, setUp := range s.services() {
		if err := setUp(ctx); err != nil {
			return nil, errors.Join(err, listener.Close(), s.store.Close())
		}
	}
	return s, nil
}

func listen(ctx context.Context, address string) (net.Listener, error) {
	// Links have heartbeats, and other connections time out.
	listener, err := (&net.ListenConfig{KeepAlive: -1}).Listen(ctx, "tcp", address)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, protocol.Errorf(protocol.CodeConflict, "something is already listening on %s", address).
			WithHint("stop it, or pick another port with --listen")
	case errors.Is(err, syscall.EACCES):
		return nil, misconfigured("this user may not listen on %s", address).
			WithHint("pick a port above 1023, or give the service CAP_NET_BIND_SERVICE")
	}
	return listener, err
}

func (s *Server) setUpAuth(ctx context.Context) (err error) {
	var endpoint auth.Endpoint
	if endpoint.URL, err = s.cfg.publicURL(s.listener.Addr()); err != nil {
		return err
	}
	if s.url, err = url.Parse(endpoint.URL); err != nil {
		return err
	}
	if s.tls, endpoint.Pin, err = s.tlsConfig(ctx); err != nil {
		return err
	}
	if s.tls != nil {
		s.tls.DynamicRecordSizingDisabled = true // its small records help a page to paint, and only slow a link
	}
	s.cookie = cookieName(s.url)
	s.audit = audit.New(s.store, s.log)
	s.auth = auth.New(s.store, s.audit, endpoint, s.log)
	s.spawn(s.auth.Run)
	s.spawn(s.pruneAudit)

	encoded, err := json.Marshal(endpoint)
	if err != nil {
		return err
	}
	return s.store.SetSetting(ctx, endpointSetting, encoded)
}

// spawn has Serve run work in the background, and wait for it once ctx has ended.
// It is for use during set-up.
func (s *Server) spawn(work func(ctx context.Context)) { s.workers = append(s.workers, work) }

// onDrain has Serve call drain first when it is told to stop, to send away
// those who would never hang up by themselves. It is for use during set-up.
func (s *Server) onDrain(drain func()) { s.drains = append(s.drains, drain) }

// URL is where clients reach the relay, with no trailing slash.
func (s *Server) URL() string { return s.url.String() }

// Addr is the address that the relay listens on.
func (s *Server) Addr() net.Addr { return s.listener.Addr() }

// FirstToken makes the first user, an admin, and returns their token.
// On a relay that has users, or on all but one node of a new cluster, it returns "".
func (s *Server) FirstToken(ctx context.Context, admin string) (string, error) {
	if !protocol.ValidName(admin) {
		return "", misconfigured("--admin %.70q is not a name", admin).WithHint(protocol.NameRule)
	}
	if users, err := s.store.Users(ctx); err != nil || len(users) > 0 {
		return "", err
	}
	if err := s.store.AddUser(ctx, store.User{Name: admin, Role: api.RoleAdmin}); store.IsDuplicate(err) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	token, err := s.auth.RecoveryToken(ctx, api.TokenRequest{User: admin, Label: "first start"}, "")
	return token.Token, err
}

// Serve answers requests until ctx ends. It then lets those under way finish,
// stops everything that it started, and closes the store.
func (s *Server) Serve(ctx context.Context) error {
	detached := context.WithoutCancel(ctx)
	stopAudit := background(detached, s.audit.Run)
	stopWorkers := background(detached, s.workers...)
	requests, cutRequests := context.WithCancel(detached)
	server := &http.Server{
		Handler: s.handler(), TLSConfig: s.tls,
		ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes,
		BaseContext: func(net.Listener) context.Context { return requests },
		ErrorLog:    slog.NewLogLogger(s.log.Handler(), slog.LevelDebug), // mostly scanners' failed handshakes
	}

	served := make(chan error, 1)
	go func() {
		listener := link.Listener(s.limits.listen(s.listener))
		if s.tls != nil {
			served <- server.ServeTLS(listener, "", "")
		} else {
			served <- server.Serve(listener)
		}
		close(served)
	}()
	var err error
	select {
	case err = <-served:
	case <-ctx.Done():
	}

	for _, drain := range s.drains {
		drain()
	}
	grace, cancel := context.WithTimeout(detached, shutdownGrace)
	defer cancel()
	if server.Shutdown(grace) != nil {
		_ = server.Close()
	}
	<-served
	cutRequests()
	s.mu.Lock()
	s.stopped = true
	s.mu.Unlock()
	stopWorkers()
	s.handlers.Wait()
	stopAudit()
	return errors.Join(err, s.store.Close())
}

// background runs each job in a goroutine, until stop ends them and waits.
func background(ctx context.Context, jobs ...func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	for _, job := range jobs {
		running.Go(func() { job(ctx) })
	}
	return func() {
		cancel()
		running.Wait()
	}
}

// admit counts a handler in, unless the server has stopped.
func (s *Server) admit() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.stopped {
		s.handlers.Add(1)
	}
	return !s.stopped
}
