package sandbox

import (
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/runner/sandbox/internal/shim"
)

// The holder makes the mounts that bubblewrap cannot: one on a link, and one in
// place of a mount that a running box has lost. The kernel drops a mount when the
// machine removes the file under it, or renames another over it.

const (
	// The blanks lie in a read-only folder of the box, ready to cover a path.
	blankFile   = "/file"
	blankFolder = "/folder"

	// Nothing announces the return of a removed file. It mostly comes at once, as
	// the second half of a save, so the looks for it start fast and slow down.
	firstLook = time.Millisecond
	lastLook  = 2 * time.Second
)

// holdLinks mounts each link to a hidden place on itself. Were it removed, the
// next box would show that place.
func (p *Process) holdLinks() error {
	links := p.box.heldLinks()
	if p.box.spec.Backend != Bubblewrap || len(links) == 0 {
		return nil
	}
	mounts, err := p.ask(shim.Message{Kind: shim.KindMounts})
	if err != nil {
		return err
	}
	defer mounts.CloseFiles()
	for _, link := range links {
		if err := bindInside(mounts.Files[0], link, link); err != nil {
			return protocol.Errorf(protocol.CodeForbidden, "the sandbox cannot keep the link %s from being removed: %v", link, err).
				WithHint("name %s itself in mask or deny with `farhand-runner policy edit`", resolve(link).path)
		}
	}
	return nil
}

// keepCovers follows the shim's reports of its mounts until they end. After an
// error the box must end.
func (b *box) keepCovers(reports <-chan shim.Message, onExposed func(path string)) error {
	var mounts shim.Message // open only while a path is bare: whoever closes it last waits for the namespace to end
	defer func() { mounts.CloseFiles() }()
	var look <-chan time.Time
	exposed := map[string]bool{}
	for pause := firstLook; ; pause = min(2*pause, lastLook) {
		select {
		case <-look:
		case next, more := <-reports:
			if !more {
				return nil
			}
			mounts.CloseFiles()
			mounts, pause = next, firstLook
		}
		bare, err := b.barePaths(mounts)
		if err != nil {
			return protocol.Errorf(protocol.CodeInternal, "the session was ended: its masks cannot be watched: %v", err)
		}
		for _, path := range bare {
			covered, err := b.coverAgain(mounts.Files[0], path)
			if err != nil {
				return err
			}
			if covered && onExposed != nil && !exposed[path] {
				exposed[path] = true
				onExposed(path)
			}
		}
		if look = nil; len(bare) > 0 {
			look = time.After(pause)
		} else {
			mounts.CloseFiles()
		}
	}
}

var mountEscapes = strings.NewReplacer(" ", `\040`, "\t", `\011`, "\n", `\012`, `\`, `\134`)

// barePaths lists the hidden paths that are no mount points.
func (l *layout) barePaths(mounts shim.Message) ([]string, error) {
	if len(mounts.Files) != 2 {
		return nil, errors.New(whyNoFiles(mounts))
	}
	table, err := io.ReadAll(io.NewSectionReader(mounts.Files[1], 0, math.MaxInt64))
	const mountPoint = 4
	mounted := map[string]bool{}
	for line := range strings.Lines(string(table)) {
		if fields := strings.SplitN(line, " ", mountPoint+2); len(fields) > mountPoint {
			mounted[fields[mountPoint]] = true
		}
	}
	return slices.DeleteFunc(l.hiddenPaths(), func(path string) bool { return mounted[mountEscapes.Replace(path)] }), err
}

// coverAgain hides a bare path, and reports whether there was anything to hide.
func (b *box) coverAgain(namespace *os.File, path string) (covered bool, _ error) {
	if b.places[path].why == hiddenOwn {
		// A moment is enough to read a credential, or to put a policy in place.
		return false, protocol.Errorf(protocol.CodeForbidden, "the session was ended: the machine replaced or removed Farhand's own %s, which the sandbox could then no longer hide", path).
			WithHint("start it again; to prevent this, keep Farhand's files outside the project")
	}
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || resolve(filepath.Dir(path)).links != nil {
		return false, nil
	}
	blank := blankFile
	if err == nil && info.IsDir() {
		blank = blankFolder
	}
	if err = bindInside(namespace, b.blanks+blank, path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, protocol.Errorf(protocol.CodeForbidden, "the session was ended: the machine replaced %s, and the sandbox cannot hide the new one: %v", path, err).
			WithHint("start it again")
	}
	return err == nil, nil
}
