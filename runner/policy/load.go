package policy

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/runner/sandbox"
)

const maxFileSize = 1 << 20

// Load reads the policy. Its error is a *protocol.Error that refuses a session
// and names file, line and cause.
func Load(host Host) (*Policy, error) {
	main, err := readFile(host.File())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, protocol.Errorf(protocol.CodeForbidden, "there is no policy at %s", host.File()).
			WithHint("on that machine, run: farhand-runner enroll")
	}
	var p *Policy
	if err == nil {
		p, err = parse(host, main)
	}
	if err != nil {
		return nil, protocol.Errorf(protocol.CodeForbidden, "the policy is not valid: %v", err).
			WithHint("on that machine, run: farhand-runner policy edit")
	}
	return p, nil
}

func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if err != nil {
		return nil, err
	}
	if data, err = decodeText(data); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return data, nil
}

// decodeText returns data as UTF-8 with no byte-order mark.
func decodeText(data []byte) ([]byte, error) {
	if len(data) > maxFileSize {
		return nil, errors.New("the file is larger than 1 MiB")
	}
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return data, err
}

// parse merges main, as the content of policy.toml, with the files of policy.d.
func parse(host Host, main []byte) (*Policy, error) {
	r := newReader(host)
	if err := r.readDocument(host.File(), main); err != nil {
		return nil, err
	}
	// A file in policy.d only adds, so it must not displace a default.
	if _, ok := r.seen["sandbox.mask"]; !ok {
		r.policy.Sandbox.Mask = defaultMask()
	}
	if _, ok := r.seen["users"]; !ok {
		r.policy.Users = []string{Owner}
	}
	dir := filepath.Join(host.Dir, "policy.d")
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		// Editors and atomic writes keep their scratch files under a leading dot.
		if strings.HasPrefix(entry.Name(), ".") || filepath.Ext(entry.Name()) != ".toml" {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		data, err := readFile(path)
		if err == nil {
			err = r.readDocument(path, data)
		}
		if err != nil {
			return nil, err
		}
	}
	return r.policy, r.crossCheck()
}

func newReader(host Host) *reader {
	p := &Policy{host: host, Limits: defaultLimits(), Env: Env{Set: map[string]string{}}}
	p.Sandbox.Backend = sandbox.Bubblewrap
	if runtime.GOOS == "darwin" {
		p.Sandbox.Backend = sandbox.Seatbelt
	}
	return &reader{policy: p, seen: map[string]Position{}}
}

func (r *reader) readDocument(file string, data []byte) error {
	root, err := parseDocument(file, data)
	if err != nil {
		return err
	}
	r.policy.Sources = append(r.policy.Sources, file)
	return r.schema()(root, "")
}

// crossCheck finds the faults that show only once every file has been read.
func (r *reader) crossCheck() error {
	names := r.policy.ProjectNames()
	for _, g := range r.policy.Grants {
		key := "grants." + g.Name
		if g.When == "" {
			return &fileError{g.At, key + ` needs when = "always", "request" or "approve"`}
		}
		if len(g.Approvers) > 0 && g.When != Approve {
			return &fileError{r.seen[key+".approvers"], key + ` has approvers, who are asked only with when = "approve"`}
		}
		for _, project := range g.Projects {
			if !slices.Contains(names, project) {
				return &fileError{r.seen[key+".projects"], fmt.Sprintf("%s.projects: there is no project %q%s", key, project, suggest(project, names))}
			}
		}
	}
	if limits := r.policy.Limits; limits.Log > limits.Disk {
		if at, ok := r.seen["limits.log"]; ok {
			return &fileError{at, "limits.log is larger than limits.disk, which holds all logs"}
		}
		r.policy.Limits.Log = limits.Disk
	}
	return nil
}
