package setup

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// askGit lists the files of the owner's git configuration, which hold their
// identity. The folders around them are left out, since a credential store lies there.
func (s *survey) askGit(ctx context.Context) []string {
	files := []string{s.inHome(".gitconfig")}
	if xdg := s.inHome(".config/git/config"); exists(xdg) {
		files = append(files, xdg)
	}
	// Each entry is "file:ORIGIN\0KEY\nVALUE\0".
	entries := strings.Split(string(s.ask(ctx, "git", "config", "--global", "--includes", "--show-origin", "--null", "--list")), "\x00")
	for i := 0; i+1 < len(entries); i += 2 {
		origin := strings.TrimPrefix(entries[i], "file:")
		key, included, _ := strings.Cut(entries[i+1], "\n")
		if !strings.HasPrefix(key, "include") || !strings.HasSuffix(key, ".path") {
			continue
		}
		if rel, ok := strings.CutPrefix(included, "~/"); ok {
			included = s.inHome(rel)
		} else if !filepath.IsAbs(included) {
			included = filepath.Join(filepath.Dir(origin), included)
		}
		if exists(included) && !slices.Contains(files, included) {
			files = append(files, included)
		}
	}
	return files
}

// findSSH finds what ssh needs to push. Private keys are listed only when no
// agent could sign in their place.
func (s *survey) findSSH() {
	agent, err := os.Stat(s.getenv("SSH_AUTH_SOCK"))
	s.HasAgent = err == nil && agent.Mode().Type() == os.ModeSocket
	dir := s.inHome(".ssh")
	s.SSHFiles = []string{filepath.Join(dir, "config"), filepath.Join(dir, "known_hosts")}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		switch name, path := entry.Name(), filepath.Join(dir, entry.Name()); {
		case strings.HasSuffix(name, ".pub"):
			s.SSHFiles = append(s.SSHFiles, path)
		case !s.HasAgent && (strings.HasPrefix(name, "id_") || exists(path+".pub")):
			s.Keys = append(s.Keys, path)
		}
	}
}
