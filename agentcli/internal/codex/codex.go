// Package codex drives Codex through its app-server, the only mode in which it forwards approvals.
package codex

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/farhand/farhand/agentcli/internal/driver"
)

// Agent is Codex.
type Agent struct{}

type object = map[string]any

// Prepare implements [driver.Agent].
func (Agent) Prepare(launch driver.Launch, host driver.Host) (driver.Command, driver.Driver, error) {
	config, err := readConfig(launch.Env)
	if err != nil {
		return driver.Command{}, nil, err
	}
	s := &session{launch: launch, host: host, config: config, context: object{}, calls: map[int]func(message){}, items: map[string]item{}}
	var rest []string
	s.model, rest = takeModel(launch.Args)
	if launch.Plan && len(rest) > 0 {
		return driver.Command{}, nil, driver.ErrPlannerArgs
	}
	args := []string{"app-server"}
	if s.apiKey = config.looseKey(launch.Env); s.apiKey != "" {
		args = append(args, "-c", `cli_auth_credentials_store="ephemeral"`) // logging in must not store the key
	}
	command := driver.Command{Args: append(args, rest...)}
	// Codex remembers each transcript by its full path, and a box's home may be somewhere else next time.
	if home, err := filepath.EvalSymlinks(homeDir(launch.Env)); err == nil {
		command.Env = []string{"CODEX_HOME=" + home}
	}
	return command, s, nil
}

// takeModel removes the flag that plain codex has for the model, and app-server lacks.
func takeModel(args []string) (model string, rest []string) {
	for i := 0; i < len(args); i++ {
		if value, ok := strings.CutPrefix(args[i], "--model="); ok {
			model = value
		} else if (args[i] == "--model" || args[i] == "-m") && i+1 < len(args) {
			i++
			model = args[i]
		} else {
			rest = append(rest, args[i])
		}
	}
	return model, rest
}

// threadParams is the policy of the thread. A resume forgets it, so it is sent then too.
func (s *session) threadParams(instructions string) object {
	// A trusted project's own configuration could start servers and hooks, and allow commands.
	projects := object{}
	for dir := s.launch.Dir; projects[dir] == nil; dir = filepath.Dir(dir) {
		projects[dir] = object{"trust_level": "untrusted"}
	}
	config := object{
		"projects":                              projects,
		"shell_environment_policy.exclude":      slices.Concat(s.config.Shell.Exclude, s.config.secrets()),
		"features.unbounded_connection_retries": false, // a host that the box refuses stays refused
	}
	params := object{"approvalPolicy": "untrusted", "approvalsReviewer": "user", "sandbox": "workspace-write", "config": config}
	if s.launch.Boxed { // its own sandbox cannot always nest, and it still asks for everything
		params["sandbox"] = "danger-full-access"
	}
	if s.model != "" {
		params["model"] = s.model
	}
	if instructions = strings.TrimSpace(s.config.Instructions + "\n\n" + instructions); instructions != "" {
		params["developerInstructions"] = instructions
	}
	if s.launch.Plan {
		s.lockDown(params, config)
	}
	return params
}
