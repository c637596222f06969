package sandbox

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/farhand/farhand/runner/sandbox/internal/shim"
)

// maxCopied bounds one throw-away copy. What is larger is shown read-only.
const maxCopied = 256 << 20

var errTooLarge = errors.New("too large to copy")

func (b *box) makeScratch() error {
	if b.scratch != "" {
		return nil
	}
	dir, err := os.MkdirTemp("", "farhand-box-")
	if err != nil {
		return fmt.Errorf("make the sandbox's scratch folder: %w", err)
	}
	b.scratch = resolve(dir).path
	return nil
}

// copyThrowaways turns every throw-away view into a writable copy.
func (b *box) copyThrowaways() error {
	for i, p := range b.sorted() {
		if p.access != throwaway {
			continue
		}
		// Without mounts, a copy can stand in for its original only under the home.
		if p.isHost() && b.spec.Backend != Bubblewrap && !within(b.home, p.path) {
			p.access = readable
			continue
		}
		if err := b.makeScratch(); err != nil {
			return err
		}
		target := filepath.Join(b.scratch, "view"+strconv.Itoa(i))
		var err error
		if p.why == cache {
			err = os.Mkdir(target, 0o700)
		} else {
			err = b.copyTree(p.source, target)
		}
		switch {
		case errors.Is(err, errTooLarge):
			shim.RemoveTree(target)
			p.access = readable
		case err != nil:
			return fmt.Errorf("make a throw-away copy of %s: %w", p.path, err)
		default:
			p.source, p.access = target, writable
		}
	}
	return nil
}

// copyTree copies files, folders and links, and leaves out other places.
func (l *layout) copyTree(source, target string) error {
	room := int64(maxCopied)
	return filepath.WalkDir(source, func(path string, entry fs.DirEntry, err error) error {
		to := target + strings.TrimPrefix(path, source)
		switch {
		case err != nil:
		case path != source && l.places[path] != nil:
			if entry.IsDir() {
				return fs.SkipDir
			}
		case entry.IsDir():
			err = os.Mkdir(to, 0o700)
		case entry.Type() == fs.ModeSymlink:
			var link string
			if link, err = os.Readlink(path); err == nil {
				err = os.Symlink(link, to)
			}
		case entry.Type().IsRegular():
			err = copyFile(source, path, to, &room)
		}
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
			return nil
		}
		return err
	})
}

func copyFile(root, from, to string, room *int64) error {
	if root == from {
		root = filepath.Dir(root)
	}
	in, err := openBeneath(root, from, os.O_RDONLY|syscall.O_NONBLOCK)
	if err != nil {
		return err
	}
	defer in.Close()
	info, err := in.Stat()
	if err != nil {
		return err
	}
	if *room -= info.Size(); *room < 0 {
		return errTooLarge
	}
	out, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(out, io.LimitReader(in, info.Size()))
	return errors.Join(err, out.Close())
}

// makePrivateHome gives a box without mounts its own home and temporary folder.
// What the policy shows under the real home appears there as links.
func (b *box) makePrivateHome() error {
	if err := b.makeScratch(); err != nil {
		return err
	}
	b.launch.Scratch = b.scratch
	home, temp := filepath.Join(b.scratch, "home"), filepath.Join(b.scratch, "tmp")
	if err := errors.Join(os.Mkdir(home, 0o700), os.Mkdir(temp, 0o700)); err != nil {
		return err
	}
	targets := map[string]string{}
	for path := range b.links {
		targets[path] = path
	}
	for _, p := range b.sorted() {
		if p.source != "" {
			targets[p.path] = p.source
			b.redirectVariables(p)
		}
		if p.why == cache && b.spec.Backend == Seatbelt {
			targets[filepath.Join(b.home, "Library/Caches")] = p.source
		}
	}
	var made []string
	for _, path := range slices.Sorted(maps.Keys(targets)) {
		outer := b.around(path)
		var err error
		switch {
		case outer.isPrivate():
			err = linkIn(outer.source, path[len(outer.path)+1:], targets[path])
		case path != b.home && within(b.home, path) && !slices.ContainsFunc(made, func(link string) bool { return within(link, path) }):
			err = linkIn(home, strings.TrimPrefix(path[len(b.home):], "/"), targets[path])
			made = append(made, path)
		}
		if err != nil {
			return fmt.Errorf("put %s in the sandbox: %w", path, err)
		}
	}
	b.setenv("HOME="+home, "TMPDIR="+temp)
	return nil
}

// redirectVariables points those that name something in p at where it really is.
func (b *box) redirectVariables(p *place) {
	for _, variable := range b.launch.Env {
		if name, value, _ := strings.Cut(variable, "="); !p.isHost() && within(p.path, value) && b.at(value) == p {
			b.setenv(name + "=" + p.source + strings.TrimPrefix(value, p.path))
		}
	}
}

// linkIn makes a link in dir, a folder that an earlier box may have written.
func linkIn(dir, name, target string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	if old, _ := root.Readlink(name); old == target {
		return nil
	}
	if err := root.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	_ = root.Remove(name) // an older link, or bubblewrap's empty mount point
	if err := root.Symlink(target, name); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// openBeneath opens path, which lies within root, and lets no link that has
// been swapped in since lead out of root.
func openBeneath(root, path string, flags int) (*os.File, error) {
	rel, err := filepath.Rel(root, path)
	if err != nil {
		return nil, err
	}
	top, err := os.OpenRoot(root)
	if err != nil {
		return nil, err
	}
	defer top.Close()
	return top.OpenFile(rel, flags, 0)
}
