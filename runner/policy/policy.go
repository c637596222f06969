// Package policy reads the owner's policy files and decides what a request may
// start, where, and in what box. It is the machine's last word: nothing here
// takes a right from a request or from a file in a project.
package policy

import (
	"cmp"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"time"

	"github.com/farhand/farhand/protocol/home"
	"github.com/farhand/farhand/runner/sandbox"
)

// Host is the account that a policy is read for.
type Host struct {
	Dir     string   // holds policy.toml and policy.d
	Stores  string   // holds each project's cache and state
	Own     []string // Farhand's folders, which no box sees
	Home    string
	User    string
	Environ []string // the runner's variables, as NAME=VALUE
}

// ThisHost describes the account that this process runs as.
func ThisHost() (Host, error) {
	h := Host{Environ: os.Environ(), Home: os.Getenv("HOME"), User: os.Getenv("USER")}
	if account, err := user.Current(); err == nil {
		h.Home, h.User = cmp.Or(h.Home, account.HomeDir), cmp.Or(h.User, account.Username)
	}
	for _, part := range []home.Part{home.Runner, home.Client, home.Relay} {
		for _, folder := range []func() (string, error){part.Config, part.State, part.Cache} {
			dir, err := folder()
			if err != nil {
				return Host{}, err
			}
			h.Own = append(h.Own, dir)
		}
	}
	h.Home, h.Dir, h.Stores = filepath.Clean(h.Home), h.Own[0], filepath.Join(h.Own[1], "projects")
	if os.Getenv("FARHAND_HOME") != "" && filepath.IsAbs(h.Home) {
		// Another installation on this account holds credentials just the same.
		h.Own = append(h.Own, filepath.Join(h.Home, ".config/farhand"), filepath.Join(h.Home, ".local/state/farhand"))
	}
	h.Own = unique(h.Own)
	return h, nil
}

// File is the main policy file.
func (h Host) File() string { return filepath.Join(h.Dir, "policy.toml") }

// Policy is policy.toml merged with policy.d. Its paths are absolute, but for
// the placeholders that stand for a project.
type Policy struct {
	Sources []string // the files that were read

	Users    []string
	Allow    []Rule
	Files    bool // farhand cp is allowed
	Forward  bool // farhand forward is allowed
	Env      Env
	Projects []Project
	Sandbox  Sandbox
	Grants   []*Grant
	Limits   Limits

	host Host
}

// Names in a list of users that stand for more than themselves.
const (
	Owner    = "me" // whoever enrolled the machine with the relay that asks
	Everyone = "*"
)

// Env says which variables a session gets. A name in Pass or Accept may end in *.
type Env struct {
	Pass   []string // from the runner
	Accept []string // from the client
	Set    map[string]string
}

// Project is a folder in which sessions may start.
type Project struct {
	Name string   `json:"name"`
	Root string   `json:"root"`
	Read []string `json:"read,omitempty"`
	At   Position `json:"-"`
}

// Sandbox is what every box has.
type Sandbox struct {
	Backend                 sandbox.Backend
	Unenforced              []sandbox.Gap
	Read, Write, Mask, Deny []string
}

// When says how a session comes by a grant.
type When string

// The ways to come by a grant.
const (
	Always    When = "always"
	OnRequest When = "request"
	Approve   When = "approve"
)

// Grant is a named addition to a box.
type Grant struct {
	Name        string
	Description string
	When        When
	At          Position

	Approvers []string // none means the owner
	Projects  []string // none means all
	Commands  []Rule   // none means all

	Read, Write, State, Reveal []string
	Git, Network               bool
	Hosts                      []string
	Ports                      []int
	Sockets, OptionalSockets   []string
	Env                        []string
	Set                        map[string]string
}

// Limits bounds what sessions may use.
type Limits struct {
	Sessions  int
	Log, Disk int64
	Keep      time.Duration
	Reconnect time.Duration
}

// defaultLimits holds where the policy says nothing.
func defaultLimits() Limits {
	return Limits{Sessions: 256, Log: 256 << 20, Disk: 4 << 30, Keep: 168 * time.Hour, Reconnect: 10 * time.Minute}
}

func defaultMask() []string { return []string{".env", ".env.*", "!*.example"} }

// UserNames lists who may use the machine through the relay on which owner enrolled it.
func (p *Policy) UserNames(owner string) []string { return resolveUsers(p.Users, owner) }

func resolveUsers(names []string, owner string) []string {
	names = slices.Clone(names)
	for i, name := range names {
		if name == Owner {
			names[i] = owner
		}
	}
	return unique(names)
}

// ProjectNames lists the projects in the policy's order.
func (p *Policy) ProjectNames() []string {
	names := make([]string, len(p.Projects))
	for i, project := range p.Projects {
		names[i] = project.Name
	}
	return names
}

// GrantNames lists the grants in the policy's order.
func (p *Policy) GrantNames() []string {
	names := make([]string, len(p.Grants))
	for i, grant := range p.Grants {
		names[i] = grant.Name
	}
	return names
}

// StandingGrantNames lists the grants that a session gets without asking.
func (p *Policy) StandingGrantNames() (names []string) {
	for _, grant := range p.Grants {
		if grant.When == Always {
			names = append(names, grant.Name)
		}
	}
	return names
}

func (p *Policy) grant(name string) *Grant {
	if i := slices.IndexFunc(p.Grants, func(g *Grant) bool { return g.Name == name }); i >= 0 {
		return p.Grants[i]
	}
	return nil
}

// unique drops repeats, and keeps the order.
func unique[T comparable](list []T) []T {
	var kept []T
	for _, item := range list {
		if !slices.Contains(kept, item) {
			kept = append(kept, item)
		}
	}
	return kept
}
