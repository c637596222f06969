package sandbox

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/farhand/farhand/protocol"
)

// access is what a box may do with a place.
type access int

const (
	readable  access = iota
	throwaway        // writable, but the writes end with the box
	writable
	scratch // starts empty and ends with the box
	hidden
)

// reason is why a place is in the layout, where a backend must know.
type reason int

const (
	named reason = iota
	system
	cache
	service // a granted socket, or a file that comes with it
	hiddenByMask
	hiddenByPolicy
	hiddenOwn
)

// place is a file or folder of the box. It decides for everything beneath it,
// down to the next place.
type place struct {
	path   string // in the box; free of links
	source string // on the machine; empty for scratch and hidden places
	access access
	why    reason
	dir    bool
}

// isHost reports whether the box sees the machine's own file at this path.
func (p *place) isHost() bool { return p.source == p.path }

// isPrivate reports whether p, which may be nil, is a folder kept for the box
// elsewhere: the cache, a state folder or a copy.
func (p *place) isPrivate() bool { return p != nil && p.dir && p.source != "" && !p.isHost() }

// layout is a Spec worked out against the file system as it is now. Every
// backend builds its box from one.
type layout struct {
	spec       Spec
	root, home string // real paths
	places     map[string]*place
	links      map[string]string // the links through which places were named
	pointers   []string          // the links that alone say that a place is hidden
	untrusted  []string          // folders whose content a box may have written
}

// newLayout also refuses what the backend cannot enforce.
func newLayout(spec Spec) (*layout, error) {
	if !slices.Contains(Backends(), spec.Backend) {
		return nil, protocol.Errorf(protocol.CodeInvalid, "there is no sandbox backend %q", spec.Backend)
	}
	root, err := ResolveDir(spec.Project, ".")
	if err != nil {
		return nil, err
	}
	l := &layout{spec: spec.narrowed(), root: root, places: map[string]*place{}, links: map[string]string{}}
	if spec.Backend == Off {
		if spec.ReadOnly {
			return nil, protocol.Errorf(protocol.CodeForbidden, `a read-only session needs a sandbox, and this machine's is "off"`).
				WithHint("`farhand-runner doctor` on the machine says how to get one")
		}
		l.home = spec.Home
		return l, nil
	}
	if !filepath.IsAbs(spec.Home) || !filepath.IsAbs(spec.Store) {
		return nil, protocol.Errorf(protocol.CodeInvalid, "a sandbox needs the absolute paths of a home folder and a store")
	}
	for _, step := range []func() error{l.addNamed, l.addPrivate, l.addSockets, l.subtract, l.checkOwnLinks, l.search, l.checkGaps} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return l, nil
}

// at finds the innermost place that holds path, if any.
func (l *layout) at(path string) *place {
	for {
		if p := l.places[path]; p != nil || path == "/" {
			return p
		}
		path = filepath.Dir(path)
	}
}

// around finds the innermost place that holds path and is not at it.
func (l *layout) around(path string) *place {
	if path == "/" {
		return nil
	}
	return l.at(filepath.Dir(path))
}

// shows reports whether the box sees the machine's file at path.
func (l *layout) shows(path string) bool {
	p := l.at(path)
	return p != nil && p.isHost()
}

// mayChange reports whether the box can write the machine's file at path.
func (l *layout) mayChange(path string) bool { return l.shows(path) && l.at(path).access == writable }

// sorted lists the places, each after those around it.
func (l *layout) sorted() []*place {
	return slices.SortedFunc(maps.Values(l.places), func(a, b *place) int { return strings.Compare(a.path, b.path) })
}

// hiddenPaths lists every masked and denied path, in order.
func (l *layout) hiddenPaths() (paths []string) {
	for _, p := range l.places {
		if p.access == hidden {
			paths = append(paths, p.path)
		}
	}
	slices.Sort(paths)
	return paths
}

// addNamed adds the system, the project and what the policy names.
func (l *layout) addNamed() error {
	s := l.spec
	l.untrusted = []string{l.root}
	for _, path := range s.Write {
		l.untrusted = append(l.untrusted, resolve(path).path)
	}
	project, granted := writable, writable
	if s.ReadOnly {
		project, granted = readable, throwaway
	}
	for _, group := range []struct {
		paths  []string
		access access
		why    reason
	}{
		{systemPaths(s), readable, system},
		{slices.Concat(s.Read, s.Dependencies), readable, named},
		{s.Write, granted, named},
		{[]string{s.Project}, project, named},
	} {
		for _, path := range group.paths {
			if err := l.addHost(path, group.access, group.why); err != nil {
				return err
			}
		}
	}
	return l.addRepository()
}

func (l *layout) addHost(path string, a access, why reason) error {
	if !filepath.IsAbs(path) {
		return protocol.Errorf(protocol.CodeInvalid, "the sandbox path %q is not absolute", path)
	}
	found := resolve(path)
	if found.info == nil {
		return nil
	}
	// A session could have planted such a link to choose what the next one sees.
	for _, link := range found.links {
		for _, dir := range l.untrusted {
			if within(dir, link.path) && !within(dir, found.path) {
				return protocol.Errorf(protocol.CodeForbidden, "the policy names %s, but the link %s leads out of a folder that sessions can write", path, link.path).
					WithHint("if you trust it, name %s itself with `farhand-runner policy edit`", found.path)
			}
		}
	}
	if a == throwaway && within(l.root, found.path) {
		a = readable
	}
	l.keepLinks(found)
	l.places[found.path] = &place{path: found.path, source: found.path, access: a, why: why, dir: found.info.IsDir()}
	return nil
}

func (l *layout) keepLinks(r resolved) string {
	for _, link := range r.links {
		l.links[link.path] = link.target
	}
	return r.path
}

// addPrivate adds the folders that are the box's own.
func (l *layout) addPrivate() error {
	l.home = l.keepLinks(resolve(l.spec.Home))
	if l.spec.Backend == Bubblewrap {
		for _, path := range []string{"/tmp", l.home} {
			if l.places[path] == nil && path != "/" {
				l.places[path] = &place{path: path, access: scratch, dir: true}
			}
		}
	}
	lasting := writable
	if l.spec.ReadOnly {
		lasting = throwaway
	}
	store := resolve(l.spec.Store).path
	add := func(path, source string, why reason) bool {
		found := resolve(path)
		if found.info == nil && l.shows(found.path) {
			return false // the mount point would be left on the machine
		}
		l.places[l.keepLinks(found)] = &place{path: found.path, source: filepath.Join(store, source), access: lasting, why: why, dir: true}
		return true
	}
	if path := filepath.Join(l.home, cacheFolder); l.places[path] == nil {
		add(path, "cache", cache)
	}
	for _, path := range l.spec.State {
		sum := sha256.Sum256([]byte(filepath.Clean(path)))
		if !add(path, fmt.Sprintf("state/%s-%x", filepath.Base(path), sum[:6]), named) {
			return protocol.Errorf(protocol.CodeForbidden, "the state folder %s lies in a shared folder, and does not exist there", path).
				WithHint("create it on the machine")
		}
	}
	return nil
}

// subtract applies Hide, Deny and Own.
func (l *layout) subtract() error {
	for _, path := range l.spec.Hide {
		if found := resolve(path); l.places[found.path] == nil {
			l.hide(found, hiddenByPolicy)
		}
	}
	for i, path := range slices.Concat(l.spec.Deny, l.spec.Own) {
		found := resolve(path)
		if within(found.path, l.root) {
			return protocol.Errorf(protocol.CodeForbidden, "the project %s lies in %s, which no session may see", l.root, path).
				WithHint("move the project, or change deny under [sandbox] with `farhand-runner policy edit`")
		}
		maps.DeleteFunc(l.places, func(_ string, p *place) bool {
			if p.why == service {
				return within(found.path, p.source) || within(found.path, p.path)
			}
			return p.isHost() && within(found.path, p.path)
		})
		why := hiddenByPolicy
		if i >= len(l.spec.Deny) {
			why = hiddenOwn
		}
		if p := l.places[found.path]; p != nil && p.access == hidden {
			p.why = why
		}
		l.hide(found, why)
	}
	// Rights add up, and each mount costs time.
	for _, p := range l.sorted() {
		outer := l.around(p.path)
		if p.isHost() && outer != nil && outer.isHost() && (outer.access == p.access || outer.access == writable) && p.path != l.root {
			delete(l.places, p.path)
		}
	}
	return nil
}

// checkOwnLinks refuses a box that could replace a link on the way to Farhand's
// own files, and so put a policy of its own in their place.
func (l *layout) checkOwnLinks() error {
	for _, path := range l.spec.Own {
		for _, link := range resolve(path).links {
			if l.mayChange(link.path) {
				return protocol.Errorf(protocol.CodeForbidden, "Farhand's own %s is reached through the link %s, which a session could replace", path, link.path).
					WithHint("choose a project that does not contain the link, or move Farhand's files with FARHAND_HOME")
			}
		}
	}
	return nil
}

func (l *layout) hide(found resolved, why reason) {
	if found.info == nil {
		return
	}
	// Landlock has no way to cover a folder, so there Own inside Hide still shows.
	if l.shows(found.path) || (why == hiddenOwn && l.spec.Backend == Landlock && l.at(found.path) != nil) {
		l.places[found.path] = &place{path: found.path, access: hidden, why: why, dir: found.info.IsDir()}
		for _, link := range found.links {
			l.pointers = append(l.pointers, link.path)
		}
	}
}

// heldLinks lists the pointers that a session must be kept from removing.
func (l *layout) heldLinks() []string {
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(l.pointers))), func(link string) bool { return !l.mayChange(link) })
}
