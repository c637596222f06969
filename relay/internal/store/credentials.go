package store

import (
	"context"
	"time"

	"github.com/farhand/farhand/protocol/api"
)

// Kind says what a credential is good for.
type Kind string

// The kinds of credential.
const (
	KindLogin   Kind = "login"   // a token for the CLI or a script
	KindDevice  Kind = "device"  // a browser's cookie
	KindShare   Kind = "share"   // access to one session
	KindMachine Kind = "machine" // a runner's
	KindEnroll  Kind = "enroll"  // traded once for a KindMachine
	KindLink    Kind = "link"    // traded once for a KindDevice
)

// Credential is everything about a secret but the secret itself.
type Credential struct {
	ID       string
	Hash     []byte
	Kind     Kind
	User     string // whom it stands for; of a machine its owner, of a share its maker
	Issuer   string
	Role     api.Role      // the most that it may do; if empty, whatever the user may
	Machines []string      // if any, it is good for these alone
	Machine  string        // of KindEnroll, KindMachine and KindShare
	Session  string        // of KindShare
	Mode     api.ShareMode // of KindShare
	Label    string        // of KindShare, the one user it is meant for

	CreatedAt time.Time
	ExpiresAt time.Time
	NotAfter  time.Time // nothing that is derived from it may last longer
	UsedAt    time.Time
	RevokedAt time.Time

	// UserRole is the user's role today, and empty if they have been removed.
	UserRole api.Role
}

const (
	selectCredential = `SELECT c.id, c.kind, c.user_name, c.issuer, c.role, c.machines, c.machine, c.session, c.mode, c.label,
		c.created_at, c.expires_at, c.not_after, c.used_at, c.revoked_at, CASE WHEN u.removed_at = 0 THEN u.role ELSE '' END
		FROM credentials c JOIN users u ON u.name = c.user_name `
	credentialIsLive = `c.revoked_at = 0 AND (c.expires_at = 0 OR c.expires_at > $1) `
	spendCredential  = `UPDATE credentials SET used_at = $2 WHERE id = $1 AND used_at = 0 AND revoked_at = 0`
)

func scanCredential(row Scanner) (c Credential, err error) {
	err = row.Scan(&c.ID, &c.Kind, &c.User, &c.Issuer, &c.Role, JSON(&c.Machines), &c.Machine, &c.Session, &c.Mode, &c.Label,
		Time(&c.CreatedAt), Time(&c.ExpiresAt), Time(&c.NotAfter), Time(&c.UsedAt), Time(&c.RevokedAt), &c.UserRole)
	return c, err
}

// AddCredential stores a new credential. A share whose Label names a user is shared with them.
func (s *Store) AddCredential(ctx context.Context, c Credential) error {
	return s.Tx(ctx, func(tx *Tx) error { return tx.addCredential(ctx, c) })
}

func (t *Tx) addCredential(ctx context.Context, c Credential) error {
	_, err := t.Exec(ctx, `INSERT INTO credentials (id, hash, kind, user_name, issuer, role, machines, machine, session, mode, label,
		created_at, expires_at, not_after, used_at, revoked_at) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, 0, 0)`,
		c.ID, c.Hash, c.Kind, c.User, c.Issuer, c.Role, JSON(&c.Machines), c.Machine, c.Session, c.Mode, c.Label,
		Time(&c.CreatedAt), Time(&c.ExpiresAt), Time(&c.NotAfter))
	if err == nil && c.Kind == KindShare && c.Label != "" {
		_, err = t.Exec(ctx, joinShare, c.Label, c.ID)
	}
	return err
}

// CredentialByHash finds a credential, live or not, by the hash of its secret.
func (s *Store) CredentialByHash(ctx context.Context, hash []byte) (Credential, error) {
	return scanCredential(s.queryRowOften(ctx, selectCredential+`WHERE c.hash = $1`, hash))
}

// Credential finds a credential, live or not, by its id.
func (s *Store) Credential(ctx context.Context, id string) (Credential, error) {
	return scanCredential(s.QueryRow(ctx, selectCredential+`WHERE c.id = $1`, id))
}

// Credentials lists the live credentials of one kind, oldest first: those of
// one user, or with an empty name everybody's.
func (s *Store) Credentials(ctx context.Context, kind Kind, user string) ([]Credential, error) {
	query, args := selectCredential+`WHERE `+credentialIsLive+`AND c.kind = $2 `, []any{nowMillis(), kind}
	if user != "" {
		query, args = query+`AND c.user_name = $3 `, append(args, user)
	}
	rows, err := s.Query(ctx, query+`ORDER BY c.created_at, c.id`, args...)
	return Collect(rows, err, scanCredential)
}

// SpendCredential uses up a one-time credential. Only the first call finds it.
func (s *Store) SpendCredential(ctx context.Context, id string) error {
	return found(s.Exec(ctx, spendCredential, id, nowMillis()))
}

// TouchCredentials notes that these credentials are in use.
func (s *Store) TouchCredentials(ctx context.Context, ids []string) error {
	return s.Tx(ctx, func(tx *Tx) error {
		for _, id := range ids {
			if _, err := tx.Exec(ctx, `UPDATE credentials SET used_at = $2 WHERE id = $1`, id, nowMillis()); err != nil {
				return err
			}
		}
		return nil
	})
}

// RevokeCredential ends a credential. Its row stays, so that its holder can be told why.
func (s *Store) RevokeCredential(ctx context.Context, id string) error {
	_, err := s.Exec(ctx, `UPDATE credentials SET revoked_at = $2 WHERE id = $1 AND revoked_at = 0`, id, nowMillis())
	return err
}

// RevokedSince lists the ids of the credentials that were revoked at or after t.
func (s *Store) RevokedSince(ctx context.Context, t time.Time) ([]string, error) {
	rows, err := s.Query(ctx, `SELECT id FROM credentials WHERE revoked_at > 0 AND revoked_at >= $1`, Time(&t))
	return Collect(rows, err, scanString)
}

const joinShare = `INSERT INTO share_members (user_name, share) VALUES ($1, $2) ON CONFLICT DO NOTHING`

// JoinShare gives a user what a share gives.
func (s *Store) JoinShare(ctx context.Context, user, share string) error {
	_, err := s.Exec(ctx, joinShare, user, share)
	return err
}

// SharedWith lists the live shares that a user has joined.
func (s *Store) SharedWith(ctx context.Context, user string) ([]Credential, error) {
	rows, err := s.Query(ctx, selectCredential+`JOIN share_members m ON m.share = c.id
		WHERE `+credentialIsLive+`AND m.user_name = $2`, nowMillis(), user)
	return Collect(rows, err, scanCredential)
}

// PruneCredentials deletes expired ceremonies, and the credentials that ended
// before t. A machine's stays, so that a runner that has been away for long
// still learns that it may stop dialling.
func (s *Store) PruneCredentials(ctx context.Context, t time.Time) error {
	if _, err := s.Exec(ctx, `DELETE FROM ceremonies WHERE expires_at < $1`, nowMillis()); err != nil {
		return err
	}
	_, err := s.Exec(ctx, `DELETE FROM credentials WHERE kind <> $1
		AND (revoked_at BETWEEN 1 AND $2 OR expires_at BETWEEN 1 AND $2)`, KindMachine, Time(&t))
	return err
}
