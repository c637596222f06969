package sandbox

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/farhand/farhand/runner/sandbox/internal/egress"
	"github.com/farhand/farhand/runner/sandbox/internal/shim"
)

// box is a layout made ready to start: what to execute, what to tell the shim,
// and what to clean up afterwards.
type box struct {
	*layout
	argv   []string   // starts the shim
	files  []*os.File // inherited by argv, after the control socket
	launch shim.Launch
	dir    string // the real path of the working directory

	// What the seccomp filter refuses.
	noInternet, noUnixSockets bool
	onlyTCP                   []int // if set, the only ports that may be dialled

	scratch  string         // a folder on the machine that ends with the box
	blanks   string         // under bubblewrap, the folder of blankFile and blankFolder
	gateway  *egress.Server // serves Hosts and Ports
	dialable []int          // on a shared loopback, the ports that the box may dial
}

// newBox prepares a box. Without overlays, throw-away views are copies.
func newBox(spec Spec, c Command, overlays bool) (_ *box, err error) {
	l, err := newLayout(spec)
	if err != nil {
		return nil, err
	}
	dir, err := ResolveDir(l.root, c.Dir)
	if err != nil {
		return nil, err
	}
	gateway, err := egress.NewServer(l.spec.Hosts)
	if err != nil {
		return nil, err
	}
	b := &box{layout: l, dir: dir, gateway: gateway, argv: []string{selfPath(), shim.Argument}}
	defer func() {
		if err != nil {
			b.release()
		}
	}()
	description, err := json.Marshal(l.describe())
	if err != nil {
		return nil, err
	}
	b.launch = shim.Launch{
		Path: cmp.Or(c.Path, selfPath()), Args: c.Args, Env: c.Env, Root: l.root,
		Stdio: [3]*os.File{c.Stdin, c.Stdout, c.Stderr}, Terminal: c.Terminal,
	}
	if b.launch.Dir, err = filepath.Rel(l.root, dir); err != nil {
		return nil, err
	}
	b.setenv("PWD="+dir, "FARHAND_SANDBOX="+string(description))
	b.setenv(l.socketVariables()...)
	if spec.Home != "" {
		b.setenv("HOME=" + spec.Home)
	}
	if spec.Backend == Off {
		return b, nil
	}
	if err := b.prepareStore(); err != nil {
		return nil, err
	}
	if !overlays || spec.Backend != Bubblewrap {
		if err := b.copyThrowaways(); err != nil {
			return nil, err
		}
	}
	switch spec.Backend {
	case Bubblewrap:
		err = b.useBubblewrap()
	case Landlock:
		err = b.useLandlock()
	default:
		err = b.useSeatbelt(c.Stdin)
	}
	if err != nil {
		return nil, err
	}
	return b, nil
}

// release frees all that the box holds outside its processes.
func (b *box) release() {
	closeAll(b.files)
	b.gateway.Close()
	shim.RemoveTree(b.scratch)
}

// prepareStore makes the lasting folders, and points at the cache those tools
// that would keep their downloads elsewhere under the empty home.
func (b *box) prepareStore() error {
	for _, p := range b.places {
		if !p.isPrivate() {
			continue
		}
		if err := os.MkdirAll(p.source, 0o700); err != nil {
			return fmt.Errorf("make the sandbox's lasting folder: %w", err)
		}
		if p.why != cache {
			continue
		}
		for _, tool := range []struct{ variable, usual, folder string }{
			{"GOMODCACHE", "go/pkg/mod", "go-mod"},
			{"npm_config_cache", ".npm", "npm"},
		} {
			if !hasVariable(b.launch.Env, tool.variable) && !b.shows(filepath.Join(b.home, tool.usual)) {
				b.setenv(tool.variable + "=" + filepath.Join(p.path, tool.folder))
			}
		}
	}
	return nil
}

func (b *box) setenv(variables ...string) { b.launch.Env = withVariables(b.launch.Env, variables...) }

// withVariables returns a copy of env in which each NAME=value is set.
func withVariables(env []string, variables ...string) []string {
	kept := slices.DeleteFunc(slices.Clone(env), func(old string) bool {
		name, _, _ := strings.Cut(old, "=")
		return hasVariable(variables, name)
	})
	return append(kept, variables...)
}

func hasVariable(env []string, name string) bool {
	return slices.ContainsFunc(env, func(variable string) bool { return strings.HasPrefix(variable, name+"=") })
}

func closeAll(files []*os.File) {
	for _, f := range files {
		f.Close()
	}
}
