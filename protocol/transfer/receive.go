package transfer

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/farhand/farhand/protocol"
)

// maxFolders bounds the folders whose modes and times await the end.
const maxFolders = 1 << 20

// Receive stores what a peer sends with Send. If destination is a folder and
// name is not empty, the copy is called name in it; otherwise the copy is
// destination itself. Whatever the peer sends, nothing else is written.
//
// A file, or a folder that is new, gets its name only once it is whole. Until
// then it has a hidden one, from which a later Receive goes on.
func Receive(stream io.ReadWriter, destination, name string, options Options) (Result, error) {
	r := &receiver{side: side{wire: newWire(stream), Options: options}, shown: destination}
	r.onNotice = r.noticed
	err := r.report(r.run(name))
	for _, root := range []*os.Root{r.root, r.parent} {
		if root != nil {
			root.Close()
		}
	}
	return r.result, err
}

type receiver struct {
	side
	shown string // the copy's path as the user would write it
	real  string

	root   *os.Root // all writes go through it
	top    string   // for a single file, its name in root
	parent *os.Root // set while root is a new folder under a hidden name

	folders   []entry
	leftovers leftovers // in that new folder
}

func (r *receiver) run(name string) error {
	var sum totals
	if err := r.receive(typeTotals, &sum); err != nil {
		return err
	}
	r.result.TotalFiles, r.result.TotalBytes = sum.Files, sum.Bytes
	for {
		t, body, err := r.next()
		switch {
		case err != nil:
			return err
		case t == typeDone && r.root != nil:
			if err := r.finish(); err != nil {
				return err
			}
			if err := r.sendRaw(typeDone, nil); err != nil {
				return err
			}
			return r.flush()
		case t != typeEntries:
			return malformed("a record of type %d in place of entries", t)
		}
		var batch []entry
		if err := protocol.Unmarshal(body, &batch); err != nil {
			return err
		}
		if err := r.receiveBatch(batch, name); err != nil {
			return err
		}
	}
}

func (r *receiver) receiveBatch(batch []entry, name string) error {
	if len(batch) > maxEntries {
		return malformed("%d entries at once", len(batch))
	}
	held := holdings{Files: make([]holding, len(batch))}
	files := make([]*incoming, len(batch))
	for i, e := range batch {
		if err := r.check(e); err != nil {
			return err
		}
		if r.root == nil {
			if err := r.open(e, name); err != nil {
				return err
			}
		}
		err := r.leftovers.claim(r.root, e)
		switch {
		case err != nil:
		case r.hides(filepath.Join(r.real, e.Path)):
			held.Files[i].Refused = true
		case e.Kind == kindFolder:
			err = r.makeFolder(e)
		case e.Kind == kindLink:
			err = r.makeLink(e)
		default:
			files[i] = &incoming{receiver: r, entry: e, name: path.Join(r.top, e.Path)}
			held.Files[i], err = files[i].offer()
		}
		if err != nil {
			return fileError(path.Join(r.shown, e.Path), err)
		}
	}
	held.Inside = !r.result.Exact
	if err := r.send(typeHoldings, held); err != nil {
		return err
	}
	if err := r.flush(); err != nil {
		return err
	}
	for _, file := range files {
		if file == nil {
			continue
		}
		if err := file.fetch(); err != nil {
			return err
		}
	}
	return nil
}

func (r *receiver) check(e entry) error {
	first := r.root == nil
	switch {
	case first != (e.Path == "."), !first && r.top != "", first && e.Kind == kindLink:
		return malformed("the entry %.200q is out of place", e.Path)
	case !filepath.IsLocal(e.Path), e.Path != path.Clean(e.Path), len(e.Path) > maxPath:
		return malformed("the path %.200q is not inside the copy", e.Path)
	case e.Size < 0, !slices.Contains([]kind{kindFile, kindFolder, kindLink}, e.Kind):
		return malformed("%.200q has kind %.20q and size %d", e.Path, e.Kind, e.Size)
	case e.Kind == kindFolder && !r.Recursive:
		return errFolder("the source")
	}
	return nil
}

// open settles where the copy goes, now that its kind is known.
func (r *receiver) open(first entry, name string) (err error) {
	if name != "" && (!filepath.IsLocal(name) || name == "." || strings.Contains(name, "/")) {
		return malformed("%.200q is not a file's name", name)
	}
	if r.real, err = r.locate(r.shown); err != nil {
		return err
	}
	info, _ := os.Stat(r.real)
	isFolder := info != nil && info.IsDir()
	if !isFolder && (r.Into || (first.Kind == kindFile && strings.HasSuffix(r.shown, "/"))) {
		return protocol.Errorf(protocol.CodeNotFound, "there is no folder %s", r.shown).WithHint("create it first")
	}
	if r.result.Exact = !isFolder || name == ""; !r.result.Exact {
		// A link at that name is not followed: an earlier copy may have planted it.
		r.shown, r.real = path.Join(r.shown, name), filepath.Join(r.real, name)
		if r.hides(r.real) {
			return errHidden(r.shown)
		}
		info, _ = os.Lstat(r.real)
		isFolder = info != nil && info.IsDir()
	}
	dir, base := filepath.Split(r.real)
	switch {
	case first.Kind == kindFile && isFolder:
		return protocol.Errorf(protocol.CodeConflict, "%s is a folder, and the source is a file", r.shown)
	case first.Kind == kindFile && info != nil && info.Mode().Type()&^fs.ModeSymlink != 0:
		return protocol.Errorf(protocol.CodeConflict, "%s is not a regular file", r.shown).WithHint("to read a file as a stream: farhand run MACHINE cat FILE")
	case first.Kind == kindFile:
		r.top = base
		r.root, err = r.openRoot(dir)
	case isFolder:
		r.root, err = r.openRoot(r.real)
	case info != nil:
		return protocol.Errorf(protocol.CodeConflict, "%s is not a folder, and the source is one", r.shown)
	default:
		if r.parent, err = r.openRoot(dir); err == nil {
			err = ensureFolder(r.parent, partName(base))
		}
		if err == nil {
			r.root, err = r.parent.OpenRoot(partName(base))
		}
		if err == nil {
			r.leftovers, err = findLeftovers(r.root)
		}
	}
	return fileError(r.shown, err)
}

// ensureFolder makes name a real folder that its owner can fill.
func ensureFolder(root *os.Root, name string) error {
	info, err := root.Lstat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return root.Mkdir(name, 0o700)
	case err != nil:
		return err
	case !info.IsDir():
		return errors.New("it is not a folder, and the source is one")
	case info.Mode().Perm()&0o700 != 0o700:
		return root.Chmod(name, info.Mode().Perm()|0o700)
	}
	return nil
}

func (r *receiver) makeFolder(e entry) error {
	if e.Path == "." && r.parent == nil && r.result.Exact {
		return nil // filling a folder that the user named leaves its mode alone
	}
	if len(r.folders) == maxFolders {
		return errors.New("one copy holds at most a million folders")
	}
	r.folders = append(r.folders, e)
	return ensureFolder(r.root, e.Path)
}

func (r *receiver) makeLink(e entry) error {
	part := partName(e.Path)
	_ = r.root.Remove(part) // left by a cut
	if err := r.root.Symlink(e.Target, part); err != nil {
		return err
	}
	err := r.root.Rename(part, e.Path)
	if err != nil {
		_ = r.root.Remove(part)
	}
	return err
}

// finish gives the folders their modes and times, innermost first, and a new
// copy its name.
func (r *receiver) finish() error {
	if err := r.leftovers.remove(r.root); err != nil {
		return fileError(r.shown, err)
	}
	for _, e := range slices.Backward(r.folders) {
		if err := r.root.Chtimes(e.Path, time.Time{}, time.Unix(0, e.Modified)); err != nil {
			return fileError(path.Join(r.shown, e.Path), err)
		}
		if err := r.root.Chmod(e.Path, fs.FileMode(e.Mode).Perm()); err != nil {
			return fileError(path.Join(r.shown, e.Path), err)
		}
	}
	if r.parent == nil {
		return nil
	}
	base := filepath.Base(r.real)
	return fileError(r.shown, r.parent.Rename(partName(base), base))
}
