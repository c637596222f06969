package driver

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/farhand/farhand/protocol/home"
)

const (
	maxInstructions = 256 << 10
	maxImportDepth  = 5 // as in Claude Code
)

var importPattern = regexp.MustCompile(`(?m)(?:^|\s)@([\w./-]*\w)`)

// Instructions collects the project's guidance for the model, from the top of the project down to the
// working directory. Both agents drop it when told to ignore the project's hooks and servers.
// Each pattern is a glob; "@path" in a file imports another file of the project.
func Instructions(launch Launch, patterns ...string) (instructions string, skipped []error) {
	top := launch.Project
	if top == "" || !home.Within(top, launch.Dir) {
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

func repositoryRoot(start string) string {
	for dir := start; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return dir
		}
	}
	return start
}
