package setup

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/farhand/farhand/agentcli/internal/claude"
	"github.com/farhand/farhand/agentcli/internal/driver"
	"github.com/farhand/farhand/protocol/agent"
	"github.com/farhand/farhand/protocol/home"
)

const header = `# Written by farhand-agent setup, which replaces this file each time it runs.
# Put your own rules and grants in policy.toml, or in another file here.

`

type policy struct {
	Allow  []string         `toml:"allow,multiline"`
	Grants map[string]grant `toml:"grants"`
}

type grant struct {
	Description string            `toml:"description"`
	When        string            `toml:"when"`
	Projects    []string          `toml:"projects,omitempty"`
	Commands    []string          `toml:"commands,multiline"`
	Hosts       []string          `toml:"hosts,omitempty"`
	Env         []string          `toml:"env,omitempty"`
	State       []string          `toml:"state,multiline,omitempty"`
	Write       []string          `toml:"write,multiline,omitempty"`
	Read        []string          `toml:"read,multiline,omitempty"`
	Set         map[string]string `toml:"set,omitempty"`
}

// Project is a project of the runner's policy.
type Project struct{ Name, Root string }

// Projects reads the projects from the runner's folder. Judging the policy is the runner's job.
func Projects(runnerDir, home string) (projects []Project) {
	for _, path := range slices.Concat(driver.Glob(runnerDir, "policy.toml"), driver.Glob(runnerDir, "policy.d/*.toml")) {
		var file struct{ Projects []Project }
		data, _ := os.ReadFile(path)
		_ = toml.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), &file)
		for _, p := range file.Projects {
			if p.Root == "~" || strings.HasPrefix(p.Root, "~/") {
				p.Root = home + p.Root[1:]
			}
			if root, err := filepath.EvalSymlinks(p.Root); err == nil {
				projects = append(projects, Project{cmp.Or(p.Name, filepath.Base(p.Root)), root})
			}
		}
	}
	return projects
}

// Policy is the text of the file for policy.d. self is the path of farhand-agent.
func Policy(self string, agents []*Installed, projects []Project) ([]byte, error) {
	listing := grant{
		Description: "lets farhand conversations read the agents' transcripts",
		Commands:    []string{agent.Program + " conversations ..."}, Read: []string{self}, Set: map[string]string{},
	}
	p := policy{Allow: slices.Clone(listing.Commands), Grants: map[string]grant{}}
	for _, a := range agents {
		basics, err := a.basics(self)
		if err != nil {
			return nil, err
		}
		p.Allow = append(p.Allow, basics.Commands...)
		p.Grants[a.Name], p.Grants[a.Name+"-history"] = basics, a.history()
		listing.Read = append(listing.Read, a.needs.Transcripts[0])
		for _, name := range []string{"CLAUDE_CONFIG_DIR", "CODEX_HOME"} {
			if dir, ok := a.needs.Set[name]; ok {
				listing.Set[name] = dir
			}
		}
		if a.Name == agent.Claude {
			a.addSubfolders(p.Grants, projects, listing.Commands)
		}
	}
	p.Grants["agent-conversations"] = listing
	for name, g := range p.Grants {
		g.When = "always"
		p.Grants[name] = g
	}
	text, err := toml.Marshal(p)
	return append([]byte(header), text...), err
}

// basics is what every session of the agent gets, the planner's too.
func (a *Installed) basics(self string) (grant, error) {
	g := grant{
		Description: a.Name + "'s program, API, login and read-only settings",
		Commands:    []string{agent.Program + " " + a.Name + " ..."},
		Env:         a.needs.Secrets,
		Write:       []string{a.needs.Credentials},
		Read:        slices.Concat([]string{self}, a.files, a.needs.Settings),
		Set:         maps.Clone(a.needs.Set),
	}
	g.Set[driver.ProgramVariable(a.Name)] = a.Path
	if !home.Within(a.env.Get("HOME"), a.needs.State) { // only the box's home is writable without it
		g.State = []string{a.needs.State}
	}
	for _, address := range a.needs.URLs {
		u, err := url.Parse(address)
		if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
			return g, fmt.Errorf("%s is set to use an API whose address is not an http or https URL; correct that, and run this again", a.Name)
		}
		port := cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
		if host := net.JoinHostPort(strings.ToLower(u.Hostname()), port); !slices.Contains(g.Hosts, host) {
			g.Hosts = append(g.Hosts, host)
		}
	}
	return g, nil
}

// history is withheld from the planner, whose command line has --plan right after the agent's name.
func (a *Installed) history() grant {
	command := agent.Program + " " + a.Name
	g := grant{
		Description: a.Name + "'s state and transcripts, for every session but the planner's",
		Commands:    []string{command},
		State:       append([]string{a.needs.State}, a.needs.Private...),
		Write:       slices.Concat(a.needs.Transcripts, a.needs.Private), // the policy creates what is missing
	}
	for _, first := range []string{"--resume*", "--continue", "--mode*", "--approval-timeout*", "--on-timeout*", "--"} {
		g.Commands = append(g.Commands, command+" "+first+" ...")
	}
	return g
}

// addSubfolders shares the conversations begun at the desk in a project's subfolders. claude keeps
// each folder's apart, under a name that no pattern can tell from a neighbouring project's.
func (a *Installed) addSubfolders(grants map[string]grant, projects []Project, listing []string) {
	for i, project := range projects {
		if dirs := (claude.Agent{}).Subfolders(a.env, project.Root); len(dirs) > 0 {
			grants[fmt.Sprintf("claude-history-%d", i+1)] = grant{
				Description: "claude's transcripts from subfolders of " + project.Name,
				Projects:    []string{project.Name}, Commands: slices.Concat(a.history().Commands, listing), Write: dirs,
			}
		}
	}
}
