package relay

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/relay/internal/auth"
	"github.com/farhand/farhand/relay/internal/store"
)

const (
	defaultAuditPage = 100
	maxAuditPage     = 1000
)

func (s *Server) auditRoutes() []route {
	return []route{{"GET /v1/audit", auth.Admin, s.listAudit}}
}

func (s *Server) listAudit(w http.ResponseWriter, r *http.Request, _ *auth.Identity) error {
	filter, err := auditFilter(r.URL.Query())
	if err != nil {
		return err
	}
	if err := s.audit.Flush(r.Context()); err != nil {
		return err
	}
	return answer(w)(s.store.AuditEvents(r.Context(), filter))
}

func auditFilter(query url.Values) (f store.AuditFilter, err error) {
	f = store.AuditFilter{
		User: query.Get("user"), Machine: query.Get("machine"), Session: query.Get("session"),
		Action: query.Get("action"), Before: query.Get("before"), Limit: defaultAuditPage,
	}
	bad := func(name, want string) error {
		return protocol.Errorf(protocol.CodeInvalid, "%s=%.60q is not %s", name, query.Get(name), want)
	}
	if value := query.Get("refused"); value != "" {
		if f.Refused, err = strconv.ParseBool(value); err != nil {
			return f, bad("refused", "true or false")
		}
	}
	if value := query.Get("limit"); value != "" {
		if f.Limit, err = strconv.Atoi(value); err != nil || f.Limit < 1 || f.Limit > maxAuditPage {
			return f, bad("limit", "a number from 1 to "+strconv.Itoa(maxAuditPage))
		}
	}
	for name, bound := range map[string]*time.Time{"since": &f.Since, "until": &f.Until} {
		if value := query.Get(name); value != "" {
			if *bound, err = time.Parse(time.RFC3339, value); err != nil {
				return f, bad(name, "a time like 2026-01-31T12:00:00Z")
			}
		}
	}
	return f, nil
}

func (s *Server) pruneAudit(ctx context.Context) {
	for s.cfg.AuditKeep > 0 {
		if err := s.store.PruneAuditEvents(ctx, time.Now().Add(-s.cfg.AuditKeep)); err != nil && ctx.Err() == nil {
			s.log.Warn("cannot prune the audit log", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Hour):
		}
	}
}
