package sandbox

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/protocol"
)

func TestPatterns(t *testing.T) {
	list, err := parsePatterns([]string{".env", ".env.*", "!*.example", "**/*.pem", "./config/keys.json", "secrets/", `k?y[0-9]`, `a\*`})
	require.NoError(t, err)
	for path, want := range map[string]bool{
		".env": true, "a/b/.env.local": true, "a/key.pem": true, "config/keys.json": true, "a/secrets": true, "key1": true, "a*": true,
		".env.example": false, ".envrc": false, "a/config/keys.json": false, "keys.json": false,
	} {
		require.Equal(t, want, list.match(filepath.Split(path)), path)
	}
	for _, bad := range []string{"", "!", "[a"} {
		require.Error(t, CheckMask(bad), bad)
	}
}

func TestResolveAgreesWithTheSystem(t *testing.T) {
	f := newFixture(t, Off)
	f.write("a/b/file", "")
	f.host("ln -s a/b deep; ln -s $PWD/deep/ absolute; ln -s .. a/up; ln -s loop loop; ln -s / top")
	for _, path := range []string{"deep/file", "deep/../b", "absolute", "a/up/a/up/deep", "top", "a//b/."} {
		want, err := filepath.EvalSymlinks(f.Project + "/" + path)
		require.NoError(t, err)
		found := resolve(f.Project + "/" + path)
		require.Equal(t, want, found.path)
		require.NotNil(t, found.info)
	}
	require.Nil(t, resolve(f.Project+"/loop").info)
	require.Equal(t, f.Project+"/a/b/new/file", resolve(f.Project+"/deep/new/file").path)
}

func TestTooManyMasksAreRefusedNotDropped(t *testing.T) {
	f := newFixture(t, Bubblewrap)
	for i := range maxFound {
		f.write(fmt.Sprint("fixtures/.env.", i), "")
	}
	d, err := Describe(f.Spec)
	require.NoError(t, err)
	require.Equal(t, maxFound, len(d.Masked)+d.MoreMasked)
	f.write(".env", "")
	_, err = Describe(f.Spec)
	require.True(t, protocol.HasCode(err, protocol.CodeLimit), err)
	f.Deny = []string{f.Project + "/fixtures"} // as the hint says
	_, err = Describe(f.Spec)
	require.NoError(t, err)
}

// Programs read FARHAND_SANDBOX, so the fields in testdata must never change.
func TestDescriptionKeepsItsFormat(t *testing.T) {
	f := newFixture(t, Seatbelt) // whose gaps are the same on every machine
	for _, name := range []string{".env", ".git/HEAD", "secrets/key", "../lib/file"} {
		f.write(name, "")
	}
	f.Dependencies, f.Deny, f.State = []string{f.Home + "/lib"}, []string{f.Project + "/secrets"}, []string{f.Home + "/.tool"}
	f.Hosts, f.Ports = []string{"proxy.example:443"}, []int{5432}
	f.Sockets = []Socket{{Kind: sshAgent, Path: f.listen("unix", f.top+"/agent").Addr().String()}}
	f.Grants = []Grant{{"packages", "request", true}, {"git", "request", false}}
	d, err := Describe(f.Spec)
	require.NoError(t, err)
	described, err := json.Marshal(d)
	require.NoError(t, err)
	golden, err := os.ReadFile("testdata/description.json")
	require.NoError(t, err)
	require.JSONEq(t, string(golden), strings.ReplaceAll(string(described), f.top, ""))
}

// Under another name, an agent would lose what it has stored.
func TestLastingFoldersKeepTheirNames(t *testing.T) {
	f := newFixture(t, Bubblewrap)
	f.State = []string{"/nowhere/.tool"}
	l, err := newLayout(f.Spec)
	require.NoError(t, err)
	require.Equal(t, f.Store+"/state/.tool-a880bea1b5a8", l.places[f.State[0]].source)
	require.Equal(t, f.Store+"/cache", l.places[f.Home+"/.cache"].source)
}

func TestFixNamesAppArmorWhereItRestricts(t *testing.T) {
	const complaint = "bwrap: setting up uid map: Permission denied"
	ubuntu := func(path string) string {
		return map[bool]string{true: "1"}[strings.Contains(path, "apparmor")]
	}
	require.Contains(t, fixFor(Bubblewrap, complaint, ubuntu), "bwrap-userns-restrict")
	require.NotContains(t, fixFor(Bubblewrap, complaint, func(string) string { return "" }), "AppArmor")
}

func TestBusPath(t *testing.T) {
	require.Equal(t, "/a b/bus", busPath("unix:path=/a%20b/bus,guid=1", "/run/user/1"))
	require.Equal(t, "/run/user/1/bus", busPath("", "/run/user/1"))
	require.Empty(t, busPath("unix:abstract=/tmp/x", "/run/user/1"))
}

func TestSeatbeltProfile(t *testing.T) {
	f := newFixture(t, Seatbelt)
	const hostile = `a") (allow default) ("`
	for _, name := range []string{hostile + "/.env", ".git/HEAD", "secrets/key", "../lib/file"} {
		f.write(name, "")
	}
	f.host("ln -s secrets alias")
	f.Dependencies, f.Deny = []string{f.Home + "/lib"}, []string{f.Project + "/alias"}
	// rules gives the profile's own rules, with the parameters put in.
	rules := func(f *fixture, ports ...int) string {
		l, err := newLayout(f.Spec)
		require.NoError(t, err)
		p := (&box{layout: l, scratch: "/scratch", dialable: ports}).seatbeltProfile("/runner", "/dev/ttys001")
		text, ok := strings.CutPrefix(p.text.String(), seatbeltBase)
		require.True(t, ok)
		require.NotContains(t, text, f.top, "paths are parameters")
		require.Equal(t, strings.Count(text, "("), strings.Count(text, ")"))
		for _, parameter := range p.parameters {
			name, path, _ := strings.Cut(strings.TrimPrefix(parameter, "-D"), "=")
			text = strings.ReplaceAll(text, `(param "`+name+`")`, strings.TrimPrefix(path, f.top))
		}
		return text
	}
	const hide = "(deny file-read* file-write* network-bind network-outbound (subpath "
	rest := rules(f, 8080)
	for _, rule := range []string{ // in this order, since the last match wins
		"(allow file-read* (subpath /home/lib))",
		"(allow file-read* file-write* (subpath /home/project))",
		"(deny file-write* (subpath /home/project/.git))",
		hide + "/home/project/" + hostile + "/.env))",
		hide + "/home/project/secrets))",
		"(allow file-read* file-write* (subpath /own/store/cache))",
		"(deny file-write-unlink (literal /home/project/" + hostile + "))",
		"(deny file-write-unlink (literal /home/project/alias))",
		`(allow network-outbound (remote tcp "localhost:8080"))`,
	} {
		var found bool
		_, rest, found = strings.Cut(rest, rule)
		require.True(t, found, rule)
	}
	require.NotContains(t, rules(f), "remote")
	f.Network = true
	require.Contains(t, rules(f), `(remote ip "*:*")`)
	readOnly := rules(f.readOnly())
	require.NotContains(t, readOnly, "(allow network-outbound")
	require.Equal(t, 1, strings.Count(readOnly, "(allow file-read* file-write* (subpath"), "the scratch folder alone")
}

// BenchmarkStart runs true to its end. What a box adds is its distance from "bare".
func BenchmarkStart(b *testing.B) {
	top := b.TempDir()
	for _, dir := range []string{"project/.git", "project/service"} {
		require.NoError(b, os.MkdirAll(filepath.Join(top, dir), 0o755))
	}
	require.NoError(b, os.WriteFile(top+"/project/service/.env", nil, 0o600))
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	require.NoError(b, err)
	defer null.Close()
	c := Command{Path: "/usr/bin/true", Args: []string{"true"}, Stdin: null, Stdout: null, Stderr: null}
	b.Run("bare", func(b *testing.B) {
		for b.Loop() {
			require.NoError(b, exec.Command(c.Path).Run())
		}
	})
	for _, backend := range Backends() {
		b.Run(string(backend), func(b *testing.B) {
			if err := Probe(backend); err != nil {
				b.Skip(err)
			}
			spec := Spec{Backend: backend, Unenforced: Gaps(), Project: top + "/project", Home: top, Store: top + "/store", Mask: usualMasks}
			for b.Loop() {
				p, err := Start(spec, c)
				require.NoError(b, err)
				_, err = p.Wait()
				require.NoError(b, err)
			}
		})
	}
}

// BenchmarkFindMasks searches a project of 100,000 files in 5,000 folders.
func BenchmarkFindMasks(b *testing.B) {
	top := b.TempDir()
	for i := range 5000 {
		dir := fmt.Sprintf("%s/project/%d/%d", top, i/50, i)
		require.NoError(b, os.MkdirAll(dir, 0o755))
		for j := range 20 {
			name := fmt.Sprintf("file%d.js", j)
			if j == 0 && i%1000 == 0 {
				name = ".env"
			}
			require.NoError(b, os.WriteFile(filepath.Join(dir, name), nil, 0o644))
		}
	}
	for b.Loop() {
		d, err := Describe(Spec{Backend: Bubblewrap, Project: top + "/project", Home: top, Store: top + "/store", Mask: usualMasks})
		require.NoError(b, err)
		require.Len(b, d.Masked, 5)
	}
}
