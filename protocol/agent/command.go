package agent

import (
	"errors"
	"fmt"
	"regexp"
	"time"
)

// Program is the command that speaks this contract.
const Program = "farhand-agent"

// The agents.
const (
	Claude = "claude"
	Codex  = "codex"
)

// DefaultApprovalTimeout is how long a request waits for a person.
const DefaultApprovalTimeout = 24 * time.Hour

// Mode says what the agent may do unasked. No mode widens the sandbox.
type Mode string

// The modes.
const (
	ModeDefault     Mode = "default"      // ask
	ModeAcceptEdits Mode = "accept-edits" // edits in the session's folder need no approval
	ModePlan        Mode = "plan"         // the agent is to plan before it acts
	ModeAllowAll    Mode = "allow-all"    // only questions and plans wait for a person
)

// ParseMode reads a mode's name, or Claude Code's name for it.
func ParseMode(name string) (Mode, error) {
	switch name {
	case "default", "manual", "ask":
		return ModeDefault, nil
	case "accept-edits", "acceptEdits":
		return ModeAcceptEdits, nil
	case "plan":
		return ModePlan, nil
	case "allow-all", "bypassPermissions":
		return ModeAllowAll, nil
	}
	return "", fmt.Errorf("unknown mode %.40q; use default, accept-edits, plan or allow-all", name)
}

// Options is a typed request to start an agent.
type Options struct {
	Agent           string
	Resume          string // a conversation's id; farhand-agent moves to that conversation's folder itself
	Mode            Mode
	Plan            bool          // the locked-down planner: it only reads, never asks, and saves no conversation
	ApprovalTimeout time.Duration // zero is DefaultApprovalTimeout
	OnTimeout       Decision      // Deny, unless set to Allow
	Args            []string      // for the agent's own program
}

var conversationID = regexp.MustCompile(`^[0-9A-Za-z][0-9A-Za-z_-]*$`)

// ValidConversationID reports whether id is safe as an argument and as part of a file's name.
func ValidConversationID(id string) bool { return len(id) <= 128 && conversationID.MatchString(id) }

// Validate says what is wrong with the options.
func (o Options) Validate() error {
	switch {
	case o.Agent != Claude && o.Agent != Codex:
		return fmt.Errorf("unknown agent %.40q; use claude or codex", o.Agent)
	case o.Resume != "" && !ValidConversationID(o.Resume):
		return fmt.Errorf("%.80q is not a conversation's id; farhand conversations MACHINE lists them", o.Resume)
	case o.ApprovalTimeout < 0:
		return errors.New("the approval timeout cannot be negative")
	case o.OnTimeout != "" && o.OnTimeout != Allow && o.OnTimeout != Deny:
		return fmt.Errorf("on a timeout a request can be given deny or allow, not %.40q", o.OnTimeout)
	case o.Plan && (o.Resume != "" || o.Mode != ""):
		return errors.New("the planner has no mode and resumes no conversation")
	case o.Mode != "":
		_, err := ParseMode(string(o.Mode))
		return err
	}
	return nil
}

// Argv is the command line for options that are valid.
func (o Options) Argv() []string {
	argv := []string{Program, o.Agent}
	if o.Plan {
		argv = append(argv, "--plan")
	}
	if o.Resume != "" {
		argv = append(argv, "--resume", o.Resume)
	}
	if o.Mode != "" {
		argv = append(argv, "--mode", string(o.Mode))
	}
	if o.ApprovalTimeout != 0 {
		argv = append(argv, "--approval-timeout", o.ApprovalTimeout.String())
	}
	if o.OnTimeout != "" {
		argv = append(argv, "--on-timeout", string(o.OnTimeout))
	}
	if len(o.Args) > 0 {
		argv = append(append(argv, "--"), o.Args...)
	}
	return argv
}

// ConversationsArgv is the command that prints a project's conversations as a JSON array.
func ConversationsArgv() []string { return []string{Program, "conversations", "--json"} }

// DeskArgv is the agent's own command that continues a conversation, run in that conversation's folder.
func DeskArgv(agent, conversationID string) []string {
	if agent == Codex {
		return []string{Codex, "resume", conversationID}
	}
	return []string{Claude, "--resume", conversationID}
}
