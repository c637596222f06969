package sandbox

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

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

// cause strips the operation and path from a file error.
func cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
