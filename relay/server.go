// Package relay is the server that runners dial and clients call. This package
// holds the HTTP routes; the packages beneath it do the work.
package relay

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/singleflight"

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
	answerTimeout  = 2 * bodyTimeout // counted from the headers; links and event streams lift it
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
	conns    *connections
	cookie   string // the name of the browser's

	store     *store.Store
	audit     *audit.Log
	auth      *auth.Service
	hub       *hub.Hub
	agents    *agents.Service
	notify    *notify.Service
	proposals *proposals.Service
	metrics   metrics
	pings     singleflight.Group
	sso       *auth.SSO // nil without a provider

	workers []func(context.Context)

	mu       sync.Mutex
	stopped  bool
	handlers sync.WaitGroup // net/http does not wait for those that took over their connection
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
	s := &Server{cfg: cfg, log: log, listener: listener, limits: newLimits(cfg.MaxRequests), conns: newConnections(cfg)}
	if s.store, err = store.Open(ctx, cfg.Database); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	for _, setUp := range []func(context.Context) error{s.setUpAuth, s.setUpSSO, s.setUpHub, s.setUpNotify, s.setUpProposals, s.setUpMetrics} {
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
	server := boundedServer(s.handler())
	server.TLSConfig = s.tls
	server.BaseContext = func(net.Listener) context.Context { return requests }
	server.ErrorLog = slog.NewLogLogger(s.log.Handler(), slog.LevelDebug) // mostly scanners' failed handshakes

	served := make(chan error, 1)
	go func() {
		listener := link.Listener(countingListener{s.listener, s.conns})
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

	s.hub.Drain() // its callers would never hang up by themselves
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

// boundedServer drops callers that do not send, or do not read.
func boundedServer(handler http.Handler) *http.Server {
	return &http.Server{
		Handler: handler, MaxHeaderBytes: maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout, WriteTimeout: answerTimeout, IdleTimeout: idleTimeout,
		// WriteTimeout only resets a stream, which a stalled connection cannot be told.
		HTTP2: &http.HTTP2Config{WriteByteTimeout: bodyTimeout},
	}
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
