package proposals

import (
	"context"
	"crypto/sha256"
	"fmt"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/relay/internal/auth"
	"github.com/farhand/farhand/relay/internal/store"
)

// Approve has the newest plan carried out in the approver's name.
func (s *Service) Approve(ctx context.Context, id *auth.Identity, ref string, r api.ApproveProposal) (api.Proposal, error) {
	p, err := s.findToDecide(ctx, id, ref)
	if err != nil {
		return api.Proposal{}, err
	}
	// All else is checked first, so that a refusal uses up no code.
	if err := s.approvable(p, r.Version); err != nil {
		return api.Proposal{}, err
	}
	machine, err := s.machine(ctx, p.Machine)
	if err != nil {
		return api.Proposal{}, err
	}
	if !id.UserOf(machine) {
		return api.Proposal{}, protocol.Errorf(protocol.CodeForbidden, "the work runs in the approver's name, and %s is not a user of %s", id.User, p.Machine).
			WithHint("its owner, %s, can add you to users in its policy", machine.Owner)
	}
	if err := s.Auth.CheckFactor(ctx, id, r.Factor); err != nil {
		return api.Proposal{}, err
	}
	p, err = s.update(ctx, p.ID, func(p *store.Proposal) error {
		if err := s.approvable(*p, r.Version); err != nil {
			return err
		}
		p.State, p.Approved, p.DecidedBy = api.ProposalRunning, true, id.User
		p.Session, p.Started = protocol.NewID(), false
		return nil
	})
	if err != nil {
		return api.Proposal{}, err
	}
	detail := fmt.Sprintf("%s version %d, SHA-256 %x", p.ID, r.Version, sha256.Sum256([]byte(newest(p).Plan)))
	s.Audit.Record(id.Event("proposal.approve", p.Machine, p.Session, detail))
	return s.fullView(p), nil
}

func (s *Service) approvable(p store.Proposal, version int) error {
	switch latest := newest(p).Version; {
	case version < 1:
		return invalid("an approval names the version that you have read").WithHint("read it with farhand proposal show %s, and add --version", p.ID)
	case version != latest:
		return conflict("version %d is not the newest of proposal %s, which is %d", version, p.ID, latest).
			WithHint("read that with: farhand proposal show %s", p.ID)
	case s.state(p) != api.ProposalPlanned:
		return s.wrongState(p)
	}
	return nil
}

// Revise asks the planner for a new version. It also tries a failed planner again.
func (s *Service) Revise(ctx context.Context, id *auth.Identity, ref, note string) (api.Proposal, error) {
	if err := checkText("note", note); err != nil {
		return api.Proposal{}, err
	}
	return s.decide(ctx, id, ref, "proposal.revise", func(p *store.Proposal) error {
		switch {
		case !s.undecided(*p) || p.State == api.ProposalPlanning:
			return s.wrongState(*p)
		case !s.now().Before(p.ExpiresAt):
			return conflict("proposal %s has expired", p.ID)
		case len(p.Versions) >= api.MaxPlanVersions:
			return protocol.Errorf(protocol.CodeLimit, "proposal %s has %d versions, which is the limit", p.ID, api.MaxPlanVersions).
				WithHint("approve it, or reject it and submit a new one")
		}
		p.Versions = append(p.Versions, api.PlanVersion{Version: len(p.Versions) + 1, Note: note, NoteBy: id.User})
		p.State, p.Session, p.Started = api.ProposalPlanning, protocol.NewID(), false
		return nil
	})
}

// Reject closes a proposal. That also takes back an approval whose run still
// waits for its machine.
func (s *Service) Reject(ctx context.Context, id *auth.Identity, ref string) (api.Proposal, error) {
	return s.decide(ctx, id, ref, "proposal.reject", func(p *store.Proposal) error {
		if !s.undecided(*p) && (s.state(*p) != api.ProposalRunning || p.Started) {
			return s.wrongState(*p)
		}
		p.State, p.DecidedBy = api.ProposalRejected, id.User
		return nil
	})
}

func (s *Service) findToDecide(ctx context.Context, id *auth.Identity, ref string) (store.Proposal, error) {
	if err := id.Require(auth.Admin); err != nil {
		return store.Proposal{}, err
	}
	return s.find(ctx, id, ref)
}

func (s *Service) decide(ctx context.Context, id *auth.Identity, ref, action string, change func(*store.Proposal) error) (api.Proposal, error) {
	p, err := s.findToDecide(ctx, id, ref)
	if err == nil {
		p, err = s.update(ctx, p.ID, change)
	}
	if err != nil {
		return api.Proposal{}, err
	}
	s.Audit.Record(id.Event(action, p.Machine, "", fmt.Sprintf("%s version %d", p.ID, newest(p).Version)))
	return s.fullView(p), nil
}

func (s *Service) undecided(p store.Proposal) bool {
	return p.DecidedBy == "" && s.state(p) != api.ProposalExpired
}

// wrongState says why a decision cannot be made now.
func (s *Service) wrongState(p store.Proposal) error {
	switch s.state(p) {
	case api.ProposalExpired:
		return conflict("proposal %s has expired", p.ID)
	case api.ProposalRejected:
		return conflict("%s has rejected proposal %s", p.DecidedBy, p.ID)
	case api.ProposalPlanning:
		return conflict("version %d of proposal %s is still being planned", newest(p).Version, p.ID).
			WithHint("wait for it with: farhand proposal show --wait %s", p.ID)
	case api.ProposalRunning:
		return conflict("%s has approved proposal %s", p.DecidedBy, p.ID).WithHint("it runs as session %s", p.Session)
	}
	if p.Approved {
		return conflict("%s has approved proposal %s, and its run has ended", p.DecidedBy, p.ID)
	}
	return conflict("proposal %s has no plan", p.ID).WithHint("ask for another try with: farhand proposal revise %s NOTE", p.ID)
}
