package codex

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/pelletier/go-toml/v2"

	"github.com/farhand/farhand/agentcli/internal/driver"
)

const loginHint = "on the machine, run codex login or give the runner its key variable, then run farhand-agent setup"

var keyVariables = []string{"CODEX_API_KEY", "OPENAI_API_KEY"}

// config is the part of the owner's config.toml that we must know.
type config struct {
	Provider     string `toml:"model_provider"`
	OpenAIURL    string `toml:"openai_base_url"`
	ChatGPTURL   string `toml:"chatgpt_base_url"`
	Effort       string `toml:"model_reasoning_effort"`
	Instructions string `toml:"developer_instructions"`
	Providers    map[string]struct {
		URL        string            `toml:"base_url"`
		Key        string            `toml:"env_key"`
		Headers    map[string]string `toml:"env_http_headers"`
		OpenAIAuth bool              `toml:"requires_openai_auth"`
	} `toml:"model_providers"`
	Servers map[string]any `toml:"mcp_servers"`
	Shell   struct {
		Exclude []string `toml:"exclude"`
	} `toml:"shell_environment_policy"`
}

func homeDir(env driver.Env) string { return env.Folder("CODEX_HOME", ".codex") }

func readConfig(env driver.Env) (c config, err error) {
	path := filepath.Join(homeDir(env), "config.toml")
	data, err := os.ReadFile(path)
	if err == nil {
		err = toml.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), &c)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return c, fmt.Errorf("cannot read codex's %s: %w", path, err)
	}
	return c, nil
}

func (c config) usesOpenAILogin() bool {
	return c.Provider == "" || c.Provider == "openai" || c.Providers[c.Provider].OpenAIAuth
}

// secrets names the variables that hold keys.
func (c config) secrets() []string {
	provider := c.Providers[c.Provider]
	names := slices.Sorted(maps.Values(provider.Headers))
	if provider.Key != "" {
		names = append(names, provider.Key)
	}
	if c.usesOpenAILogin() {
		names = append(names, keyVariables...)
	}
	return names
}

func hasStoredLogin(env driver.Env) bool {
	info, err := os.Stat(filepath.Join(homeDir(env), "auth.json"))
	return err == nil && info.Size() > 0
}

// looseKey returns a key from the environment that app-server would not pick up by itself.
func (c config) looseKey(env driver.Env) string {
	if !c.usesOpenAILogin() || hasStoredLogin(env) {
		return ""
	}
	return cmp.Or(env.Get(keyVariables[0]), env.Get(keyVariables[1]))
}

// Needs implements [driver.Agent].
func (Agent) Needs(env driver.Env) (driver.Needs, error) {
	c, err := readConfig(env)
	if err != nil {
		return driver.Needs{}, err
	}
	in := func(name string) string { return filepath.Join(homeDir(env), name) }
	needs := driver.Needs{
		Secrets:     c.secrets(),
		Set:         map[string]string{},
		State:       homeDir(env),
		Credentials: in("auth.json"),
		// With the locks shared, the desk and a box cannot both write to one conversation.
		Transcripts: []string{in("sessions"), in("thread-writer-locks")},
		Blank: map[string]string{
			in("config.toml"): "", in(".env"): "", in("AGENTS.md"): "", in("hooks.json"): "{\"hooks\":{}}\n",
			in("rules") + "/": "", in("skills") + "/": "", in("sessions") + "/": "", in("thread-writer-locks") + "/": "",
		},
		Settings: []string{
			in("config.toml"), in(".env"), in("AGENTS.md"), in("hooks.json"), in("rules"), in("skills"), in("prompts"),
			filepath.Join(env.Get("HOME"), ".agents", "skills"),
		},
		LoginHint: loginHint,
	}
	if dir := env.Get("CODEX_HOME"); dir != "" {
		needs.Set["CODEX_HOME"] = dir
	}
	provider := c.Providers[c.Provider]
	gateway := provider.URL
	if c.Provider == "" || c.Provider == "openai" {
		gateway = c.OpenAIURL
	}
	needs.URLs = []string{cmp.Or(gateway, "https://api.openai.com")}
	switch i := slices.IndexFunc(needs.Secrets, func(name string) bool { return env.Get(name) != "" }); {
	case c.usesOpenAILogin() && hasStoredLogin(env):
		needs.Login = in("auth.json")
		needs.URLs = append(needs.URLs, cmp.Or(c.ChatGPTURL, "https://chatgpt.com"), "https://auth.openai.com")
	case i >= 0:
		needs.Login = "$" + needs.Secrets[i]
	case len(needs.Secrets) == 0:
		needs.Login = in("config.toml")
	}
	return needs, nil
}
