// Package compose turns a caller's request into the start that a runner gets:
// its final argv, the features that it requires, and the relay's labels.
package compose

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
	"time"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/agent"
	"github.com/farhand/farhand/protocol/api"
)

// Labels that the relay sets and a runner only stores.
const (
	LabelAgent    = "agent"    // which agent the session runs
	LabelProposal = "proposal" // the proposal that it plans or carries out
	LabelErrand   = "errand"   // the relay runs it for its output alone, and keeps it out of the index

	labelSeal = "seal"
)

const errandTimeout = 2 * time.Minute

// Command is the start for a client's own command. Its arguments stay exactly
// as they are; labels are the relay's to set.
func Command(requested protocol.Start) *protocol.Start {
	requested.Labels = nil
	return &requested
}

// AgentOptions reads the part of a request that becomes farhand-agent's flags.
func AgentOptions(r api.StartAgent) (agent.Options, error) {
	options := agent.Options{Agent: r.Agent, Resume: r.Resume, Args: r.Args}
	var err error
	if r.Mode != "" {
		if options.Mode, err = agent.ParseMode(r.Mode); err != nil {
			return options, invalid(err)
		}
	}
	if r.ApprovalTimeout != "" {
		if options.ApprovalTimeout, err = time.ParseDuration(r.ApprovalTimeout); err != nil {
			return options, protocol.Errorf(protocol.CodeInvalid, "the approval timeout %.40q is not a duration", r.ApprovalTimeout).
				WithHint("write it like 10m or 24h")
		}
	}
	if r.Resume != "" && r.Continue {
		return options, protocol.Errorf(protocol.CodeInvalid, "--resume and --continue both pick the conversation").WithHint("give one of them")
	}
	return options, invalid(options.Validate())
}

// Agent is the start for an agent. Prompts never appear in it: they travel on stdin.
func Agent(r api.StartAgent, options agent.Options) (*protocol.Start, error) {
	if err := options.Validate(); err != nil {
		return nil, invalid(err)
	}
	return &protocol.Start{
		Command: options.Argv(),
		Name:    r.Name, Project: r.Project, Near: r.ProjectHint, Cwd: r.Cwd, Grants: r.Grants,
		ReadOnly: options.Plan,
		Labels:   map[string]string{LabelAgent: options.Agent},
	}, nil
}

// Recover reads back the options of a command that Agent composed.
func Recover(command []string) (options agent.Options, err error) {
	errForeign := protocol.Errorf(protocol.CodeConflict, "the session's command is not one that this relay composes").
		WithHint("start a new session with farhand agent --resume")
	if len(command) < 2 {
		return options, errForeign
	}
	options.Agent = command[1]
	flags := command[2:]
	if end := slices.Index(flags, "--"); end >= 0 {
		flags, options.Args = flags[:end], flags[end+1:]
	}
	value := func(flag string) string {
		if i := slices.Index(flags, flag); i >= 0 && i+1 < len(flags) {
			return flags[i+1]
		}
		return ""
	}
	options.Plan = slices.Contains(flags, "--plan")
	options.Resume, options.Mode, options.OnTimeout = value("--resume"), agent.Mode(value("--mode")), agent.Decision(value("--on-timeout"))
	options.ApprovalTimeout, _ = time.ParseDuration(value("--approval-timeout"))
	if !slices.Equal(options.Argv(), command) {
		return options, errForeign
	}
	return options, nil
}

// Conversations is the start that lists a project's conversations.
func Conversations(project, near string) *protocol.Start {
	return &protocol.Start{
		Command: agent.ConversationsArgv(), Project: project, Near: near,
		NoInput: true, Timeout: errandTimeout.Milliseconds(),
		Labels: map[string]string{LabelErrand: "conversations"},
	}
}

func invalid(err error) error {
	if err == nil {
		return nil
	}
	return protocol.Errorf(protocol.CodeInvalid, "%v", err)
}

// Sealer binds a session to the user who opened it. The index is rebuilt from
// what machines say, and without a seal one of them could plant a session, with
// a familiar name, in anybody's list.
type Sealer struct{ Key []byte }

// Seal finishes an Open that starts a session on machine. Its Caller is final.
func (s Sealer) Seal(machine string, open *protocol.Open) {
	start := open.Start
	if start.Labels == nil {
		start.Labels = map[string]string{}
	}
	start.Labels[labelSeal] = s.seal(machine, open.Session, open.Caller.User)
	for _, feature := range start.Requires() {
		if !slices.Contains(open.Requires, feature) {
			open.Requires = append(open.Requires, feature)
		}
	}
}

// Genuine reports whether the user that a session names did open it.
func (s Sealer) Genuine(machine string, session *protocol.Session) bool {
	return hmac.Equal([]byte(session.Labels[labelSeal]), []byte(s.seal(machine, session.ID, session.User)))
}

func (s Sealer) seal(machine, session, user string) string {
	mac := hmac.New(sha256.New, s.Key)
	fmt.Fprintf(mac, "%q %q %q", machine, session, user)
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil)[:18])
}
