package sandbox

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/farhand/farhand/protocol"
)

// maxLinks is the kernel's own limit on the links in one path.
const maxLinks = 40

// within reports whether path is dir or lies beneath it. Both are clean.
func within(dir, path string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}

// symlink is a link at a real path, and its text.
type symlink struct{ path, target string }

// resolved is a path with its links followed.
type resolved struct {
	path  string
	info  fs.FileInfo // nil if nothing can be found there
	links []symlink   // those on the way
}

// resolve follows the links in an absolute path as far as the path exists.
func resolve(path string) resolved {
	r := resolved{path: "/"}
	for rest := path; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		next := filepath.Join(r.path, name)
		info, err := os.Lstat(next)
		if err == nil && info.Mode()&fs.ModeSymlink == 0 {
			r.path, r.info = next, info
			continue
		}
		target, err := os.Readlink(next)
		if err != nil || len(r.links) == maxLinks {
			return resolved{path: filepath.Join(next, rest), links: r.links}
		}
		r.links = append(r.links, symlink{next, target})
		if filepath.IsAbs(target) {
			r.path = "/"
		}
		rest = strings.TrimSuffix(target+"/"+rest, "/")
		if rest == "" {
			rest = "."
		}
	}
	return r
}

// ResolveDir gives the real path of the working directory dir, which is
// relative to root or absolute, and refuses one outside root. The answer may be
// stale at once; Start checks again in a way that no race defeats.
func ResolveDir(root, dir string) (string, error) {
	top := resolve(root)
	if top.info == nil || !top.info.IsDir() {
		return "", protocol.Errorf(protocol.CodeNotFound, "the project's folder %s does not exist", root).
			WithHint("restore it, or correct its root with `farhand-runner policy edit`")
	}
	full := dir
	if !filepath.IsAbs(dir) {
		full = top.path + "/" + dir
	}
	found := resolve(full)
	if !within(top.path, found.path) {
		return "", protocol.Errorf(protocol.CodeForbidden, "the folder %s is outside the project %s", dir, root).
			WithHint("name a folder inside the project, or add one on the machine with `farhand-runner project add DIR`")
	}
	if found.info == nil || !found.info.IsDir() {
		return "", protocol.Errorf(protocol.CodeNotFound, "the project %s has no folder %s", root, dir).
			WithHint("--cwd is relative to the project's root")
	}
	return found.path, nil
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

// enterDir makes dir the working directory, by a descriptor opened beneath root.
func enterDir(root, dir string) error {
	f, err := openBeneath(root, dir, os.O_RDONLY|syscall.O_DIRECTORY)
	if err == nil {
		defer f.Close()
		err = f.Chdir()
	}
	if err != nil {
		return protocol.Errorf(protocol.CodeForbidden, "cannot enter the folder %s: %v", dir, cause(err)).
			WithHint("name a folder of the project that the policy does not hide")
	}
	return nil
}

// cause strips the operation and path from a file error.
func cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// removeTree removes dir, even if it holds read-only folders, as Go's module
// cache does.
func removeTree(dir string) {
	if dir == "" || os.RemoveAll(dir) == nil {
		return
	}
	if root, err := os.OpenRoot(dir); err == nil {
		_ = fs.WalkDir(root.FS(), ".", func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				_ = root.Chmod(path, 0o700)
			}
			return nil
		})
		root.Close()
	}
	_ = os.RemoveAll(dir)
}

func closeAll(files []*os.File) {
	for _, f := range files {
		f.Close()
	}
}
