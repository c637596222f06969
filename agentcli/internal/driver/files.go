package driver

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// MaxFile bounds a file that a change is shown against, or that the planner reads.
const MaxFile = 2 << 20

// ReadBeneath reads a regular file of at most limit bytes. No symlink leads it out of root, so a
// project cannot make this process read for it what the agent would have to ask for.
func ReadBeneath(root, path string, limit int64) ([]byte, error) {
	name := path
	if filepath.IsAbs(path) {
		name, _ = filepath.Rel(root, path) // both are absolute
	}
	dir, err := os.OpenRoot(root)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	file, err := dir.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, errors.New(path + " is not a regular file")
	}
	content, err := io.ReadAll(io.LimitReader(file, limit+1))
	if int64(len(content)) > limit {
		return nil, fmt.Errorf("%s is larger than %d KiB", path, limit>>10)
	}
	return content, err
}

// Relative shortens a path that lies beneath dir.
func Relative(dir, path string) string {
	if rel, err := filepath.Rel(dir, path); err == nil && filepath.IsLocal(rel) && path == filepath.Clean(path) {
		return rel
	}
	return path
}

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)

// Glob matches pattern beneath dir, whose own name is no pattern.
func Glob(dir, pattern string) []string {
	paths, _ := filepath.Glob(filepath.Join(globEscaper.Replace(dir), pattern)) // the patterns are ours
	return paths
}
