package codex

import (
	"encoding/json"
	"strconv"

	"github.com/farhand/farhand/agentcli/internal/driver"
)

// message is a JSON-RPC request, notification or response.
type message struct {
	ID     json.RawMessage
	Method string
	Params json.RawMessage
	Result json.RawMessage
	Error  *struct{ Message string }
}

// call sends a request. The response goes to then, which may be nil.
func (s *session) call(method string, params object, then func(message)) {
	s.lastCall++
	if then != nil {
		s.calls[s.lastCall] = then
	}
	s.host.Send(object{"id": s.lastCall, "method": method, "params": params})
}

func (s *session) reply(to message, result object) {
	s.host.Send(object{"id": to.ID, "result": result})
}

func (s *session) Handle(line []byte) {
	m, ok := driver.Decode[message](line)
	if !ok {
		return
	}
	// The server numbers its requests independently of ours, so the method tells them from responses.
	switch p, _ := driver.Decode[params](m.Params); {
	case m.Method != "" && m.ID != nil:
		s.onRequest(m, p)
	case m.Method != "":
		s.onNotification(m.Method, p)
	default:
		id, _ := strconv.Atoi(string(m.ID))
		if then := s.calls[id]; then != nil {
			delete(s.calls, id)
			then(m)
		}
	}
}

// params is the union of the parameters that we read.
type params struct {
	ThreadID  string
	TurnID    string
	ItemID    string
	RequestID json.RawMessage
	Delta     string
	Item      item
	Turn      turn

	TokenUsage struct{ Last, Total tokens }
	Error      turnError
	WillRetry  bool

	Kind                   string // of a command's approval
	Command                string
	Cwd                    string
	Reason                 string
	GrantRoot              string
	AdditionalPermissions  any
	NetworkApprovalContext any
	Permissions            json.RawMessage
	Questions              []question
	ServerName             string
	Message                string
	Tool                   string
	Arguments              json.RawMessage
}

type tokens struct{ InputTokens, CachedInputTokens, OutputTokens int64 }

type turn struct {
	ID     string
	Status string
	Error  turnError
}

type turnError struct {
	Message           string
	AdditionalDetails string
	CodexErrorInfo    json.RawMessage // a string or an object
}
