package auth

import (
	"time"

	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/relay/internal/store"
)

// Identity is who a request comes from. An anonymous one has only Addr.
type Identity struct {
	// User is a user's name; for a runner, its owner's; for the holder of a
	// share link, "link:" and the share's id, which no user can be called.
	User       string
	Role       api.Role   // empty for runners and share links
	Machines   []string   // if any, the caller may use these alone
	Issuer     string     // who issued the credential
	Machine    string     // of a runner
	Share      *api.Share // of a share link
	Credential string     // its id
	Addr       string

	expires  time.Time
	notAfter time.Time
	userRole api.Role // what the user had when this was judged
	narrowed bool     // the credential gives less than its user has

	// Guarded by Service.mu.
	leases  []lease
	watches []*watch
}

func identify(c store.Credential, addr string, asOf time.Time) *Identity {
	id := &Identity{
		User: c.User, Issuer: c.Issuer, Credential: c.ID, Addr: addr, expires: c.ExpiresAt, notAfter: c.NotAfter,
		leases: []lease{{key: c.ID, kind: c.Kind, asOf: asOf, expires: c.ExpiresAt}},
	}
	switch c.Kind {
	case store.KindMachine:
		id.Machine = c.Machine
	case store.KindShare:
		id.User, id.Share = "link:"+c.ID, new(shareOf(c))
	default:
		id.Role, id.Machines, id.userRole = effectiveRole(c), c.Machines, c.UserRole
		id.narrowed = id.Role != c.UserRole || len(c.Machines) > 0 || !c.NotAfter.IsZero()
		id.leases = append(id.leases, lease{key: roleKey(c.User), asOf: asOf})
	}
	return id
}

// Event describes something that id did, for the audit log.
func (id *Identity) Event(action, machine, session, detail string) api.AuditEvent {
	return api.AuditEvent{
		User: id.User, Action: action, Machine: machine, Session: session, Detail: detail,
		Credential: id.Credential, Address: id.Addr,
	}
}

// Refusal describes something that id was refused, for the audit log.
func (id *Identity) Refusal(action, machine, session string, why error) api.AuditEvent {
	event := id.Event(action, machine, session, why.Error())
	event.Refused = true
	return event
}

// derive starts a credential for id's own user that gives no more than id has.
func (id *Identity) derive(kind store.Kind) store.Credential {
	c := store.Credential{Kind: kind, User: id.User, Issuer: id.User, Machines: id.Machines, NotAfter: id.notAfter}
	if id.narrowed {
		c.Role = id.Role
	}
	return c
}
