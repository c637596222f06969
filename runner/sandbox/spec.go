// Package sandbox starts a command in a box that holds its project and little
// else.
//
// A Spec says what the box holds, and each backend enforces it or refuses it.
// Under every backend, Off included, the command's parent is the shim: this
// same program, re-executed. It runs while packages are initialised, so a program
// that calls Start needs no hook in main.
package sandbox

import "github.com/farhand/farhand/runner/sandbox/internal/egress"

// Backend names the mechanism that builds a box.
type Backend string

// The backends.
const (
	Bubblewrap Backend = "bubblewrap"
	Landlock   Backend = "landlock"
	Seatbelt   Backend = "seatbelt"
	Off        Backend = "off"
)

// Backends lists every backend, whether or not it works here.
func Backends() []Backend { return []Backend{Bubblewrap, Landlock, Seatbelt, Off} }

// Spec is everything that one box may reach. It travels by the names of its
// fields to a holder, perhaps one of an earlier release. All paths are absolute.
// They may lead through symbolic links, and those that do not exist are passed over.
type Spec struct {
	Backend Backend
	// Unenforced lists the gaps that the owner accepts. Any other gap between
	// this Spec and its backend refuses the start.
	Unenforced []Gap

	// Project is the project's root. It is writable unless ReadOnly is set.
	Project string
	// Home is the user's home folder. The box gets an empty one.
	Home string
	// Store is a lasting folder that belongs to this project alone. It is made
	// on demand, holds the cache and the State folders, and may lie within Own.
	Store string
	// ReadOnly makes the project read-only, turns Write, State and the cache
	// into throw-away views, forbids unix sockets, and overrides Git, Reveal,
	// Network, Ports and Sockets.
	ReadOnly bool

	// Dependencies are read-only, and searched for masks like the project.
	Dependencies []string
	// Read is read-only and not searched: toolchains are too large for that.
	Read  []string
	Write []string
	// State lists paths at which the box finds a lasting folder of its own.
	State []string
	// Git makes the project's repository writable.
	Git bool

	// Mask holds patterns of files that read as empty. A pattern without a
	// slash matches a name at any depth, one with a slash a path from the root.
	// A leading "!" spares what an earlier pattern matched.
	Mask []string
	// Reveal holds patterns that lift masks.
	Reveal []string
	// Hide lists paths, such as other projects, that do not come along with a
	// folder around them. Naming one in another field shows it.
	Hide []string
	// Deny lists paths that are hidden whatever any other field says.
	Deny []string
	// Own lists Farhand's own folders. It is like Deny, but no accepted gap
	// excuses a backend from it.
	Own []string

	// Network shares the machine's network.
	Network bool
	// Hosts lists what the box's proxy lets through, as CheckHost describes.
	Hosts []string
	// Ports lists ports of the machine's loopback that appear on the box's.
	Ports   []int
	Sockets []Socket

	// Grants is for the box's description only, and gives nothing.
	Grants []Grant
}

// Grant tells the command of a grant that it has, or could be started with.
type Grant struct {
	Name   string `json:"name"`
	When   string `json:"when"`
	Active bool   `json:"active"`
}

// narrowed drops what ReadOnly overrides, and what Network makes needless.
func (s Spec) narrowed() Spec {
	if s.ReadOnly {
		s.Git, s.Network = false, false
		s.Reveal, s.Ports, s.Sockets = nil, nil, nil
	}
	if s.Network {
		s.Hosts, s.Ports = nil, nil
	}
	return s
}

// CheckHost reports what is wrong with an entry of Spec.Hosts. An entry is
// "name:port", "*.name:port" or "address:port".
func CheckHost(entry string) error { return egress.Check(entry) }
