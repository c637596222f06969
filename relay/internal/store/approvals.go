package store

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/farhand/farhand/protocol/api"
)

// Approval is a question for a person, and its answer.
type Approval struct {
	api.Approval
	Owner      string   // of the machine
	Approvers  []string // of a grant
	DecisionID string
	// Confirmed says that the machine has told how it ended. Until then a
	// person's decision stands for that.
	Confirmed bool
}

const selectApproval = `SELECT a.question, a.owner, a.approvers, a.state, a.decision, a.decision_id, a.decided_by, a.reason,
	a.decided_at, a.confirmed, coalesce(s.ended, TRUE)
	FROM approvals a LEFT JOIN sessions s ON s.id = a.session AND s.machine = a.machine `

// scanApproval shows as over what can no longer be answered, though its machine may not have said so yet.
func scanApproval(row Scanner) (a Approval, err error) {
	var approvers string
	var sessionEnded bool
	err = row.Scan(JSON(&a.Approval), &a.Owner, &approvers, &a.State, &a.Decision, &a.DecisionID, &a.DecidedBy, &a.Reason,
		Time(&a.DecidedAt), &a.Confirmed, &sessionEnded)
	a.Approvers, a.Undelivered = strings.Fields(approvers), a.DecidedBy != "" && !a.Confirmed
	switch {
	case a.State != api.ApprovalPending:
	case !a.ExpiresAt.IsZero() && time.Now().After(a.ExpiresAt):
		a.State = api.ApprovalExpired
	case sessionEnded:
		a.State = api.ApprovalWithdrawn
	}
	return a, err
}

// Approval returns the approval with that id.
func (s *Store) Approval(ctx context.Context, id string) (Approval, error) {
	return scanApproval(s.QueryRow(ctx, selectApproval+`WHERE a.id = $1`, id))
}

// ApprovalFilter picks approvals.
type ApprovalFilter struct {
	// Those are picked that may concern User, and those of the sessions in Shared.
	User   string
	Shared []string

	Session string // if set, only of this session
	Prefix  string // if set, only with an id that starts so
	Settled int    // if set, settled ones too, and only the latest so many
}

// Approvals lists approvals, oldest first.
func (s *Store) Approvals(ctx context.Context, f ApprovalFilter) iter.Seq2[Approval, error] {
	var args params
	query := fmt.Sprintf(`SELECT id FROM approvals WHERE (user_name = %s OR owner = %[1]s OR approvers LIKE %s`,
		add(&args, f.User), add(&args, "% "+f.User+" %"))
	if len(f.Shared) > 0 {
		query += ` OR session IN (` + add(&args, f.Shared...) + `)`
	}
	query += `)`
	if f.Session != "" {
		query += ` AND session = ` + add(&args, f.Session)
	}
	if f.Prefix != "" {
		query += fmt.Sprintf(` AND substr(id, 1, %d) = %s`, len(f.Prefix), add(&args, f.Prefix))
	}
	const order = ` ORDER BY requested_at DESC, id`
	if f.Settled > 0 {
		query += order + ` LIMIT ` + add(&args, f.Settled)
	} else {
		query += ` AND NOT confirmed` + order
	}
	rows, err := s.Query(ctx, query, args...)
	ids, err := Collect(rows, err, scanString)
	slices.Reverse(ids)
	return inPages(ids, err, 1, func(ids []string) ([]Approval, error) { // each may have 16 MiB
		rows, err := s.Query(ctx, selectApproval+`WHERE a.id = $1`, ids[0])
		return Collect(rows, err, scanApproval)
	})
}

// OpenGrantApprovals lists the approvals of grants that a machine has not confirmed.
func (s *Store) OpenGrantApprovals(ctx context.Context, machine string) ([]Approval, error) {
	rows, err := s.Query(ctx, selectApproval+`WHERE a.machine = $1 AND NOT a.confirmed AND a.approvers <> ''`, machine)
	return Collect(rows, err, scanApproval)
}

// OpenToolApprovals gives the ids of a session's approvals of tools that its machine has not confirmed.
func (t *Tx) OpenToolApprovals(ctx context.Context, session string) ([]string, error) {
	rows, err := t.Query(ctx, `SELECT id FROM approvals WHERE session = $1 AND NOT confirmed AND approvers = ''`, session)
	return Collect(rows, err, scanString)
}

// AddApproval adds a pending approval, and reports whether it is new. Past the
// machine's quota of bytes, its oldest settled approvals are forgotten first.
func (t *Tx) AddApproval(ctx context.Context, a Approval, quota int) (bool, error) {
	question, err := PlainJSON(a.Approval)
	if err != nil {
		return false, err
	}
	approvers := ""
	if a.Kind == api.ApprovalGrant {
		approvers = " " + strings.Join(a.Approvers, " ") + " "
	}
	n, err := t.Exec(ctx, `INSERT INTO approvals (id, session, machine, owner, user_name, approvers, question, requested_at,
			state, decision, decision_id, decided_by, reason, confirmed, decided_at)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, '', '', '', '', FALSE, 0) ON CONFLICT (id) DO NOTHING`,
		a.ID, a.Session, a.Machine, a.Owner, a.User, approvers, question, Time(&a.RequestedAt), api.ApprovalPending)
	if err != nil || n == 0 {
		return false, err
	}
	return true, t.trim(ctx, "approvals", "question", "confirmed, requested_at DESC", a.Machine, len(question), quota)
}

// Verdict is a person's answer to an approval.
type Verdict struct {
	ID, Decision, By, Reason string
}

func (v Verdict) state() string {
	if v.Decision == api.Deny {
		return api.ApprovalDenied
	}
	return api.ApprovalAllowed
}

// DecideApproval takes the first answer to a pending approval, and reports whether this was it.
func (t *Tx) DecideApproval(ctx context.Context, id string, v Verdict) (bool, error) {
	n, err := t.Exec(ctx, `UPDATE approvals SET state = $2, decision = $3, decision_id = $4, decided_by = $5, reason = $6, decided_at = $7
		WHERE id = $1 AND state = $8`, id, v.state(), v.Decision, v.ID, v.By, v.Reason, nowMillis(), api.ApprovalPending)
	return n > 0, err
}

// RecordVerdict stores an answer that the machine has already taken.
func (s *Store) RecordVerdict(ctx context.Context, id string, v Verdict) error {
	_, err := s.Exec(ctx, `UPDATE approvals SET state = $2, decision = $3, decision_id = $4, decided_by = $5, reason = $6, decided_at = $7,
		confirmed = TRUE WHERE id = $1`, id, v.state(), v.Decision, v.ID, v.By, v.Reason, nowMillis())
	return err
}

// ConfirmApproval records that a person's stored answer took effect, and
// reports whether there was one. Who gave it is never taken from a machine.
func (t *Tx) ConfirmApproval(ctx context.Context, id string) (bool, error) {
	n, err := t.Exec(ctx, `UPDATE approvals SET confirmed = TRUE WHERE id = $1 AND decided_by <> ''`, id)
	return n > 0, err
}

// EndApproval records an end that no person's answer brought about, and reports whether it is news.
func (t *Tx) EndApproval(ctx context.Context, id, state, decision string) (bool, error) {
	n, err := t.Exec(ctx, `UPDATE approvals SET state = $2, decision = $3, decision_id = '', decided_by = '', reason = '', decided_at = $4,
		confirmed = TRUE WHERE id = $1 AND NOT confirmed`, id, state, decision, nowMillis())
	return n > 0, err
}

// PruneApprovals forgets the approvals that were asked for before a time.
func (s *Store) PruneApprovals(ctx context.Context, before time.Time) error {
	_, err := s.Exec(ctx, `DELETE FROM approvals WHERE requested_at < $1`, before.UnixMilli())
	return err
}
