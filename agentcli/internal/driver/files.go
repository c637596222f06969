package driver

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/rogpeppe/go-internal/diff"
)

// MaxFile bounds a file that a change is shown against, or that the planner reads.
const MaxFile = 2 << 20

const (
	maxInstructions = 256 << 10
	maxImportDepth  = 5 // as in Claude Code
)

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

// Diff is the unified diff between two versions of a file. One of the names may be /dev/null.
func Diff(oldName, before, newName, after string) string {
	unified := string(diff.Diff(oldName, []byte(before), newName, []byte(after)))
	return strings.TrimPrefix(unified, fmt.Sprintf("diff %s %s\n", oldName, newName))
}

// WriteDiff shows content replacing whatever is at path. Only a file that is known not to exist
// is shown as new.
func WriteDiff(dir, path, content string) string {
	name := Relative(dir, path)
	before, err := ReadBeneath(dir, name, MaxFile)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return Diff("/dev/null", "", name, content)
	case err != nil:
		return Diff(name+" (what it holds now is not shown)", "", name, content)
	}
	return Diff(name, string(before), name, content)
}

// Relative shortens a path that lies beneath dir.
func Relative(dir, path string) string {
	if rel, err := filepath.Rel(dir, path); err == nil && filepath.IsLocal(rel) && path == filepath.Clean(path) {
		return rel
	}
	return path
}

var importPattern = regexp.MustCompile(`(?m)(?:^|\s)@([\w./-]*\w)`)

// Instructions collects the project's guidance for the model, from the top of the project down to the
// working directory. Both agents drop it when told to ignore the project's hooks and servers.
// Each pattern is a glob; "@path" in a file imports another file of the project.
func Instructions(launch Launch, patterns ...string) (instructions string, skipped []error) {
	top := launch.Project
	if top == "" || !Within(top, launch.Dir) {
		top = repositoryRoot(launch.Dir)
	}
	var out strings.Builder
	seen := map[string]bool{}
	var add func(path string, depth int)
	add = func(path string, depth int) {
		if seen[path] || depth > maxImportDepth {
			return
		}
		seen[path] = true
		content, err := ReadBeneath(top, path, int64(max(0, maxInstructions-out.Len())))
		if err != nil {
			if depth == 0 {
				skipped = append(skipped, fmt.Errorf("the model was not given %s: %w", Relative(top, path), err))
			}
			return
		}
		fmt.Fprintf(&out, "\n\n# The project's instructions in %s\n\n%s", Relative(top, path), content)
		for _, match := range importPattern.FindAllSubmatch(content, -1) {
			add(filepath.Join(filepath.Dir(path), string(match[1])), depth+1)
		}
	}
	dirs := []string{launch.Dir}
	for dir := launch.Dir; dir != top; dirs = append(dirs, dir) {
		dir = filepath.Dir(dir)
	}
	for _, dir := range slices.Backward(dirs) {
		for _, pattern := range patterns {
			for _, path := range Glob(dir, pattern) {
				add(path, 0)
			}
		}
	}
	return strings.TrimSpace(out.String()), skipped
}

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)

// Glob matches pattern beneath dir, whose own name is no pattern.
func Glob(dir, pattern string) []string {
	paths, _ := filepath.Glob(filepath.Join(globEscaper.Replace(dir), pattern)) // the patterns are ours
	return paths
}

func repositoryRoot(start string) string {
	for dir := start; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return dir
		}
	}
	return start
}
