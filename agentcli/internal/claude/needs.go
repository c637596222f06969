package claude

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/farhand/farhand/agentcli/internal/driver"
	"github.com/farhand/farhand/protocol/home"
	"github.com/farhand/farhand/protocol/text"
)

var loginHint = func() string {
	if runtime.GOOS == "darwin" { // the Keychain is out of a box's reach
		return "on the machine, run claude setup-token, give the runner that token as CLAUDE_CODE_OAUTH_TOKEN, and run farhand-agent setup"
	}
	return "on the machine, log in with claude or give the runner ANTHROPIC_API_KEY, then run farhand-agent setup"
}()

var keyVariables = []string{"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"}

// settings is the part of the owner's settings.json that says how to reach the model.
type settings struct {
	Model        string
	APIKeyHelper string
	Env          map[string]any
}

func readSettings(env driver.Env) (s settings) {
	data, _ := os.ReadFile(filepath.Join(configDir(env), "settings.json"))
	_ = json.Unmarshal(data, &s) // claude, too, ignores settings that it cannot read
	return s
}

func (s settings) environ() (env driver.Env) {
	for _, name := range slices.Sorted(maps.Keys(s.Env)) {
		env = append(env, fmt.Sprintf("%s=%v", name, s.Env[name]))
	}
	return env
}

// Needs implements [driver.Agent].
func (Agent) Needs(env driver.Env) (driver.Needs, error) {
	dir, owner := configDir(env), readSettings(env)
	effective := slices.Concat(env, owner.environ())
	in := func(name string) string { return filepath.Join(dir, name) }
	needs := driver.Needs{
		URLs:        []string{cmp.Or(effective.Get("ANTHROPIC_BASE_URL"), "https://api.anthropic.com")},
		Secrets:     append(slices.Clone(keyVariables), "ANTHROPIC_CUSTOM_HEADERS"),
		Set:         map[string]string{},
		State:       dir,
		Credentials: in(".credentials.json"),
		Transcripts: []string{in("projects/{root-slug}")},
		Private:     []string{in("projects/{root-slug}/memory")}, // claude at the desk would take it as instructions
		Blank:       map[string]string{in("settings.json"): "{}\n", in("CLAUDE.md"): ""},
		Settings:    []string{in("settings.json"), in("CLAUDE.md")},
		LoginHint:   loginHint,
	}
	for _, name := range []string{"skills", "agents", "commands", "hooks", "plugins", "rules"} {
		needs.Settings, needs.Blank[in(name)+"/"] = append(needs.Settings, in(name)), ""
	}
	needs.Settings = append(needs.Settings, in("output-styles"))
	for _, name := range []string{
		"ANTHROPIC_BASE_URL", "ANTHROPIC_MODEL", "ANTHROPIC_DEFAULT_OPUS_MODEL", "ANTHROPIC_DEFAULT_SONNET_MODEL",
		"ANTHROPIC_DEFAULT_HAIKU_MODEL", "CLAUDE_CODE_MAX_RETRIES", "CLAUDE_CONFIG_DIR",
	} {
		if value := env.Get(name); value != "" {
			needs.Set[name] = value
		}
	}

	global := filepath.Join(cmp.Or(env.Get("CLAUDE_CONFIG_DIR"), env.Get("HOME")), ".claude.json")
	var stored struct{ PrimaryAPIKey string }
	data, _ := os.ReadFile(global)
	_ = json.Unmarshal(data, &stored) // no file, no key
	_, noSubscription := os.Stat(in(".credentials.json"))
	switch i := slices.IndexFunc(keyVariables, func(name string) bool { return effective.Get(name) != "" }); {
	case i >= 0 && owner.environ().Get(keyVariables[i]) != "", owner.APIKeyHelper != "":
		needs.Login = in("settings.json")
	case i >= 0:
		needs.Login = "$" + keyVariables[i]
	case noSubscription == nil:
		needs.Login, needs.URLs = in(".credentials.json"), append(needs.URLs, "https://platform.claude.com") // which renews it
	case stored.PrimaryAPIKey != "": // that file tells of every project, so it is shown only when it is the login
		needs.Login, needs.Settings = global, append(needs.Settings, global)
	}
	return needs, nil
}

// Subfolders returns the transcript folders of conversations begun at the desk beneath root.
func (a Agent) Subfolders(env driver.Env, root string) (dirs []string) {
	past, _ := a.Conversations(env, root) // it never fails
	for _, conversation := range past {
		// A box can write a transcript that names any cwd, so only the folder's own contents vouch for it.
		dir := filepath.Join(projectsDir(env), text.Slug(conversation.Cwd))
		if text.Slug(conversation.Cwd) != text.Slug(root) && !slices.Contains(dirs, dir) && holdsOnly(dir, root) {
			dirs = append(dirs, dir)
		}
	}
	slices.Sort(dirs)
	return dirs
}

// holdsOnly reports whether dir has transcripts, and all of them from beneath root.
func holdsOnly(dir, root string) (found bool) {
	for _, path := range driver.Glob(dir, "*.jsonl") {
		if t, err := readTranscript(path); err == nil {
			if found = home.Within(root, t.Cwd); !found {
				return false
			}
		}
	}
	return found
}
