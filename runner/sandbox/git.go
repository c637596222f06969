package sandbox

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// addRepository adds the repository of a project that is a linked worktree or
// a submodule, whose .git is a file that points elsewhere.
func (l *layout) addRepository() error {
	repository := linkedRepository(l.root)
	if repository == "" || within(l.root, repository) {
		return nil
	}
	if l.spec.Git {
		return l.addHost(repository, writable, named)
	}
	if l.places[repository] != nil {
		return nil
	}
	return l.addHost(repository, readable, named)
}

// linkedRepository follows root's .git file. That file is project content and
// could name anything, so only a repository that points back at root counts.
func linkedRepository(root string) string {
	pointer, ok := strings.CutPrefix(readSmall(filepath.Join(root, ".git")), "gitdir: ")
	if !ok {
		return ""
	}
	gitDir := follow(root, pointer)
	if within(root, gitDir) {
		return ""
	}
	if worktrees := filepath.Dir(gitDir); filepath.Base(worktrees) == "worktrees" {
		back := readSmall(filepath.Join(gitDir, "gitdir"))
		common := filepath.Dir(worktrees)
		if back != "" && follow(gitDir, back) == filepath.Join(root, ".git") && isRepository(common) {
			return common
		}
		return ""
	}
	for line := range strings.Lines(readSmall(filepath.Join(gitDir, "config"))) {
		back, ok := strings.CutPrefix(strings.TrimSpace(line), "worktree = ")
		if ok && follow(gitDir, strings.Trim(back, `"`)) == root && isRepository(gitDir) {
			return gitDir
		}
	}
	return ""
}

func isRepository(dir string) bool {
	return readSmall(filepath.Join(dir, "HEAD")) != "" && resolve(filepath.Join(dir, "objects")).info != nil
}

func follow(from, path string) string {
	if !filepath.IsAbs(path) {
		path = from + "/" + path
	}
	return resolve(path).path
}

// readSmall gives the trimmed start of a regular file, or nothing.
func readSmall(path string) string {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return ""
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	data, _ := io.ReadAll(io.LimitReader(f, 64<<10))
	return strings.TrimSpace(string(data))
}
