package sandbox

import (
	"slices"
	"strconv"
	"strings"

	"github.com/farhand/farhand/protocol"
)

// Gap names something that a weaker backend cannot enforce.
type Gap string

const (
	gapMasks     Gap = "masks"
	gapGit       Gap = "git"
	gapDeny      Gap = "deny"
	gapHosts     Gap = "hosts"
	gapSockets   Gap = "sockets"
	gapProcesses Gap = "processes"
	gapMetadata  Gap = "metadata"
)

// Versions of Landlock, by what they added.
const (
	abiTruncate    = 3
	abiTCP         = 4
	abiIoctl       = 5
	abiScopes      = 6
	abiSocketFiles = 9
)

// Gaps lists every gap.
func Gaps() []Gap {
	return []Gap{gapMasks, gapGit, gapDeny, gapHosts, gapSockets, gapProcesses, gapMetadata}
}

// Meaning says what an owner accepts with g.
func (g Gap) Meaning() string {
	switch g {
	case gapMasks:
		return "masked files in a writable project can be read"
	case gapGit:
		return ".git in a writable project can be changed"
	case gapDeny:
		return "denied paths and other projects inside a writable folder can be reached"
	case gapHosts:
		return "a grant of hosts or ports opens more of the network than it names"
	case gapSockets:
		return "a grant of one socket opens every socket of this user"
	case gapProcesses:
		return "other processes can be seen, and a daemon may outlive its session"
	case gapMetadata:
		return "names, modes and times of files outside the box are not protected"
	}
	return ""
}

// Gaps lists what b cannot enforce on this machine, whatever the policy. Off
// has none, because it promises nothing.
func (b Backend) Gaps() []Gap {
	switch b {
	case Landlock:
		gaps := []Gap{gapMasks, gapGit, gapDeny, gapHosts, gapProcesses, gapMetadata}
		if landlockABI() < abiSocketFiles {
			gaps = append(gaps, gapSockets)
		}
		return gaps
	case Seatbelt:
		return []Gap{gapProcesses, gapMetadata}
	}
	return nil
}

// gaps lists those of the backend's gaps that matter to this box.
func (l *layout) gaps() []Gap {
	s := l.spec
	return slices.DeleteFunc(s.Backend.Gaps(), func(gap Gap) bool {
		switch gap {
		case gapMasks:
			return s.ReadOnly || len(s.Mask) == 0
		case gapGit:
			return s.ReadOnly || s.Git
		case gapDeny:
			return l.hiddenInWritable(hiddenByPolicy) == nil
		case gapHosts:
			return len(s.Hosts)+len(s.Ports) == 0
		case gapSockets:
			return len(s.Sockets) == 0
		}
		return false
	})
}

// checkGaps refuses a box that its backend cannot build as the owner asked.
func (l *layout) checkGaps() error {
	backend := l.spec.Backend
	if backend == Landlock {
		if own := l.hiddenInWritable(hiddenOwn); own != nil {
			return protocol.Errorf(protocol.CodeForbidden, "landlock cannot hide Farhand's own folder %s inside a writable one", own.path).
				WithHint("choose a project that does not contain it, move it with FARHAND_HOME, or use bubblewrap")
		}
	}
	var names, meanings []string
	for _, gap := range l.gaps() {
		if !slices.Contains(l.spec.Unenforced, gap) {
			names = append(names, strconv.Quote(string(gap)))
			meanings = append(meanings, gap.Meaning())
		}
	}
	if names == nil {
		return nil
	}
	return protocol.Errorf(protocol.CodeForbidden, "the %s sandbox cannot enforce this policy: %s", backend, strings.Join(meanings, "; ")).
		WithHint("accept that by adding %s to unenforced under [sandbox] with `farhand-runner policy edit`, or use a stronger backend", strings.Join(names, ", "))
}

// hiddenInWritable finds a place hidden for that reason within a writable one.
func (l *layout) hiddenInWritable(why reason) *place {
	for _, p := range l.sorted() {
		if p.access != hidden || p.why != why {
			continue
		}
		for outer := l.around(p.path); outer != nil; outer = l.around(outer.path) {
			if outer.access == writable && outer.isHost() {
				return p
			}
		}
	}
	return nil
}
