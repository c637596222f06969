package agentcli

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/farhand/farhand/agentcli/internal/driver"
	"github.com/farhand/farhand/protocol/agent"
)

// agentConfig names what claude and codex would obey, at the desk, in a folder that they start in.
var agentConfig = []string{".claude", ".mcp.json", ".codex", ".agents", "CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", "AGENTS.override.md"}

// unwatched folders are large, and nobody starts an agent in them.
var unwatched = []string{".git", "node_modules", ".venv", "target", "vendor"}

const (
	maxWatchedDepth   = 3
	maxWatchedFolders = 2000
	maxWatchedFiles   = 5000 // beneath one name
	maxHashed         = 1 << 20
	maxReported       = 20
)

// configWatch notices agent configuration that appears or changes inside the project. A sandbox
// cannot protect a name that does not exist yet, so the owner is told instead.
type configWatch struct {
	project, dir string
	files        map[string]string
}

func watchConfig(project, dir string) *configWatch {
	w := &configWatch{project: project, dir: dir}
	w.files = w.scan()
	return w
}

// scan goes breadth first, so that a huge project costs only its deepest folders their watch.
func (w *configWatch) scan() map[string]string {
	files := map[string]string{}
	level, visited := slices.Compact([]string{w.project, w.dir}), 0
	for depth := 0; depth <= maxWatchedDepth; depth++ {
		var next []string
		for _, dir := range level[:min(len(level), maxWatchedFolders-visited)] {
			visited++
			entries, _ := os.ReadDir(dir) // what cannot be read here cannot have been written here
			for _, entry := range entries {
				path := filepath.Join(dir, entry.Name())
				if slices.Contains(agentConfig, entry.Name()) {
					w.fingerprint(path, files)
				} else if entry.IsDir() && !slices.Contains(unwatched, entry.Name()) {
					next = append(next, path)
				}
			}
		}
		level = next
	}
	return files
}

func (w *configWatch) fingerprint(top string, files map[string]string) {
	count := 0
	_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		switch count++; {
		case count > maxWatchedFiles:
			files[top] = "too many files"
			return filepath.SkipAll
		case err != nil:
			files[path] = "unreadable"
		case entry.IsDir() && path == filepath.Join(top, "worktrees"): // whole checkouts that claude keeps
			return filepath.SkipDir
		case !entry.IsDir():
			target, _ := os.Readlink(path)
			content, _ := driver.ReadBeneath(w.project, path, maxHashed)
			if info, err := entry.Info(); content == nil && err == nil {
				content = fmt.Append(nil, info.Size(), info.ModTime())
			}
			files[path] = fmt.Sprintf("%s %x", target, sha256.Sum256(content))
		}
		return nil
	})
}

// changed lists the files that are new or different since the last call.
func (w *configWatch) changed() (names []string) {
	now := w.scan()
	for _, path := range slices.Sorted(maps.Keys(now)) {
		if now[path] != w.files[path] {
			names = append(names, driver.Relative(w.project, path))
		}
	}
	w.files = now
	return names
}

func (s *session) reportConfig() {
	if s.config == nil {
		return
	}
	names := s.config.changed()
	if len(names) > maxReported {
		names = append(names[:maxReported:maxReported], fmt.Sprintf("and %d more", len(names)-maxReported))
	}
	if len(names) > 0 {
		s.write(agent.Event{Type: agent.TypeNotice, Message: "agent configuration in the project was created or changed during this session; " +
			"read it before you run an agent there outside the sandbox: " + strings.Join(names, ", ")})
	}
}
