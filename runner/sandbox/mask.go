package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/farhand/farhand/protocol"
)

// maxFound bounds the masks and repositories of one box. Each is a mount, and
// bubblewrap's time grows with the square of their number.
const maxFound = 900

// CheckMask reports what is wrong with a pattern for Spec.Mask or Spec.Reveal.
func CheckMask(text string) error {
	p := parsePattern(text)
	if _, err := path.Match(p.glob, ""); err != nil || p.glob == "" {
		return fmt.Errorf("%q is not a pattern such as \".env\", \"*.pem\" or \"config/keys.json\"", text)
	}
	return nil
}

type pattern struct {
	glob     string
	prefix   string // the literal start of glob, which rules out most names at once
	spares   bool
	anchored bool // it matches the path from the root, not the name
}

func parsePattern(text string) pattern {
	glob, spares := strings.CutPrefix(text, "!")
	glob = strings.TrimPrefix(strings.TrimSuffix(glob, "/"), "**/")
	anchored := strings.Contains(glob, "/")
	glob = strings.TrimPrefix(strings.TrimPrefix(glob, "./"), "/")
	return pattern{glob, glob[:strings.IndexAny(glob+"*", `*?[\`)], spares, anchored}
}

// patterns is a list in which the last match decides.
type patterns []pattern

func parsePatterns(texts []string) (patterns, error) {
	var list patterns
	for _, text := range texts {
		if err := CheckMask(text); err != nil {
			return nil, protocol.Errorf(protocol.CodeInvalid, "%v", err)
		}
		list = append(list, parsePattern(text))
	}
	return list, nil
}

// match takes the entry's folder relative to the root: empty, or ending in a slash.
func (list patterns) match(dir, name string) bool {
	matched := false
	for _, p := range list {
		if p.spares != matched {
			continue // it could not change the answer
		}
		subject := name
		if p.anchored {
			subject = dir + name
		}
		if !strings.HasPrefix(subject, p.prefix) {
			continue
		}
		if ok, _ := path.Match(p.glob, subject); ok {
			matched = !p.spares
		}
	}
	return matched
}

// search finds the files to mask and the repositories to protect.
func (l *layout) search() error {
	if l.spec.Backend == Landlock && !l.spec.ReadOnly {
		return l.searchTrees(l.spec.Dependencies) // nothing can be taken out of a writable project
	}
	return l.searchTrees(append([]string{l.root}, l.spec.Dependencies...))
}

func (l *layout) searchTrees(roots []string) (err error) {
	w := &walker{layout: l}
	if w.mask, err = parsePatterns(l.spec.Mask); err != nil {
		return err
	}
	if w.reveal, err = parsePatterns(l.spec.Reveal); err != nil {
		return err
	}
	w.group.SetLimit(min(runtime.NumCPU(), 8))
	for _, root := range roots {
		if found := resolve(root); found.info != nil && found.info.IsDir() && l.shows(found.path) {
			w.group.Go(func() error { return w.walk(found.path, "") })
		}
	}
	if err := w.group.Wait(); err != nil {
		return err
	}
	slices.Sort(w.masked) // a masked folder goes first, and spares the mounts within it
	for _, path := range w.masked {
		// A mount cannot cover a link, so it covers what the link leads to.
		found := resolve(path)
		if _, itself := slices.BinarySearch(w.masked, found.path); itself {
			found.links = nil // it stays masked without them
		}
		if p := l.at(found.path); p != nil && p.why != system && !within(found.path, l.root) {
			l.hide(found, hiddenByMask)
		}
	}
	for _, path := range w.repositories {
		found := resolve(path)
		if found.info != nil && l.mayChange(found.path) && l.places[found.path] == nil {
			l.places[found.path] = &place{path: found.path, source: found.path, dir: found.info.IsDir()}
		}
	}
	return nil
}

// entry is a name in a folder.
type entry struct {
	name   string
	folder bool
}

// walker reads folders in parallel. The layout does not change meanwhile.
type walker struct {
	layout       *layout
	mask, reveal patterns
	group        errgroup.Group

	mu           sync.Mutex
	masked       []string
	repositories []string
}

func (w *walker) walk(root, dir string) error {
	full := filepath.Join(root, dir)
	if p := w.layout.places[full]; p != nil && !p.isHost() {
		return nil
	}
	// "/." also fails for a folder that can be listed but not entered, whose files could not be masked one by one.
	entries, err := listFolder(full + "/.")
	switch {
	case errors.Is(err, fs.ErrPermission) && dir != "":
		// A session could open it up again with chmod, so it is masked whole.
		return w.note(&w.masked, full)
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR), errors.Is(err, syscall.ELOOP):
		return nil // it changed under the walk
	case err != nil:
		return fmt.Errorf("search %s for files to mask: %w", full, cause(err))
	}
	for _, entry := range entries {
		name := entry.name
		switch {
		case name == ".git":
			if !w.layout.spec.Git {
				err = w.note(&w.repositories, filepath.Join(full, name))
			}
		case w.mask.match(dir, name) && !w.reveal.match(dir, name) && !isVirtualenv(filepath.Join(full, name)):
			err = w.note(&w.masked, filepath.Join(full, name))
		case entry.folder:
			descend := func() error { return w.walk(root, dir+name+"/") }
			if !w.group.TryGo(descend) {
				err = descend()
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *walker) note(list *[]string, path string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.masked)+len(w.repositories) == maxFound {
		return protocol.Errorf(protocol.CodeLimit, "the project has more than %d masked files and repositories, among them %s", maxFound, path).
			WithHint("deny the folders that hold them, or narrow mask under [sandbox], with `farhand-runner policy edit`")
	}
	*list = append(*list, path)
	return nil
}

// isVirtualenv spares Python's environments, which are often called .env.
func isVirtualenv(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, "pyvenv.cfg"))
	return err == nil
}
