package sandbox

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/farhand/farhand/protocol/text"
)

// maxListed bounds the masks in a Description, which must fit a variable.
const maxListed = 100

// Description says what a box holds. The command finds it, as JSON, in
// FARHAND_SANDBOX.
type Description struct {
	Backend  Backend  `json:"backend"`
	Project  string   `json:"project"`
	ReadOnly bool     `json:"read_only"`
	Writable []string `json:"writable"`
	// Scratch is writable too, but ends with the box.
	Scratch []string `json:"scratch"`
	// Readable leaves out the system's folders.
	Readable []string `json:"readable"`
	Masked   []string `json:"masked"`
	// MoreMasked counts the masks past the first hundred.
	MoreMasked int      `json:"more_masked,omitempty"`
	Denied     []string `json:"denied"`
	// Hidden is every masked and denied path, however many.
	Hidden []string `json:"-"`
	// Network is "none", "filtered" (Hosts and Ports only) or "host".
	Network    string   `json:"network"`
	Hosts      []string `json:"hosts,omitempty"`
	Ports      []int    `json:"ports,omitempty"`
	Sockets    []string `json:"sockets,omitempty"`
	Grants     []Grant  `json:"grants"`
	Unenforced []Gap    `json:"unenforced,omitempty"`
}

// Describe says what a box built now would hold, or why it would be refused.
func Describe(spec Spec) (Description, error) {
	l, err := newLayout(spec)
	if err != nil {
		return Description{}, err
	}
	return l.describe(), nil
}

func (l *layout) describe() Description {
	s := l.spec
	d := Description{
		Backend: s.Backend, Project: l.root, ReadOnly: s.ReadOnly, Network: "none",
		Writable: []string{}, Scratch: []string{}, Readable: []string{}, Masked: []string{}, Denied: []string{},
		Grants: append([]Grant{}, s.Grants...), Unenforced: l.gaps(), Hidden: l.hiddenPaths(),
	}
	switch {
	case s.Backend == Off:
		d.Writable, d.Network = []string{"/"}, "host"
	case s.Network:
		d.Network = "host"
	case len(s.Hosts)+len(s.Ports) > 0:
		d.Network, d.Hosts, d.Ports = "filtered", s.Hosts, s.Ports
	}
	for _, socket := range s.Sockets {
		if l.places[l.socketPath(socket)] != nil {
			d.Sockets = append(d.Sockets, socket.Kind)
		}
	}
	for _, p := range l.sorted() {
		switch {
		case p.why == system || p.why == service:
		case p.why == hiddenByMask && len(d.Masked) == maxListed:
			d.MoreMasked++
		case p.why == hiddenByMask:
			d.Masked = append(d.Masked, p.path)
		case p.access == hidden:
			d.Denied = append(d.Denied, p.path)
		case p.access == readable:
			d.Readable = append(d.Readable, p.path)
		case p.access == writable:
			d.Writable = append(d.Writable, p.path)
		default:
			d.Scratch = append(d.Scratch, p.path)
		}
	}
	return d
}

// Line is the description in one line, without a line break or control characters.
func (d Description) Line() string {
	if d.Backend == Off {
		return "no sandbox: this session can do all that the runner's user can"
	}
	parts := []string{text.Line(d.Project) + " is writable"}
	if d.ReadOnly {
		parts[0] = text.Line(d.Project) + " is read-only"
	}
	if n := len(d.Masked) + d.MoreMasked; n > 0 {
		parts = append(parts, fmt.Sprintf("%d masked", n))
	}
	parts = append(parts, map[string]string{"none": "no network", "filtered": "filtered network", "host": "full network"}[d.Network])
	if active := d.grantNames(true); active != nil {
		parts = append(parts, "granted: "+joined(active))
	}
	if others := d.grantNames(false); others != nil {
		parts = append(parts, "with --grant: "+joined(others))
	}
	return fmt.Sprintf("%s sandbox: %s", d.Backend, strings.Join(parts, "; "))
}

// String is the whole description, one subject a line.
func (d Description) String() string {
	masked := slices.Clone(d.Masked)
	if d.MoreMasked > 0 {
		masked = append(masked, fmt.Sprintf("and %d more", d.MoreMasked))
	}
	var ports, grants, gaps []string
	for _, port := range d.Ports {
		ports = append(ports, strconv.Itoa(port))
	}
	for _, g := range d.Grants {
		state := g.When
		if g.Active {
			state = "in force"
		}
		grants = append(grants, g.Name+" ("+state+")")
	}
	for _, gap := range d.Unenforced {
		gaps = append(gaps, string(gap)+": "+gap.Meaning())
	}
	var b strings.Builder
	for _, row := range []struct {
		label  string
		values []string
	}{
		{"sandbox", []string{string(d.Backend)}}, {"writable", d.Writable}, {"scratch", d.Scratch}, {"read-only", d.Readable},
		{"masked", masked}, {"denied", d.Denied}, {"network", []string{d.Network}}, {"hosts", d.Hosts}, {"ports", ports},
		{"sockets", d.Sockets}, {"grants", grants}, {"unenforced", gaps},
	} {
		for _, value := range row.values {
			fmt.Fprintf(&b, "%-11s %s\n", row.label, text.Line(value))
			row.label = ""
		}
	}
	return b.String()
}

func (d Description) grantNames(active bool) []string {
	var names []string
	for _, g := range d.Grants {
		if g.Active == active {
			names = append(names, g.Name)
		}
	}
	return names
}

func joined(names []string) string { return text.Line(strings.Join(names, ", ")) }
