package store

import (
	"context"
	"time"

	"github.com/farhand/farhand/protocol/api"
)

// Proposal is a request for work. Only State and Progress ever change.
type Proposal struct {
	ID        string
	Machine   string
	Proposer  string
	Sponsor   string // the user in whose name the planner runs
	Agent     string
	Grants    []string
	Text      string // empty in listings
	CreatedAt time.Time
	ExpiresAt time.Time

	Revision int64
	State    api.ProposalState
	Progress
}

// Progress is what has been done about a proposal.
type Progress struct {
	Project  string            `json:"project"`
	Versions []api.PlanVersion `json:"versions"`
	// Session is the id of the newest planner or, once Approved, of the working
	// agent. It is chosen and stored first, so that no retry starts a second one.
	Session   string `json:"session"`
	Started   bool   `json:"started"`
	Approved  bool   `json:"approved"`
	DecidedBy string `json:"decided_by"`
	Failure   string `json:"failure"` // of the working agent
}

const (
	proposalColumns = `id, machine, proposer, sponsor, agent, grants, created_at, expires_at, revision, state, progress`
	selectProposals = `SELECT '', ` + proposalColumns + ` FROM proposals `
)

func scanProposal(row Scanner) (p Proposal, err error) {
	err = row.Scan(&p.Text, &p.ID, &p.Machine, &p.Proposer, &p.Sponsor, &p.Agent, JSON(&p.Grants),
		Time(&p.CreatedAt), Time(&p.ExpiresAt), &p.Revision, &p.State, JSON(&p.Progress))
	return p, err
}

// AddProposal stores p, unless admit refuses. That is told how many of the
// proposer's wait for a plan or a decision, and how many they made in the day before.
func (s *Store) AddProposal(ctx context.Context, p Proposal, admit func(waiting, inADay int) error) error {
	return s.Tx(ctx, func(tx *Tx) error {
		if err := tx.lockUser(ctx, p.Proposer); err != nil {
			return err
		}
		var waiting, inADay int
		if err := tx.QueryRow(ctx, `SELECT count(CASE WHEN state IN ('planning', 'planned') AND expires_at > $2 THEN 1 END),
			count(CASE WHEN created_at > $3 THEN 1 END) FROM proposals WHERE proposer = $1`,
			p.Proposer, Time(&p.CreatedAt), p.CreatedAt.Add(-24*time.Hour).UnixMilli()).Scan(&waiting, &inADay); err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, `INSERT INTO proposals (body, `+proposalColumns+`) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)`,
			p.Text, p.ID, p.Machine, p.Proposer, p.Sponsor, p.Agent, JSON(&p.Grants),
			Time(&p.CreatedAt), Time(&p.ExpiresAt), p.Revision, p.State, JSON(&p.Progress)); err != nil {
			return err
		}
		return admit(waiting, inADay) // last, so that a repeat is known as one even at the limit
	})
}

// Proposal returns a proposal with its text.
func (s *Store) Proposal(ctx context.Context, id string) (Proposal, error) {
	return scanProposal(s.QueryRow(ctx, `SELECT body, `+proposalColumns+` FROM proposals WHERE id = $1`, id))
}

// Proposals lists those whose id has a prefix, of one proposer or with an empty
// name of all. Open ones come before the rest, and newer before older.
func (s *Store) Proposals(ctx context.Context, proposer, prefix string, limit int) ([]Proposal, error) {
	rows, err := s.Query(ctx, selectProposals+`WHERE ($1 = '' OR proposer = $1) AND substr(id, 1, length($2)) = $2
		ORDER BY state IN ('planning', 'planned', 'running') DESC, created_at DESC, id LIMIT $3`, proposer, prefix, limit)
	return Collect(rows, err, scanProposal)
}

// ProposalsToTend lists the proposals that need an agent, and those that may have expired.
func (s *Store) ProposalsToTend(ctx context.Context, now time.Time) ([]Proposal, error) {
	rows, err := s.Query(ctx, selectProposals+`WHERE state IN ('planning', 'running') OR state IN ('planned', 'refused') AND expires_at <= $1`, Time(&now))
	return Collect(rows, err, scanProposal)
}

// UpdateProposal stores p's State and Progress. It returns ErrNotFound if the
// proposal has changed since p was read.
func (t *Tx) UpdateProposal(ctx context.Context, p Proposal) error {
	return found(t.Exec(ctx, `UPDATE proposals SET state = $3, progress = $4, revision = revision + 1 WHERE id = $1 AND revision = $2`,
		p.ID, p.Revision, p.State, JSON(&p.Progress)))
}
