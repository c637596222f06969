package policy

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/text"
)

// DefaultPath is the PATH of a policy that names none.
const DefaultPath = "/usr/local/bin:/usr/bin:/bin"

// Getenv returns one of the runner's variables.
func (h Host) Getenv(name string) string {
	for _, pair := range slices.Backward(h.Environ) {
		if value, ok := strings.CutPrefix(pair, name+"="); ok {
			return value
		}
	}
	return ""
}

// Shell is what runs when a request names no command.
func (p *Policy) Shell() string { return cmp.Or(p.Env.Set["SHELL"], p.host.Getenv("SHELL"), "/bin/sh") }

// Path lists the folders in which a bare name is looked up.
func (p *Policy) Path() []string {
	path := p.Env.Set["PATH"]
	if path == "" && namesVariable(p.Env.Pass, "PATH") {
		path = p.host.Getenv("PATH")
	}
	return absoluteDirs(cmp.Or(path, DefaultPath))
}

func absoluteDirs(path string) []string {
	return unique(slices.DeleteFunc(filepath.SplitList(path), func(dir string) bool { return !filepath.IsAbs(dir) }))
}

// lookPath returns the first executable file called name, or else the first
// file, so that the start fails as "cannot be executed" and not as "not found".
func lookPath(dirs []string, name string) (path string) {
	for _, dir := range dirs {
		candidate := filepath.Join(dir, name)
		if info, err := os.Stat(candidate); err == nil && !info.IsDir() {
			if info.Mode()&0o111 != 0 {
				return candidate
			}
			path = cmp.Or(path, candidate)
		}
	}
	return path
}

// locate finds argv's program. The path that rules are matched against is the
// very one that is executed, so no spelling can mean two files.
func (p *Policy) locate(argv []string, root, dir string) command {
	cmd, program := command{argv: argv, root: root}, argv[0]
	if !strings.Contains(program, "/") {
		cmd.name = program
		cmd.path = lookPath(p.Path(), program)
		return cmd
	}
	if !filepath.IsAbs(program) {
		cmd.path = filepath.Join(dir, program)
		return cmd
	}
	cmd.path = filepath.Clean(program)
	// /bin/sh is sh if PATH leads to the same folder, as it does when /bin links to /usr/bin.
	name := filepath.Base(cmd.path)
	onPath := lookPath(p.Path(), name)
	if onPath != "" && realPath(filepath.Dir(onPath)) == realPath(filepath.Dir(cmd.path)) {
		cmd.name, cmd.alias, cmd.path = name, cmd.path, onPath
	}
	return cmd
}

func (p *Policy) notFound(program string) error {
	return protocol.Errorf(protocol.CodeNoCommand, "%s: not found on the machine's PATH, %s",
		text.Shorten(text.Command(program), 200), strings.Join(p.Path(), ":")).
		WithHint("install it there, or add its folder to PATH with: farhand-runner policy edit")
}

// namesVariable reports whether a list of names and prefixes holds name.
// Farhand's own variables, which carry tokens, match no wildcard.
func namesVariable(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		prefix, wild := strings.CutSuffix(pattern, "*")
		return pattern == name || wild && strings.HasPrefix(name, prefix) && !strings.HasPrefix(name, "FARHAND_")
	})
}

// environment builds a session's variables. Later sources win: the defaults,
// the policy, the client, and last the grants.
func (p *Policy) environment(start *protocol.Start, project Project, grants []*Grant) ([]string, error) {
	env := map[string]string{"HOME": p.host.Home, "USER": p.host.User, "TERM": "dumb", "LANG": p.host.locale()}
	add := func(pass []string, set map[string]string) {
		for _, pair := range p.host.Environ {
			if name, value, _ := strings.Cut(pair, "="); namesVariable(pass, name) {
				env[name] = value
			}
		}
		for name, value := range set {
			env[name] = project.fill(value)
		}
	}
	add(p.Env.Pass, p.Env.Set)
	env["PATH"] = strings.Join(p.Path(), ":")
	if start.Terminal != nil {
		env["TERM"] = cmp.Or(start.Terminal.Term, "xterm-256color")
	}
	for _, name := range slices.Sorted(maps.Keys(start.Env)) {
		if !namesVariable(p.Env.Accept, name) {
			return nil, refuse("the machine's policy does not accept the variable %.64q", name).
				WithHint("its owner can add it to accept under [env] with: farhand-runner policy edit")
		}
		env[name] = start.Env[name]
	}
	for _, g := range grants {
		add(g.Env, g.Set)
	}
	pairs := make([]string, 0, len(env))
	for _, name := range slices.Sorted(maps.Keys(env)) {
		pairs = append(pairs, name+"="+env[name])
	}
	return pairs, nil
}

// locale is the owner's if that is UTF-8, and else one that every such system has.
func (h Host) locale() string {
	lang := cmp.Or(h.Getenv("LC_ALL"), h.Getenv("LANG"))
	switch {
	case strings.Contains(strings.ToLower(strings.ReplaceAll(lang, "-", "")), ".utf8"):
		return lang
	case runtime.GOOS == "darwin":
		return "en_US.UTF-8"
	}
	return "C.UTF-8"
}

// Passed returns those of the runner's variables that some session may get.
func (p *Policy) Passed() map[string]string {
	patterns := slices.Clone(p.Env.Pass)
	for _, g := range p.Grants {
		patterns = append(patterns, g.Env...)
	}
	env := map[string]string{}
	for _, pair := range p.host.Environ {
		if name, value, _ := strings.Cut(pair, "="); namesVariable(patterns, name) {
			env[name] = value
		}
	}
	return env
}
