package relay

import (
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/farhand/farhand/relay/internal/auth"
	"github.com/farhand/farhand/relay/internal/store"
)

const defaultAuditPage = 100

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
		Action: query.Get("action"), Before: query.Get("before"),
	}
	if value := query.Get("refused"); value != "" {
		if f.Refused, err = strconv.ParseBool(value); err != nil {
			return f, badParameter(query, "refused", "true or false")
		}
	}
	if f.Limit, err = pageLimit(query, defaultAuditPage); err != nil {
		return f, err
	}
	for name, bound := range map[string]*time.Time{"since": &f.Since, "until": &f.Until} {
		if value := query.Get(name); value != "" {
			if *bound, err = time.Parse(time.RFC3339, value); err != nil {
				return f, badParameter(query, name, "a time like 2026-01-31T12:00:00Z")
			}
		}
	}
	return f, nil
}
