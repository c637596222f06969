package setup

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/farhand/farhand/protocol/home"
	"github.com/farhand/farhand/runner/policy"
)

// buildTools are allowed by default, where they are installed.
var buildTools = strings.Fields(`sh bash git make cmake ninja cc gcc g++ clang go cargo rustc
	node npm npx pnpm yarn bun deno python python3 pip pip3 pytest uv ruby bundle java mvn gradle dotnet swift`)

// versionManagers are folders under the home that work only as a whole: their
// shims and launchers read the rest. None of them holds credentials.
var versionManagers = strings.Fields(`.nvm .pyenv .rbenv .nodenv .goenv .asdf .sdkman .volta .rustup .rvm .ghcup
	.local/share/mise .local/share/fnm .local/share/uv/python .local/share/pnpm`)

// toolchainVariables tell a launcher where its toolchain is.
var toolchainVariables = strings.Fields(`GOROOT JAVA_HOME DOTNET_ROOT RUSTUP_HOME NVM_DIR PYENV_ROOT RBENV_ROOT
	ASDF_DIR ASDF_DATA_DIR VOLTA_HOME MISE_DATA_DIR`)

// findToolchains records the PATH, and what the box must hold for it to work.
func (s *survey) findToolchains() {
	var path []string
	for _, dir := range append(filepath.SplitList(cmp.Or(s.getenv("PATH"), policy.DefaultPath)), s.Programs) {
		if !filepath.IsAbs(dir) || strings.Contains(dir, ":") || slices.Contains(path, filepath.Clean(dir)) {
			continue
		}
		if dir = filepath.Clean(dir); exists(dir) || dir == s.inHome(".local/bin") {
			path = append(path, dir)
		}
	}
	s.Base.Set["PATH"] = strings.Join(path, ":")
	for _, dir := range path {
		s.needFolderOf(dir)
	}

	shell := s.getenv("SHELL")
	if !filepath.IsAbs(shell) || !isExecutable(shell) {
		shell = cmp.Or(s.lookPath("bash"), "/bin/sh")
	}
	s.Base.Set["SHELL"] = shell
	shellRule := filepath.Base(shell)
	if realPath(filepath.Dir(s.lookPath(shellRule))) != realPath(filepath.Dir(shell)) {
		shellRule = shell
	}
	programs := []string{shellRule}
	s.needFolderOf(filepath.Dir(realPath(shell)))
	for _, tool := range buildTools {
		if found := s.lookPath(tool); found != "" && tool != shellRule {
			programs = append(programs, tool)
			s.needTargetsOf(found)
		}
	}
	if len(s.Allow) == 0 {
		s.Allow = programs
	}

	for _, name := range toolchainVariables {
		if dir := s.getenv(name); filepath.IsAbs(dir) && exists(dir) {
			s.Base.Set[name] = dir
			s.need(dir)
		}
	}
	if slices.Contains(path, s.inHome(".cargo/bin")) {
		s.need(s.inHome(".rustup"))
	}
	for _, rel := range []string{".tool-versions", ".config/mise/config.toml", ".config/git/ignore"} {
		s.need(s.inHome(rel))
	}
}

// needTargetsOf follows a program's links, each of which must resolve in the box.
func (s *survey) needTargetsOf(program string) {
	for range 16 {
		target, err := os.Readlink(program)
		if err != nil {
			return
		}
		if !filepath.IsAbs(target) {
			target = filepath.Join(realPath(filepath.Dir(program)), target)
		}
		program = filepath.Clean(target)
		s.needFolderOf(filepath.Dir(program))
	}
}

// needFolderOf makes a folder of programs readable, with the installation that it is part of.
func (s *survey) needFolderOf(bin string) {
	for _, manager := range versionManagers {
		if home.Within(s.inHome(manager), bin) {
			s.need(s.inHome(manager))
			return
		}
	}
	prefix := filepath.Dir(bin)
	switch {
	case prefix == s.inHome(".local"): // beside these two lies every application's data
		s.need(bin)
		s.need(filepath.Join(prefix, "lib"))
	case !home.Within(prefix, s.host.Home) && isInstallation(prefix):
		s.need(prefix)
	default:
		s.need(bin)
	}
}

// isInstallation tells the prefix of a toolchain from a checkout that has a bin folder.
func isInstallation(prefix string) bool {
	has := func(name string) bool { return exists(filepath.Join(prefix, name)) }
	return has("Cellar") || !has(".git") && slices.ContainsFunc([]string{"lib", "libexec"}, has)
}

// need makes path readable in every box, unless it is there anyway or holds the whole home.
func (s *survey) need(path string) {
	if s.isAddition(path) {
		s.Base.Read = append(s.Base.Read, filepath.Clean(path))
	}
}

func (s *survey) isAddition(path string) bool {
	system := slices.ContainsFunc([]string{"/usr", "/bin", "/sbin", "/etc/alternatives", "/System"}, func(dir string) bool { return home.Within(dir, path) })
	return filepath.IsAbs(path) && exists(path) && !system && !home.Within(realPath(path), realPath(s.host.Home))
}

func (s *survey) lookPath(program string) string {
	for _, dir := range filepath.SplitList(s.Base.Set["PATH"]) {
		if path := filepath.Join(dir, program); isExecutable(path) {
			return path
		}
	}
	return ""
}

// outermost drops each path that lies within another, since every mount slows a start.
func outermost(paths []string) (kept []string) {
	for _, path := range slices.Sorted(slices.Values(paths)) {
		if !slices.ContainsFunc(kept, func(dir string) bool { return home.Within(dir, path) }) {
			kept = append(kept, path)
		}
	}
	return kept
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func isExecutable(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

func realPath(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}
