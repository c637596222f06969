// Package driver is the interface between the session loop and each agent's adapter, with the helpers
// that adapters share.
package driver

import (
	"fmt"

	"github.com/farhand/farhand/agentcli/internal/approval"
	"github.com/farhand/farhand/protocol/agent"
)

// Agent is one kind of coding agent.
type Agent interface {
	// Conversations lists those held in or beneath dir, in any order.
	Conversations(env Env, dir string) ([]agent.Conversation, error)
	// Find reads a past conversation. Its error wraps fs.ErrNotExist if there is none.
	Find(env Env, id string) (Transcript, error)
	// Needs says what the agent must be granted in a box.
	Needs(env Env) (Needs, error)
	// Prepare returns how to start the agent's program, and the driver that will talk to it.
	Prepare(launch Launch, host Host) (Command, Driver, error)
}

// Launch is a session about to start.
type Launch struct {
	agent.Options
	Env     Env
	Dir     string     // the working directory, with no symlink in it
	Project string     // the root of the box's project; empty with no runner
	Boxed   bool       // a sandbox already confines the agent
	Box     string     // tells the model of that sandbox
	Past    Transcript // of Options.Resume
}

// Command is what to add to the agent's program.
type Command struct {
	Args []string
	Env  []string
}

// Driver translates for one running agent. One goroutine calls it and its [Host], so it must not block.
type Driver interface {
	// Start begins the handshake, which ends in Host.Ready or Host.Fail.
	Start()
	// Handle takes one line of the agent's output.
	Handle(line []byte)
	// Prompt starts a turn, which ends in Host.EndTurn. No other prompt's turn is running.
	Prompt(in agent.Input)
	// Interrupt asks for the running turn to end.
	Interrupt()
	// SetPlanning enters or leaves the agent's plan mode.
	SetPlanning(on bool)
	// Close releases what the driver holds, once the program has ended.
	Close()
}

// Host is the session, as a driver sees it.
type Host interface {
	// Send writes one JSON line to the agent.
	Send(message any)
	// Ready names the conversation, at the start and whenever its id changes.
	Ready(conversationID, model string)
	// Emit passes on text, tool calls and their results, and notices.
	Emit(agent.Event)
	// Ask calls answer exactly once. Withdraw takes back the request with that key.
	Ask(key string, req approval.Request, answer func(approval.Verdict))
	Withdraw(key string)
	// Planning reports that the agent entered or left plan mode by itself.
	Planning(on bool)
	// BeginTurn reports a turn that no prompt started.
	BeginTurn()
	EndTurn(Outcome)
	// Fail ends the session.
	Fail(error)
}

// Outcome is how a turn ended.
type Outcome struct {
	Unprompted  bool
	Interrupted bool
	Err         *Error
	Summary     string
	Usage       agent.Usage
	CostUSD     *float64
}

// Error is a failure that the contract has a code for.
type Error struct {
	Code    agent.Code
	Message string
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an [Error].
func Errorf(code agent.Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// Transcript is a stored conversation.
type Transcript struct {
	agent.Conversation
	Path    string
	History []agent.Event // its last messages
}

// Busy is the refusal of a second writer.
func Busy(conversationID string) *Error {
	return Errorf(agent.CodeBusy, "conversation %s is open in another session; find it with farhand ls, and attach to it or end it", conversationID)
}

// ErrPlannerArgs refuses arguments that could loosen the planner's limits.
var ErrPlannerArgs = Errorf(agent.CodeBadInput, "the planner takes no arguments but --model NAME")
