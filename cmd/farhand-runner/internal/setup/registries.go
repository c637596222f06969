package setup

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/farhand/farhand/runner/sandbox"
)

// findings is what one tool needs in every session, and to fetch packages.
type findings struct{ base, packages grant }

func newFindings() findings { return findings{newGrant(), newGrant()} }

func newGrant() grant { return grant{Set: map[string]string{}} }

func (g *grant) add(other grant) {
	g.Read = append(g.Read, other.Read...)
	g.Hosts = slices.Compact(slices.Sorted(slices.Values(append(g.Hosts, other.Hosts...))))
	maps.Copy(g.Set, other.Set)
}

// reach lets the grant's holder connect to the host of an address.
func (g *grant) reach(address string) {
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil {
		return
	}
	port, web := map[string]string{"http": "80", "https": "443"}[u.Scheme]
	if host := net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port)); web && sandbox.CheckHost(host) == nil {
		g.Hosts = append(g.Hosts, host)
	}
}

// point sets a variable that names a file, and makes the file readable.
func (s *survey) point(g *grant, variable, file string) {
	if filepath.IsAbs(file) && exists(file) {
		g.Set[variable] = file
		if s.isAddition(file) {
			g.Read = append(g.Read, file)
		}
	}
}

func (s *survey) askGo(ctx context.Context) findings {
	found := newFindings()
	settings := []string{"GOPROXY", "GOSUMDB", "GONOSUMDB", "GONOPROXY", "GOINSECURE"}
	var env map[string]string
	if json.Unmarshal(s.ask(ctx, "go", append([]string{"env", "-json", "GOROOT", "GOMODCACHE"}, settings...)...), &env) != nil {
		return found
	}
	if s.isAddition(env["GOROOT"]) {
		found.base.Read = append(found.base.Read, env["GOROOT"])
	}
	// The modules that the owner has fetched serve as a proxy, so that a build needs no network.
	if fetched := filepath.Join(env["GOMODCACHE"], "cache", "download"); s.isAddition(fetched) {
		found.base.Read = append(found.base.Read, fetched)
		found.base.Set["GOPROXY"] = (&url.URL{Scheme: "file", Path: fetched}).String() + "," + cmp.Or(env["GOPROXY"], "off")
	}
	for _, name := range settings {
		if env[name] != "" {
			found.packages.Set[name] = env[name]
		}
	}
	// A password in the address is for sessions with the grant only.
	if strings.Contains(env["GOPROXY"], "@") && found.base.Set["GOPROXY"] != "" {
		found.base.Set["GOPROXY"] = strings.TrimSuffix(found.base.Set["GOPROXY"], ","+env["GOPROXY"])
	}
	for _, proxy := range strings.FieldsFunc(env["GOPROXY"], func(c rune) bool { return c == ',' || c == '|' }) {
		if !strings.Contains(proxy, "://") && strings.Contains(proxy, ".") {
			proxy = "https://" + proxy
		}
		found.packages.reach(proxy)
	}
	// GOSUMDB is "off", "NAME", "NAME+KEY" or "NAME+KEY URL".
	switch fields := strings.Fields(env["GOSUMDB"]); {
	case len(fields) == 2:
		found.packages.reach(fields[1])
	case len(fields) == 1 && fields[0] != "off":
		name, _, _ := strings.Cut(fields[0], "+")
		found.packages.reach("https://" + name)
	}
	return found
}

func (s *survey) askNPM(ctx context.Context) findings {
	found := newFindings()
	var config map[string]any
	if json.Unmarshal(s.ask(ctx, "npm", "config", "list", "--json", "--no-update-notifier"), &config) != nil {
		return found
	}
	for key, value := range config {
		switch value, _ := value.(string); {
		case key == "registry", strings.HasPrefix(key, "@") && strings.HasSuffix(key, ":registry"):
			found.packages.Set["npm_config_"+key] = value
			found.packages.reach(value)
		case key == "cafile":
			s.point(&found.packages, "npm_config_cafile", value)
		}
	}
	return found
}

// pipDefaults has pip name its built-in index, and the host that serves that index's files.
const pipDefaults = `from pip._internal.models.index import PyPI; print(PyPI.simple_url, PyPI.file_storage_domain)`

func (s *survey) askPip(ctx context.Context) findings {
	found := newFindings()
	pip := "pip3"
	if s.lookPath(pip) == "" {
		pip = "pip"
	}
	listing := string(s.ask(ctx, pip, "config", "list"))
	setting := func(name string) (value string) {
		for _, section := range []string{"global", "install", ":env:"} { // the last one wins
			for line := range strings.Lines(listing) {
				if quoted, ok := strings.CutPrefix(line, section+"."+name+"="); ok {
					value = strings.TrimSpace(strings.ReplaceAll(strings.Trim(quoted, "'\"\r\n"), `\n`, " "))
				}
			}
		}
		return value
	}
	for name, variable := range map[string]string{
		"index-url": "PIP_INDEX_URL", "extra-index-url": "PIP_EXTRA_INDEX_URL", "trusted-host": "PIP_TRUSTED_HOST",
	} {
		if value := setting(name); value != "" {
			found.packages.Set[variable] = value
		}
	}
	s.point(&found.packages, "PIP_CERT", setting("cert"))
	index := setting("index-url")
	if builtIn := strings.Fields(string(s.ask(ctx, "python3", "-c", pipDefaults))); len(builtIn) == 2 {
		if index = cmp.Or(index, builtIn[0]); strings.HasPrefix(index, builtIn[0]) {
			found.packages.reach("https://" + builtIn[1])
		}
	}
	for _, address := range append(strings.Fields(setting("extra-index-url")), index) {
		found.packages.reach(address)
	}
	return found
}

// findCertificates carries a private certificate authority into every session.
func (s *survey) findCertificates() findings {
	found := newFindings()
	for _, variable := range []string{"SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO"} {
		s.point(&found.base, variable, s.getenv(variable))
	}
	return found
}
