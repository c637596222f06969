package policy

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/home"
	"github.com/farhand/farhand/runner/sandbox"
)

// An Editor changes the text of policy.toml, and leaves the rest of it, comments
// included, byte for byte as it was. A change that would make it invalid fails.
type Editor struct {
	host Host
	text []byte
}

// Edit runs change, with other editors locked out, and saves the result if it
// is a valid policy. The text is empty if there is no policy yet.
func Edit(host Host, change func(*Editor) error) error {
	if err := os.MkdirAll(host.Dir, 0o700); err != nil {
		return err
	}
	lock, err := os.Open(host.Dir)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return fmt.Errorf("lock %s: %w", host.Dir, err)
	}
	e, err := Draft(host)
	if err != nil {
		return err
	}
	before := e.text
	if err := change(e); err != nil {
		return err
	}
	if _, err := e.Policy(); err != nil || bytes.Equal(before, e.text) {
		return err
	}
	return home.WriteFile(host.File(), e.text)
}

// Draft returns an Editor whose changes are never saved.
func Draft(host Host) (*Editor, error) {
	text, err := readFile(host.File())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return &Editor{host, text}, nil
}

// Text is policy.toml as edited so far.
func (e *Editor) Text() []byte { return e.text }

// Policy is what Text and policy.d say.
func (e *Editor) Policy() (*Policy, error) {
	p, err := parse(e.host, e.text)
	if err != nil {
		return nil, protocol.Errorf(protocol.CodeInvalid, "%v", err).WithHint("correct it with: farhand-runner policy edit")
	}
	return p, nil
}

// Replace swaps the whole text.
func (e *Editor) Replace(text []byte) error {
	text, err := decodeText(text)
	if err == nil {
		_, err = parse(e.host, text)
	}
	if err == nil {
		e.text = text
	}
	return err
}

// Allow adds a rule, unless the policy has it.
func (e *Editor) Allow(rule string) (added bool, err error) {
	p, err := e.Policy()
	if err != nil {
		return false, err
	}
	parsed, err := parseRule(rule, e.host.Home)
	if err != nil {
		return false, protocol.Errorf(protocol.CodeInvalid, "rule %q: %v", rule, err)
	}
	if slices.ContainsFunc(p.Allow, parsed.sameAs) {
		return false, nil
	}
	return true, e.append("", "allow", rule)
}

// AddUser lets one more user, or Everyone, use the machine.
func (e *Editor) AddUser(name string) error {
	p, err := e.Policy()
	if err != nil || slices.Contains(p.Users, name) {
		return err
	}
	if root, _ := parseDocument("", e.text); root.find("users") == nil {
		if err := e.append("", "users", Owner); err != nil {
			return err
		}
	}
	return e.append("", "users", name)
}

// AddProject adds the folder root, unless it is a project already. With no
// name, the project is called after the folder.
func (e *Editor) AddProject(root, name string, read []string) (project Project, added bool, err error) {
	p, err := e.Policy()
	if err != nil {
		return Project{}, false, err
	}
	for _, project := range p.Projects {
		if realPath(project.Root) != realPath(root) {
			continue
		}
		if name != "" && name != project.Name || len(read) > 0 && !slices.Equal(read, project.Read) {
			err = protocol.Errorf(protocol.CodeConflict, "%s is already the project %q", root, project.Name).
				WithHint("change it at %s with: farhand-runner policy edit", project.At)
		}
		return project, false, err
	}
	if name == "" {
		name = freeName(root, p.ProjectNames())
	}
	entry := fmt.Sprintf("[[projects]]\nname = %s\nroot = %s\n", Quote(name), Quote(e.host.Abbreviate(root)))
	if len(read) > 0 {
		var short []string
		for _, path := range read {
			short = append(short, Quote(e.host.Abbreviate(path)))
		}
		entry += "read = [" + strings.Join(short, ", ") + "]\n"
	}
	if err := e.insertProject(entry); err != nil {
		return Project{}, false, err
	}
	return Project{Name: name, Root: root, Read: read}, true, nil
}

func freeName(root string, taken []string) string {
	base, err := parseProjectName(filepath.Base(root))
	if err != nil {
		base = "project"
	}
	name := base
	for i := 2; slices.Contains(taken, name); i++ {
		name = fmt.Sprintf("%s-%d", base, i)
	}
	return name
}

// SetBackend chooses the backend, and accepts exactly the gaps that it has.
func (e *Editor) SetBackend(backend sandbox.Backend) error {
	p, err := e.Policy()
	if err != nil || p.Sandbox.Backend == backend {
		return err
	}
	if err := e.set("sandbox", "backend", Quote(string(backend))); err != nil {
		return err
	}
	var gaps []string
	for _, gap := range backend.Gaps() {
		gaps = append(gaps, Quote(string(gap)))
	}
	return e.set("sandbox", "unenforced", "["+strings.Join(gaps, ", ")+"]")
}

// Abbreviate writes the home folder at the start of path as ~.
func (h Host) Abbreviate(path string) string {
	if rel, err := filepath.Rel(h.Home, path); err == nil && filepath.IsLocal(rel) && h.Home != "/" {
		return filepath.Join("~", rel)
	}
	return path
}

// Quote writes s as a TOML string.
func Quote(s string) string {
	var b strings.Builder
	b.WriteByte('"')
	for _, c := range s {
		switch {
		case c == '"' || c == '\\':
			b.WriteString(`\` + string(c))
		case c < ' ' || c == 0x7f:
			fmt.Fprintf(&b, `\u%04X`, c)
		default:
			b.WriteRune(c)
		}
	}
	return b.String() + `"`
}
