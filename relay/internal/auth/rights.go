package auth

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/relay/internal/store"
)

// Right is what a route asks of its caller. Nobody has the zero Right.
type Right int

// The rights.
const (
	Public   Right = iota + 1 // no credential is looked at
	Runner                    // a machine's credential
	Anyone                    // any role, or a share link
	Account                   // admin, operator or viewer
	Sessions                  // those, or a share link; SessionAccess decides the rest
	Operate                   // admin or operator
	Propose                   // admin, operator or proposer
	Admin
)

var rolesWith = map[Right][]api.Role{
	Anyone:   {api.RoleAdmin, api.RoleOperator, api.RoleViewer, api.RoleProposer},
	Account:  {api.RoleAdmin, api.RoleOperator, api.RoleViewer},
	Sessions: {api.RoleAdmin, api.RoleOperator, api.RoleViewer},
	Operate:  {api.RoleAdmin, api.RoleOperator},
	Propose:  {api.RoleAdmin, api.RoleOperator, api.RoleProposer},
	Admin:    {api.RoleAdmin},
}

// Has reports whether id has a right.
func (id *Identity) Has(right Right) bool {
	switch {
	case right == Public:
		return true
	case id.Machine != "":
		return right == Runner
	case id.Share != nil:
		return right == Anyone || right == Sessions
	}
	return slices.Contains(rolesWith[right], id.Role)
}

// Require returns a refusal unless id has a right.
func (id *Identity) Require(right Right) error {
	switch {
	case id.Has(right):
		return nil
	case right == Runner:
		return forbidden("only a runner may do this, with its machine's credential")
	case id.Machine != "":
		return forbidden("a machine's credential is good only for its runner's link")
	case id.Share != nil:
		return forbidden("a share link is good only for its session").WithHint("for more, log in: farhand login")
	}
	var needed []string
	for _, role := range rolesWith[right] {
		needed = append(needed, string(role))
	}
	return forbidden("%s is logged in as %s, and this needs the role %s", id.User, id.Role, strings.Join(needed, " or ")).
		WithHint("an admin can change a role with: farhand users role NAME ROLE")
}

// includes reports whether role a may do all that role b may.
func includes(a, b api.Role) bool {
	return a == b || a == api.RoleAdmin || a == api.RoleOperator && b != api.RoleAdmin
}

// effectiveRole is what both a credential and its user's present role allow.
func effectiveRole(c store.Credential) api.Role {
	switch {
	case c.Role == "", includes(c.Role, c.UserRole):
		return c.UserRole
	case includes(c.UserRole, c.Role):
		return c.Role
	}
	return ""
}

func checkRole(role api.Role) error {
	if !slices.Contains(rolesWith[Anyone], role) {
		return invalid("%.40q is not a role", role).WithHint("the roles are admin, operator, viewer and proposer")
	}
	return nil
}

// InScope reports whether id's credential is good for a machine at all.
func (id *Identity) InScope(machine string) bool {
	return len(id.Machines) == 0 || slices.Contains(id.Machines, machine)
}

// RequireScope returns a refusal unless InScope.
func (id *Identity) RequireScope(machine string) error {
	if !id.InScope(machine) {
		return forbidden("this token is good only for %s, not for %.70q", strings.Join(id.Machines, ", "), machine)
	}
	return nil
}

// UseMachine returns a refusal unless id may ask a machine to start a session
// or copy a file. The machine's policy still has the last word.
func (id *Identity) UseMachine(machine string) error {
	if err := id.Require(Operate); err != nil {
		return err
	}
	return id.RequireScope(machine)
}

// UserOf goes by what a machine last said of its users. It only saves a start
// that would fail: the machine decides.
func (id *Identity) UserOf(m store.MachineState) bool {
	users := m.Profile.Users
	return id.UseMachine(m.Name) == nil && (id.User == m.Owner || slices.Contains(users, id.User) || slices.Contains(users, "*"))
}

// Sees reports whether a machine is listed for id.
func (id *Identity) Sees(m store.MachineState) bool {
	return id.UserOf(m) || id.Has(Admin) && id.InScope(m.Name)
}

// Session is what rights to a session depend on.
type Session struct {
	ID      string
	User    string // who started it
	Machine string
	Owner   string // of the machine
}

// SessionOf picks from an entry of the index what rights depend on.
func SessionOf(s store.Session) Session {
	return Session{ID: s.ID, User: s.User, Machine: s.Machine, Owner: s.Owner}
}

// Access is how far a caller reaches into a session. Each level includes those before it.
type Access int

// The levels of access.
const (
	None    Access = iota
	View           // read its output
	Approve        // answer its agent's approvals
	Write          // send it input, prompts and signals
	Own            // share, restart and remove it
)

var accessOf = map[api.ShareMode]Access{api.ShareView: View, api.ShareApprove: Approve, api.ShareWrite: Write}

// SessionAccess says how far id reaches into a session. Being an admin adds
// nothing. If the answer rests on a share, id's watches end with that share.
func (s *Service) SessionAccess(ctx context.Context, id *Identity, session Session) (Access, error) {
	if !id.Has(Sessions) || !id.InScope(session.Machine) {
		return None, nil
	}
	if id.Share != nil {
		if id.Share.Session == session.ID && id.Share.Machine == session.Machine {
			return accessOf[id.Share.Mode], nil
		}
		return None, nil
	}
	if id.Has(Operate) && (id.User == session.User || id.User == session.Owner) {
		return Own, nil
	}

	asOf := time.Now()
	shares, err := s.store.SharedWith(ctx, id.User)
	if err != nil {
		return None, fmt.Errorf("read the shares of %s: %w", id.User, err)
	}
	var best store.Credential
	for _, share := range shares {
		if share.Session == session.ID && share.Machine == session.Machine && accessOf[share.Mode] > accessOf[best.Mode] {
			best = share
		}
	}
	if best.ID != "" {
		s.addLease(id, lease{key: best.ID, asOf: asOf, expires: best.ExpiresAt})
	}
	return accessOf[best.Mode], nil
}

// MayAnswer follows the session's rights for a tool, and the machine's policy
// for a grant. A refusal is not found, unless id may know of the session.
func (s *Service) MayAnswer(ctx context.Context, id *Identity, a store.Approval) (refusal *protocol.Error, err error) {
	if a.Kind == api.ApprovalGrant && id.UseMachine(a.Machine) == nil && slices.Contains(a.Approvers, id.User) {
		return nil, nil
	}
	switch access, err := s.SessionAccess(ctx, id, Session{ID: a.Session, User: a.User, Machine: a.Machine, Owner: a.Owner}); {
	case err != nil:
		return nil, err
	case access == None:
		return NoApproval(a.ID), nil
	case a.Kind == api.ApprovalGrant:
		return forbidden("the policy of %s lets only %s approve this", a.Machine, strings.Join(a.Approvers, " or ")), nil
	case access < Approve:
		return forbidden("you may view session %s, but not answer for it", a.Session).WithHint("ask whoever opened it"), nil
	}
	return nil, nil
}

// NoApproval is the same for an approval that does not exist and one that is not the caller's.
func NoApproval(ref string) *protocol.Error {
	return protocol.Errorf(protocol.CodeNotFound, "there is no approval %.70q for you to answer", ref).WithHint("farhand approvals lists them")
}

// SharedSessions lists the ids of the sessions that are shared with id.
func (s *Service) SharedSessions(ctx context.Context, id *Identity) ([]string, error) {
	switch {
	case !id.Has(Sessions):
		return nil, nil
	case id.Share != nil:
		return []string{id.Share.Session}, nil
	}
	shares, err := s.store.SharedWith(ctx, id.User)
	var sessions []string
	for _, share := range shares {
		if id.InScope(share.Machine) {
			sessions = append(sessions, share.Session)
		}
	}
	slices.Sort(sessions)
	return slices.Compact(sessions), err
}

// mayRevoke reports whether id may see and revoke a credential. A machine's
// owner may revoke any share of a session on it.
func (s *Service) mayRevoke(ctx context.Context, id *Identity, c store.Credential) bool {
	switch {
	case c.Kind == store.KindMachine || id.Share != nil:
		return false
	case c.ID == id.Credential, id.Has(Admin), id.Has(Account) && c.User == id.User:
		return true
	case c.Kind != store.KindShare:
		return false
	}
	machine, err := s.store.Machine(ctx, c.Machine)
	return err == nil && id.mayRemove(machine) == nil
}

// mayRemove returns a refusal unless id may remove a machine.
func (id *Identity) mayRemove(m store.Machine) error {
	switch {
	case id.Machine == m.Name:
		return nil
	case id.Has(Admin), id.Has(Operate) && id.User == m.Owner:
		return id.RequireScope(m.Name)
	}
	return forbidden("only its owner, %s, or an admin may remove the machine %s", m.Owner, m.Name)
}

// mayDelegate returns a refusal unless a new token with this role and these
// machines would give no more than id has.
func (id *Identity) mayDelegate(role api.Role, machines []string) error {
	if !includes(id.Role, role) {
		return forbidden("%s is logged in as %s, and cannot make a token with the role %s", id.User, id.Role, role)
	}
	for _, machine := range machines {
		if err := id.RequireScope(machine); err != nil {
			return err
		}
	}
	return nil
}

// requireWholeAccount guards what outlasts the credential in use, such as a
// passkey, through which a narrowed token could otherwise grow.
func (id *Identity) requireWholeAccount(what string) error {
	if id.narrowed {
		return protocol.Errorf(protocol.CodeForbidden, "a login that is limited in role, machines or time cannot %s", what).
			WithHint("log in with a token that has no such limit")
	}
	return nil
}
