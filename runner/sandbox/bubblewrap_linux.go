package sandbox

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/farhand/farhand/runner/sandbox/internal/shim"
)

// findBubblewrap does not search PATH, which may lead into a project.
func findBubblewrap() (string, error) {
	paths := []string{"/usr/bin/bwrap", "/usr/local/bin/bwrap", "/bin/bwrap", "/run/current-system/sw/bin/bwrap", "/home/linuxbrew/.linuxbrew/bin/bwrap"}
	if path := os.Getenv("FARHAND_BWRAP"); path != "" {
		paths = []string{path}
	}
	for _, path := range paths {
		if filepath.IsAbs(path) && unix.Access(path, unix.X_OK) == nil {
			return path, nil
		}
	}
	return "", unbuildable(Bubblewrap, "bwrap is not installed at "+paths[0])
}

// bwrap gathers the options of one call of bubblewrap.
type bwrap struct {
	*box
	options []string
}

func (b *box) useBubblewrap() error {
	path, err := findBubblewrap()
	if err != nil {
		return err
	}
	s := b.spec
	b.noUnixSockets, b.launch.WatchMounts = s.ReadOnly, len(b.hiddenPaths()) > 0

	self, err := os.Open(selfPath())
	if err != nil {
		return err
	}
	program := "/proc/self/fd/" + b.pass(self)
	w := &bwrap{box: b}
	w.add("--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try",
		"--cap-drop", "ALL", "--die-with-parent", "--as-pid-1", "--chdir", "/")
	if !s.Network {
		w.add("--unshare-net")
	}
	if err := w.mountAll(); err != nil {
		return err
	}
	fd, err := unix.MemfdCreate("options", unix.MFD_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("memfd_create", err)
	}
	options := os.NewFile(uintptr(fd), "options")
	b.argv = []string{path, "--args", b.pass(options), "--", program, shim.Argument}
	_, err = options.WriteAt([]byte(strings.Join(w.options, "\x00")+"\x00"), 0)
	return err
}

func (w *bwrap) add(options ...string) { w.options = append(w.options, options...) }

// pass hands f to bubblewrap, and gives its number there.
func (b *box) pass(f *os.File) string {
	b.files = append(b.files, f)
	return strconv.Itoa(shim.ControlFD + len(b.files))
}

func (b *box) passEmpty() (string, error) {
	empty, err := os.Open(os.DevNull)
	if err != nil {
		return "", err
	}
	return b.pass(empty), nil
}

func (w *bwrap) mountAll() error {
	places := w.sorted()
	var sealed []string // made read-only last, once their mount points exist
	if top := w.places["/"]; top != nil {
		if err := w.mount(top); err != nil {
			return err
		}
		places = places[1:]
		w.add("--tmpfs", "/run")
		sealed = append(sealed, "/run")
	} else {
		sealed = append(sealed, "/")
		if w.spec.ReadOnly {
			w.add("--dir", "/run")
		} else {
			w.add("--tmpfs", "/run")
		}
	}
	w.blanks = filepath.Join(sealed[0], ".masked")
	w.add("--proc", "/proc", "--dev", "/dev")
	if w.spec.ReadOnly {
		sealed = append(sealed, "/dev")
	}
	for _, p := range places {
		if outer := w.around(p.path); outer.isPrivate() {
			removeLinks(outer.source, p.path[len(outer.path)+1:])
		}
		if err := w.mount(p); err != nil {
			return fmt.Errorf("put %s in the sandbox: %w", p.path, err)
		}
		if p.access == hidden && p.dir {
			sealed = append(sealed, p.path)
		}
	}
	for _, path := range slices.Sorted(maps.Keys(w.links)) {
		switch p := w.at(path); {
		case p == nil || p.source == "":
			w.add("--symlink", w.links[path], path)
		case p.isPrivate() && p.path != path:
			if err := linkIn(p.source, path[len(p.path)+1:], w.links[path]); err != nil {
				return fmt.Errorf("put %s in the sandbox: %w", path, err)
			}
		}
	}
	if w.launch.WatchMounts {
		empty, err := w.passEmpty()
		if err != nil {
			return err
		}
		w.add("--dir", w.blanks+blankFolder, "--file", empty, w.blanks+blankFile)
	}
	for _, path := range sealed {
		w.add("--remount-ro", path)
	}
	return nil
}

// removeLinks clears the way to a mount point in dir. An earlier box may have
// left a link there, which bubblewrap would refuse or follow.
func removeLinks(dir, name string) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return // mounting dir has the same failure to report
	}
	defer root.Close()
	path := ""
	for part := range strings.SplitSeq(name, "/") {
		path = filepath.Join(path, part)
		if _, err := root.Readlink(path); err == nil {
			_ = root.Remove(path)
		}
	}
}

func (w *bwrap) mount(p *place) error {
	switch {
	case p.access == scratch, p.access == hidden && p.dir:
		w.add("--tmpfs", p.path)
	case p.access == hidden:
		// An empty regular file: /dev/null would make git and others fail.
		empty, err := w.passEmpty()
		if err != nil {
			return err
		}
		w.add("--ro-bind-data", empty, p.path)
	case p.access == throwaway:
		w.add("--overlay-src", p.source, "--tmp-overlay", p.path)
	case p.why == system && !p.dir && w.around(p.path) == nil && filepath.Base(p.path) != "resolv.conf":
		// Copying a small file into the root costs less than a mount. The name
		// servers are left out, because they change as a laptop moves.
		if f, err := os.Open(p.source); err == nil {
			w.add("--perms", "0644", "--file", w.pass(f), p.path)
		}
	case p.why == system:
		w.add("--ro-bind", p.source, p.path)
	default:
		return w.bind(p)
	}
	return nil
}

func (w *bwrap) bind(p *place) error {
	fd, err := openWithoutLinks(p.source)
	if err != nil {
		return err
	}
	source := w.pass(os.NewFile(uintptr(fd), p.source))
	if p.why == service && !w.shows(p.path) {
		w.add("--perms", "0700", "--dir", filepath.Dir(p.path)) // gpg insists
	}
	if p.access == readable {
		w.add("--ro-bind-fd", source, p.path)
		return nil
	}
	// Renaming a folder would carry the masks in it out of the next box's list.
	// A mount point cannot be renamed, even when it is covered, so each such
	// folder gets a mount, and the real thing goes on top of them all.
	if pins := w.pins(p); pins != nil {
		fd, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			return err
		}
		w.add("--bind-fd", w.pass(os.NewFile(uintptr(fd), p.source)), p.path)
		for _, pin := range pins {
			w.add("--tmpfs", pin)
		}
	}
	w.add("--bind-fd", source, p.path)
	return nil
}

// pins lists the folders between outer and the places and held links in it, deepest first.
func (l *layout) pins(outer *place) []string {
	if !outer.isHost() {
		return nil
	}
	var pins []string
	for _, path := range slices.AppendSeq(l.heldLinks(), maps.Keys(l.places)) {
		if l.around(path) == outer {
			for dir := filepath.Dir(path); dir != outer.path; dir = filepath.Dir(dir) {
				pins = append(pins, dir)
			}
		}
	}
	slices.Sort(pins)
	slices.Reverse(pins)
	return slices.Compact(pins)
}
