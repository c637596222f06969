package policy

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/text"
)

func boolean(n *node) (bool, error) {
	if n.kind != unstable.Bool {
		return false, errors.New("expected true or false, without quotes")
	}
	return n.text == "true", nil
}

func integer(least, most int) parser[int] {
	return func(n *node) (int, error) {
		value, err := strconv.ParseInt(n.text, 0, 32)
		if n.kind != unstable.Integer || err != nil || int(value) < least || int(value) > most {
			return 0, fmt.Errorf("expected a whole number from %d to %d, without quotes", least, most)
		}
		return int(value), nil
	}
}

// splitUnit cuts "1.5 GiB" into 1.5 and "GiB".
func splitUnit(s string) (amount float64, unit string, ok bool) {
	s = strings.TrimSpace(s)
	unit = strings.TrimLeft(s, "0123456789._")
	amount, err := strconv.ParseFloat(strings.ReplaceAll(strings.TrimSuffix(s, unit), "_", ""), 64)
	return amount, strings.TrimSpace(unit), err == nil
}

func size(n *node) (int64, error) {
	amount, unit, ok := splitUnit(n.text)
	bytes := amount * map[string]float64{
		"": 1, "b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
		"k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40,
		"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
	}[strings.ToLower(unit)]
	if !ok || bytes < 1<<10 || bytes > math.MaxInt64/2 {
		return 0, fmt.Errorf(`%q is not a size of 1 KiB or more; write it like "256MiB" or "4GiB"`, n.text)
	}
	return int64(bytes), nil
}

func duration(n *node) (time.Duration, error) {
	written := strings.ReplaceAll(n.text, " ", "")
	if days, unit, ok := splitUnit(written); ok && unit == "d" {
		written = strconv.FormatFloat(days*24, 'f', -1, 64) + "h"
	}
	d, err := time.ParseDuration(written)
	if err != nil || d <= 0 {
		return 0, fmt.Errorf(`%q is not a length of time above zero; write it like "90s", "10m", "12h" or "7d"`, n.text)
	}
	return d, nil
}

func parseUser(name string) (string, error) {
	if name != Everyone && !protocol.ValidName(name) {
		return "", fmt.Errorf("%q is not a user's name; write each in its own quotes, as farhand users shows it", name)
	}
	return name, nil
}

func parseApprover(name string) (string, error) {
	if name == Everyone {
		return "", errors.New(`name each approver; if anybody may agree, use when = "request"`)
	}
	return parseUser(name)
}

func parseProjectName(name string) (string, error) {
	if name == "" || len(name) > 128 || name[0] == '-' || name == "." || name == ".." ||
		strings.Contains(name, "/") || strings.ContainsFunc(name, text.Hidden) {
		return "", fmt.Errorf("%q cannot name a project: use up to 128 visible characters, with no / and no - in front", name)
	}
	return name, nil
}

func isVariable(name string) bool {
	return name != "" && !strings.ContainsAny(name, "=*$ ") && !strings.ContainsFunc(name, text.Hidden)
}

func parseVariablePattern(name string) (string, error) {
	if name != "*" && !isVariable(strings.TrimSuffix(name, "*")) {
		return "", fmt.Errorf(`%q is not the name of a variable, such as "EDITOR" or "LC_*"; values go in set`, name)
	}
	return name, nil
}

func (r *reader) variableValue(name string, n *node) (string, error) {
	return quoted(func(value string) (string, error) {
		if name != "PATH" {
			if strings.HasPrefix(value, "~/") {
				value = strings.TrimSuffix(r.policy.host.Home, "/") + value[1:]
			}
			return value, nil
		}
		// A relative folder would let a project's file pose as an allowed program.
		dirs := strings.Split(value, ":")
		for i, dir := range dirs {
			var err error
			if dirs[i], err = r.plainPath(dir); err != nil {
				return "", err
			}
		}
		return strings.Join(dirs, ":"), nil
	})(n)
}

// The placeholders that a path may hold. They stand for the session's project.
const (
	placeRoot    = "{root}"
	placeProject = "{project}"
	placeSlug    = "{root-slug}"
)

// path parses a path that may hold placeholders.
func (r *reader) path(written string) (string, error) {
	if written == placeRoot || strings.HasPrefix(written, placeRoot+"/") {
		_, err := r.plainPath(strings.TrimPrefix(written, placeRoot) + "/")
		return written, err
	}
	return r.plainPath(written)
}

func (r *reader) plainPath(written string) (string, error) {
	path := written
	if path == "~" || strings.HasPrefix(path, "~/") {
		path = r.policy.host.Home + path[1:]
	}
	switch {
	case strings.HasPrefix(path, "$"):
		return "", fmt.Errorf("%q: variables are not expanded; write the path out, with ~ for the home folder", written)
	case !filepath.IsAbs(path):
		return "", fmt.Errorf("%q must begin with / or ~/", written)
	}
	// Taken literally, these would make a deny that protects nothing.
	if strings.Contains(path, "*") || strings.TrimSpace(path) != path {
		if _, err := os.Lstat(path); err != nil {
			return "", fmt.Errorf("%q does not exist: a path is taken literally, with its spaces and wildcards", written)
		}
	}
	return filepath.Clean(path), nil
}

// expand fills in the placeholders of paths.
func (p Project) expand(paths []string) (expanded []string) {
	for _, path := range paths {
		expanded = append(expanded, filepath.Clean(p.fill(path)))
	}
	return expanded
}

func (p Project) fill(s string) string {
	if !strings.Contains(s, "{") {
		return s
	}
	return strings.NewReplacer(placeRoot, p.Root, placeProject, p.Name, placeSlug, text.Slug(realPath(p.Root))).Replace(s)
}

// realPath resolves the links in path, if it exists.
func realPath(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}
