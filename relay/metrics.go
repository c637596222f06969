package relay

import (
	"context"
	"errors"
	"net"
	"net/http"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/relay/internal/hub"
)

// metrics are one node's. No label names a user, a machine or a session.
type metrics struct {
	handler  http.Handler
	requests *prometheus.CounterVec
}

func (s *Server) setUpMetrics(ctx context.Context) error {
	s.metrics.requests = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "farhand_requests_total", Help: "HTTP requests, by route and by ok or the error's status.",
	}, []string{"route", "result"})
	registry := prometheus.NewRegistry()
	registry.MustRegister(s.metrics.requests, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	gauge := func(name, help string, labels prometheus.Labels, read func() float64) {
		registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: labels}, read))
	}
	counter := func(name, help string, read func() float64) {
		registry.MustRegister(prometheus.NewCounterFunc(prometheus.CounterOpts{Name: name, Help: help}, read))
	}
	stat := func(pick func(hub.Stats) int64) func() float64 {
		return func() float64 { return float64(pick(s.hub.Stats())) }
	}
	gauge("farhand_build_info", "The relay's version.", prometheus.Labels{"version": protocol.Version()}, func() float64 { return 1 })
	gauge("farhand_machines", "Runners connected to this node.", nil, stat(func(s hub.Stats) int64 { return s.Machines }))
	gauge("farhand_client_links", "Clients' links to this node's machines.", nil, stat(func(s hub.Stats) int64 { return s.Clients }))
	gauge("farhand_channels", "Open channels.", nil, stat(func(s hub.Stats) int64 { return s.Channels }))
	gauge("farhand_agent_sessions", "Agent sessions that this node follows.", nil, func() float64 { return float64(s.agents.Following()) })
	gauge("farhand_index_backlog", "Machines whose reports wait for the database.", nil, stat(func(s hub.Stats) int64 { return s.Backlog }))
	counter("farhand_opens_total", "Channels asked for.", stat(func(s hub.Stats) int64 { return s.Opens }))
	counter("farhand_opens_refused_total", "Channels that the relay refused.", stat(func(s hub.Stats) int64 { return s.Refusals }))
	counter("farhand_slow_clients_total", "Clients dropped with more queued than their windows allow.", stat(func(s hub.Stats) int64 { return s.SlowClients }))
	counter("farhand_bytes_to_machines_total", "Bytes of frames passed to machines.", stat(func(s hub.Stats) int64 { return s.BytesToMachines }))
	counter("farhand_bytes_to_clients_total", "Bytes of frames passed to clients.", stat(func(s hub.Stats) int64 { return s.BytesToClients }))
	s.metrics.handler = promhttp.HandlerFor(registry, promhttp.HandlerOpts{})

	if s.cfg.MetricsListen == "" {
		return nil
	}
	return s.listenForMetrics(ctx)
}

// listenForMetrics serves the metrics with no credential, so that a scraper
// needs no admin's token and still works while the database is down.
func (s *Server) listenForMetrics(ctx context.Context) error {
	listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", s.cfg.MetricsListen)
	if err != nil {
		return misconfigured("cannot listen on --metrics-listen: %v", err).WithHint("give a free address, like 127.0.0.1:7481")
	}
	s.log.Info("serving metrics", "address", listener.Addr())
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", s.metrics.handler)
	server := boundedServer(mux)
	s.spawn(func(ctx context.Context) {
		defer context.AfterFunc(ctx, func() { _ = server.Close() })()
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			s.log.Error("cannot serve metrics", "error", err)
		}
	})
	return nil
}

func (m *metrics) count(route string, failure *protocol.Error) {
	result := "ok"
	if failure != nil {
		result = strconv.Itoa(failure.HTTPStatus()) // a machine picks the code, but not how many statuses there are
	}
	m.requests.WithLabelValues(route, result).Inc()
}
