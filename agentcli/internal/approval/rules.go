package approval

import (
	"crypto/sha256"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/farhand/farhand/protocol/agent"
)

// rule is the hash of exactly what a person allowed for good.
type rule [sha256.Size]byte

func newRule(parts ...string) rule { return sha256.Sum256([]byte(strings.Join(parts, "\x00"))) }

// rulesFor returns the rules that together cover a request, and their meaning in words.
// It returns none when the same request could mean something else next time.
func (d *Desk) rulesFor(req Request) (rules []rule, covers string) {
	switch {
	case req.Unusual || req.Interactive:
		return nil, ""
	case req.Command != "":
		canonical, ok := literalScript(req.Command)
		if !ok {
			return nil, ""
		}
		return []rule{newRule("command", req.Dir, canonical)}, "this exact command"
	case len(req.Changes) > 0:
		var names []string
		for _, change := range req.Changes {
			name, ok := d.plainEdit(change)
			if !ok {
				return nil, ""
			}
			rules, names = append(rules, newRule("edit", name)), append(names, name)
		}
		return rules, "edits to " + strings.Join(names, ", ")
	}
	return []rule{newRule("tool", req.Tool, string(req.Input))}, "this exact call"
}

// unasked says why a request needs no person, or returns no cause.
func (d *Desk) unasked(req Request, rules []rule) (cause agent.Cause, reason string) {
	switch {
	case req.Interactive:
		return "", ""
	case d.mode == agent.ModeAllowAll:
		return agent.CauseRule, "the mode is allow-all"
	case d.mode == agent.ModePlan:
		return "", ""
	case d.useDeletion(req):
		return agent.CausePreapproved, "the approved plan names this deletion"
	case len(rules) == 0:
		return "", ""
	case d.mode == agent.ModeAcceptEdits && len(req.Changes) > 0:
		return agent.CauseRule, "the mode is accept-edits"
	case !slices.ContainsFunc(rules, func(r rule) bool { return !d.rules[r] }):
		return agent.CauseRule, "allowed always"
	}
	return "", ""
}

// configNames hold settings that make some program run commands later, outside any approval.
var configNames = []string{".git", ".claude", ".claude.json", ".mcp.json", ".codex", ".agents", ".vscode", ".idea", ".envrc"}

// plainEdit returns the name, within the session's folder, of an ordinary file that is written.
func (d *Desk) plainEdit(change Change) (name string, ok bool) {
	name, ok = d.beneath(d.config.Dir, change.Path)
	if !ok || change.Delete {
		return "", false
	}
	if info, err := os.Lstat(filepath.Join(d.config.Dir, name)); err == nil && !info.Mode().IsRegular() {
		return "", false
	}
	for part := range strings.SplitSeq(strings.ToLower(name), "/") {
		if slices.Contains(configNames, part) {
			return "", false
		}
	}
	return name, true
}

// beneath returns path, as seen from dir, relative to the session's folder. It refuses a path that
// leaves the folder or passes through a symlink, since that names something other than it seems to.
func (d *Desk) beneath(dir, path string) (name string, ok bool) {
	if slices.Contains(strings.Split(dir+"/"+path, "/"), "..") {
		return "", false
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	name, err := filepath.Rel(d.config.Dir, path)
	if err != nil || name == "." || !filepath.IsLocal(name) {
		return "", false
	}
	for parent := filepath.Dir(name); parent != "."; parent = filepath.Dir(parent) {
		info, err := os.Lstat(filepath.Join(d.config.Dir, parent))
		if !errors.Is(err, fs.ErrNotExist) && (err != nil || !info.IsDir()) {
			return "", false
		}
	}
	return name, true
}
