package relay

import (
	"context"
	"encoding/json"
	"net"
	"net/url"

	"github.com/farhand/farhand/relay/internal/agents"
	"github.com/farhand/farhand/relay/internal/audit"
	"github.com/farhand/farhand/relay/internal/auth"
	"github.com/farhand/farhand/relay/internal/hub"
	"github.com/farhand/farhand/relay/internal/notify"
	"github.com/farhand/farhand/relay/internal/proposals"
)

// spawn has Serve run work in the background, and wait for it once ctx has ended.
// It is for use during set-up.
func (s *Server) spawn(work func(ctx context.Context)) { s.workers = append(s.workers, work) }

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
	if s.cfg.AuditKeep > 0 {
		s.spawn(func(ctx context.Context) { s.audit.Prune(ctx, s.cfg.AuditKeep) })
	}

	encoded, err := json.Marshal(endpoint)
	if err != nil {
		return err
	}
	return s.store.SetSetting(ctx, endpointSetting, encoded)
}

func (s *Server) setUpSSO(context.Context) (err error) {
	if s.cfg.SSO.Issuer != "" {
		s.sso, err = auth.NewSSO(s.auth, auth.SSOConfig(s.cfg.SSO))
	}
	return err
}

func (s *Server) setUpHub(ctx context.Context) (err error) {
	config := hub.Config{Store: s.store, Auth: s.auth, Audit: s.audit, Limits: s.limits, Log: s.log}
	if s.store.Postgres() {
		if config.Advertise, err = advertised(s.cfg.Advertise, s.listener.Addr().(*net.TCPAddr), s.tls != nil); err != nil {
			return err
		}
		if config.Pin, err = s.greetPeers(ctx); err != nil {
			return err
		}
		s.log.Info("joining the cluster", "advertise", config.Advertise)
	} else if s.cfg.Advertise != "" {
		return misconfigured("--advertise is for a cluster, and SQLite serves one node").WithHint("add --database postgres://…, or leave it out")
	}
	if s.hub, err = hub.New(ctx, config); err != nil {
		return err
	}
	s.agents = agents.New(agents.Config{Store: s.store, Auth: s.auth, Audit: s.audit, Hub: s.hub, Log: s.log})
	s.spawn(s.hub.Run)
	s.spawn(s.agents.Run)
	return nil
}

func (s *Server) setUpNotify(context.Context) (err error) {
	if s.notify, err = notify.New(notify.Config(s.cfg.Notify), s.auth.ConsoleURL(), s.store, s.audit, s.log); err != nil {
		return err
	}
	s.agents.OnApproval, s.agents.OnFinished = s.notify.ApprovalWaits, s.notify.AgentFinished
	s.spawn(s.notify.Run)
	return nil
}

func (s *Server) setUpProposals(context.Context) error {
	s.proposals = proposals.New(proposals.Config{
		Store: s.store, Auth: s.auth, Audit: s.audit, Agents: s.agents, Log: s.log,
		OnPlan: s.notify.PlanReady, Announce: s.hub.Announce,
		AwaitOnline: func(ctx context.Context, machine string) error {
			return s.hub.Await(ctx, []string{machine}, func() (bool, error) {
				state, err := s.store.MachineState(ctx, machine)
				return state.Node != "", err
			})
		},
	})
	s.spawn(s.proposals.Run)
	return nil
}
