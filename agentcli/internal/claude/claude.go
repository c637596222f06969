// Package claude drives Claude Code over its stream-json protocol.
package claude

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"github.com/farhand/farhand/agentcli/internal/driver"
	"github.com/farhand/farhand/protocol/agent"
)

// Agent is Claude Code.
type Agent struct{}

type object = map[string]any

// reservedFlags would break the protocol, or take approvals away from the person unannounced.
var reservedFlags = map[string]string{
	"--resume": "--resume", "-r": "--resume", "--continue": "--continue", "-c": "--continue", "--session-id": "--resume",
	"--permission-mode": "--mode", "--dangerously-skip-permissions": "--mode allow-all",
	"--print": "", "-p": "", "--input-format": "", "--output-format": "", "--permission-prompt-tool": "",
	"--permission-prompts": "", "--settings": "", "--setting-sources": "", "--fork-session": "",
}

// Prepare implements [driver.Agent].
func (Agent) Prepare(launch driver.Launch, host driver.Host) (driver.Command, driver.Driver, error) {
	if err := checkArgs(launch); err != nil {
		return driver.Command{}, nil, err
	}
	s := &session{launch: launch, host: host, id: launch.Resume}
	command := driver.Command{
		Args: []string{
			"-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose",
			"--include-partial-messages", "--replay-user-messages", "--strict-mcp-config",
		},
		// Each command starts in the session's folder, so the same words always mean the same files.
		Env: []string{"DISABLE_AUTOUPDATER=1", "CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR=1"},
	}
	if launch.Boxed {
		command.Env = append(command.Env, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1")
	}
	if s.id == "" {
		s.id = newUUID()
		command.Args = append(command.Args, "--session-id", s.id)
	} else {
		command.Args = append(command.Args, "--resume="+s.id)
	}
	if launch.Plan {
		addPlanner(&command, readSettings(launch.Env))
	} else {
		if err := s.claim(); err != nil {
			return driver.Command{}, nil, err
		}
		addWorker(&command, launch.Boxed)
	}
	command.Args = append(command.Args, launch.Args...)
	return command, s, nil
}

func checkArgs(launch driver.Launch) error {
	if launch.Plan && len(launch.Args) > 0 && (len(launch.Args) != 2 || launch.Args[0] != "--model") {
		return driver.ErrPlannerArgs
	}
	for _, arg := range launch.Args {
		flag, _, _ := strings.Cut(arg, "=")
		if instead, reserved := reservedFlags[flag]; reserved && instead != "" {
			return driver.Errorf(agent.CodeBadInput, "claude cannot be given %s; put %s before the -- instead", flag, instead)
		} else if reserved {
			return driver.Errorf(agent.CodeBadInput, "claude cannot be given %s, which farhand-agent decides", flag)
		}
	}
	return nil
}

// addWorker leaves every question to us. A project's settings could answer one with a hook, and in
// auto mode, which plan mode uses by default, a classifier would.
func addWorker(command *driver.Command, boxed bool) {
	settings := object{
		"useAutoModeDuringPlan": false,
		// In a worktree of its own, an allowed command would mean other files than those that were shown.
		"permissions": object{"disableAutoMode": "disable", "deny": []string{"EnterWorktree"}},
	}
	if boxed { // its own sandbox may not nest, and would run commands unasked
		settings["sandbox"] = object{"enabled": false}
	}
	command.Args = append(command.Args,
		"--permission-prompt-tool", "stdio", "--permission-mode", "default", "--setting-sources=user", "--settings", string(driver.Encode(settings)))
}

// addPlanner loads no settings, so it is handed those that choose the model and reach it.
func addPlanner(command *driver.Command, owner settings) {
	command.Args = append(command.Args,
		"--tools", "Read,Grep,Glob", "--restricted", "--safe-mode", "--setting-sources=", "--disable-slash-commands",
		"--permission-mode", "dontAsk", "--no-session-persistence")
	if owner.Model != "" {
		command.Args = append(command.Args, "--model="+owner.Model)
	}
	if owner.APIKeyHelper != "" {
		command.Args = append(command.Args, "--settings", string(driver.Encode(object{"apiKeyHelper": owner.APIKeyHelper})))
	}
	command.Env = slices.Concat(command.Env, owner.environ())
}

func newUUID() string {
	var b [16]byte
	rand.Read(b[:])
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}
