// Package proposals turns untrusted requests into work that an admin has approved.
//
// A planner that can only read sees the request and writes a plan. The working
// agent gets the approved plan and nothing else, so no word of the request
// reaches an agent that can act unless an admin has read it first.
package proposals

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/agent"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/text"
	"github.com/farhand/farhand/relay/internal/agents"
	"github.com/farhand/farhand/relay/internal/audit"
	"github.com/farhand/farhand/relay/internal/auth"
	"github.com/farhand/farhand/relay/internal/store"
)

const (
	lifetime = 7 * 24 * time.Hour
	// Each proposal costs a run of a model and an admin's attention.
	maxWaiting = 10
	maxInADay  = 200

	maxGrants = 32
	maxName   = 255
	maxListed = 500

	topic = "proposals"
)

// Agents runs agents on machines, as agents.Service does.
type Agents interface {
	Start(ctx context.Context, id *auth.Identity, machine string, r agents.Request) (api.Session, error)
	Outcome(ctx context.Context, session string, limit int) (agents.Outcome, error)
	Stop(ctx context.Context, session string) error
}

// Config is what a Service is made of.
type Config struct {
	Store  *store.Store
	Auth   *auth.Service
	Audit  *audit.Log
	Agents Agents
	Log    *slog.Logger

	// AwaitOnline returns once a machine is online.
	AwaitOnline func(ctx context.Context, machine string) error
	// OnPlan is called inside the transaction that records a planner's answer.
	OnPlan func(ctx context.Context, tx *store.Tx, p api.Proposal) error
	// Announce is called after each change.
	Announce func(api.Event)
}

// Service keeps proposals. All their state is in the store, so any number of
// nodes may run one, and a restart loses nothing.
type Service struct {
	Config
	now func() time.Time
}

// New makes a service. Nothing is planned or carried out until Run is called.
func New(c Config) *Service { return &Service{Config: c, now: time.Now} }

func invalid(format string, args ...any) *protocol.Error {
	return protocol.Errorf(protocol.CodeInvalid, format, args...)
}

func conflict(format string, args ...any) *protocol.Error {
	return protocol.Errorf(protocol.CodeConflict, format, args...)
}

// Submit stores a proposal, and has it planned.
func (s *Service) Submit(ctx context.Context, id *auth.Identity, r api.SubmitProposal) (api.Proposal, error) {
	now := s.now().UTC().Truncate(time.Millisecond)
	p := store.Proposal{
		ID: store.DerivedID(id.User, cmp.Or(r.ID, protocol.NewID())), Machine: r.Machine, Proposer: id.User, Sponsor: id.User,
		Agent: cmp.Or(r.Agent, agent.Claude), Grants: slices.Compact(slices.Sorted(slices.Values(r.Grants))), Text: r.Text,
		CreatedAt: now, ExpiresAt: now.Add(lifetime), State: api.ProposalPlanning,
		Progress: store.Progress{Project: r.Project, Versions: []api.PlanVersion{{Version: 1}}, Session: protocol.NewID()},
	}
	if id.Role == api.RoleProposer {
		p.Sponsor = id.Issuer
	}
	if err := s.checkSubmission(ctx, id, p); err != nil {
		return api.Proposal{}, err
	}
	err := s.Store.AddProposal(ctx, p, func(waiting, inADay int) error {
		switch {
		case waiting >= maxWaiting:
			return protocol.Errorf(protocol.CodeLimit, "%s has %d proposals waiting, which is the limit", id.User, maxWaiting).
				WithHint("submit more once an admin has decided some")
		case inADay >= maxInADay:
			return protocol.Errorf(protocol.CodeLimit, "%s has made %d proposals in a day, which is the limit", id.User, maxInADay)
		}
		return nil
	})
	if store.IsDuplicate(err) {
		return s.Get(ctx, id, p.ID)
	}
	if err != nil {
		return api.Proposal{}, err
	}
	s.Audit.Record(id.Event("proposal.submit", p.Machine, "", p.ID))
	s.changed(ctx, p.ID)
	return s.viewFor(id, p), nil
}

func checkText(what, s string) error {
	switch {
	case len(s) > api.MaxProposal:
		return protocol.Errorf(protocol.CodeLimit, "the %s has %d bytes, and the limit is 64 KiB", what, len(s))
	case strings.TrimSpace(s) == "":
		return invalid("the %s is empty", what)
	case strings.ContainsRune(s, 0):
		return invalid("the %s holds a NUL byte, so it is not text", what).WithHint("send UTF-8")
	}
	return nil
}

// checkSubmission refuses what could never be planned. Its errors list no
// machines, projects or grants, which are not a proposer's to know.
func (s *Service) checkSubmission(ctx context.Context, id *auth.Identity, p store.Proposal) error {
	if err := checkText("proposal", p.Text); err != nil {
		return err
	}
	if err := (agent.Options{Agent: p.Agent}).Validate(); err != nil {
		return invalid("%v", err)
	}
	odd := func(name string) bool { return len(name) > maxName || text.Line(name) != name }
	if len(p.Grants) > maxGrants || odd(p.Project) || slices.ContainsFunc(p.Grants, odd) {
		return invalid("a proposal names one project and up to %d grants, each in up to %d visible characters", maxGrants, maxName)
	}
	if err := id.RequireScope(p.Machine); err != nil {
		return err
	}
	sponsor, err := s.Auth.ActAs(ctx, p.Sponsor)
	if err != nil && !protocol.HasCode(err, protocol.CodeForbidden) {
		return err
	}
	machine, machineErr := s.machine(ctx, p.Machine)
	if machineErr != nil {
		return machineErr
	}
	if err != nil || !sponsor.UserOf(machine) {
		who := id.User
		if p.Sponsor != id.User || id.Role == api.RoleProposer {
			who = "whoever issued this token"
		}
		return protocol.Errorf(protocol.CodeForbidden, "a proposal is planned in the name of %s, who may not use %s", who, p.Machine).
			WithHint("get a proposer's token from a user of that machine")
	}

	profile := machine.Profile
	switch {
	case len(profile.Projects) == 0:
		return nil // it has not said what it has, and the planner's start will tell
	case p.Project == "" && len(profile.Projects) > 1:
		return invalid("%s has several projects", p.Machine).WithHint("name one with --project")
	case p.Project != "" && !slices.Contains(profile.Projects, p.Project):
		return protocol.Errorf(protocol.CodeNotFound, "%s has no project %q", p.Machine, p.Project)
	}
	for _, grant := range p.Grants {
		if !slices.Contains(profile.Grants, grant) {
			return protocol.Errorf(protocol.CodeNotFound, "%s has no grant %q", p.Machine, grant)
		}
	}
	return nil
}

func (s *Service) machine(ctx context.Context, name string) (m store.MachineState, err error) {
	if err = store.ErrNotFound; protocol.ValidName(name) {
		m, err = s.Store.MachineState(ctx, name)
	}
	if errors.Is(err, store.ErrNotFound) {
		err = protocol.Errorf(protocol.CodeNotFound, "there is no machine %.70q", name)
	}
	return m, err
}

// visible lists the proposals that id may see whose ids have a prefix.
func (s *Service) visible(ctx context.Context, id *auth.Identity, prefix string) ([]store.Proposal, error) {
	proposer := id.User
	if id.Has(auth.Admin) {
		proposer = ""
	}
	found, err := s.Store.Proposals(ctx, proposer, prefix, maxListed)
	return slices.DeleteFunc(found, func(p store.Proposal) bool { return !id.InScope(p.Machine) }), err
}

// List lists what the caller may see, without texts and versions.
func (s *Service) List(ctx context.Context, id *auth.Identity) ([]api.Proposal, error) {
	found, err := s.visible(ctx, id, "")
	views := make([]api.Proposal, len(found))
	for i, p := range found {
		views[i] = s.viewFor(id, p)
		views[i].Versions = nil
	}
	return views, err
}

// find takes an id or a unique prefix of one.
func (s *Service) find(ctx context.Context, id *auth.Identity, ref string) (store.Proposal, error) {
	found, err := s.visible(ctx, id, ref)
	switch {
	case err != nil:
		return store.Proposal{}, err
	case len(found) == 0:
		return store.Proposal{}, protocol.Errorf(protocol.CodeNotFound, "there is no proposal %.70q", ref).WithHint("farhand proposal ls lists them")
	case len(found) > 1:
		return store.Proposal{}, invalid("several proposals start with %q", ref).WithHint("give more of the id")
	}
	return s.Store.Proposal(ctx, found[0].ID)
}

// Get returns as much of a proposal as the caller may see.
func (s *Service) Get(ctx context.Context, id *auth.Identity, ref string) (api.Proposal, error) {
	p, err := s.find(ctx, id, ref)
	if err != nil {
		return api.Proposal{}, err
	}
	if !id.Has(auth.Admin) {
		return s.stateView(p), nil
	}
	return s.viewToDecide(ctx, p)
}

// viewToDecide adds what the machine's policy would give the working agent unasked.
func (s *Service) viewToDecide(ctx context.Context, p store.Proposal) (api.Proposal, error) {
	machine, err := s.machine(ctx, p.Machine)
	v := s.fullView(p)
	v.Standing = machine.Profile.Standing
	return v, err
}

// state is p's state, also before its expiry has been recorded.
func (s *Service) state(p store.Proposal) api.ProposalState {
	waits := p.State == api.ProposalPlanning || p.State == api.ProposalPlanned || p.State == api.ProposalRefused ||
		p.State == api.ProposalRunning && !p.Started
	if waits && !s.now().Before(p.ExpiresAt) {
		return api.ProposalExpired
	}
	return p.State
}

func newest(p store.Proposal) *api.PlanVersion { return &p.Versions[len(p.Versions)-1] }

// viewFor gives anybody but an admin only the state, beside what they sent
// themselves. A plan or a reason may hold what the planner read.
func (s *Service) viewFor(id *auth.Identity, p store.Proposal) api.Proposal {
	if id.Has(auth.Admin) {
		return s.fullView(p)
	}
	return s.stateView(p)
}

func (s *Service) stateView(p store.Proposal) api.Proposal {
	return api.Proposal{
		ID: p.ID, State: s.state(p), Machine: p.Machine, Agent: p.Agent, Grants: append([]string{}, p.Grants...),
		Proposer: p.Proposer, CreatedAt: p.CreatedAt, ExpiresAt: p.ExpiresAt,
	}
}

func (s *Service) fullView(p store.Proposal) api.Proposal {
	v, plan := s.stateView(p), newest(p)
	v.Project, v.Text, v.Versions, v.DecidedBy = p.Project, p.Text, p.Versions, p.DecidedBy
	v.Version, v.Plan, v.Reason = plan.Version, plan.Plan, cmp.Or(p.Failure, plan.Reason)
	for _, deletion := range agent.Deletions(plan.Plan) {
		v.Deletions = append(v.Deletions, fmt.Sprintf("%s %s", deletion.Kind, deletion.Name))
	}
	if p.Approved && (p.Started || p.State == api.ProposalRunning) {
		v.Session = p.Session
	}
	return v
}

// update applies change to a proposal as it is now. If somebody else changes it
// meanwhile, change is asked again, so what it checks still holds when it is stored.
func (s *Service) update(ctx context.Context, id string, change func(p *store.Proposal) error) (store.Proposal, error) {
	errOvertaken := errors.New("overtaken")
	for {
		p, err := s.Store.Proposal(ctx, id)
		wasPlanning := p.State == api.ProposalPlanning
		if err == nil {
			err = change(&p)
		}
		var answered api.Proposal
		if err == nil && wasPlanning && newest(p).Plan+newest(p).Reason != "" {
			answered, err = s.viewToDecide(ctx, p)
		}
		if err != nil {
			return p, err
		}
		err = s.Store.Tx(ctx, func(tx *store.Tx) error {
			if err := tx.UpdateProposal(ctx, p); errors.Is(err, store.ErrNotFound) {
				return errOvertaken
			} else if err != nil {
				return err
			}
			if answered.ID != "" {
				return s.OnPlan(ctx, tx, answered)
			}
			return nil
		})
		if errors.Is(err, errOvertaken) {
			continue
		}
		if err == nil {
			s.changed(ctx, id)
		}
		return p, err
	}
}

func (s *Service) changed(ctx context.Context, id string) {
	// The change is stored, so a caller who hangs up must not keep it quiet.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), sweepEvery)
	defer cancel()
	if err := s.Store.Publish(ctx, topic, id); err != nil {
		s.Log.Warn("cannot announce a proposal; the next sweep will find it", "proposal", id, "error", err)
	}
	s.Announce(api.Event{Type: api.EventProposal, ID: id})
}
