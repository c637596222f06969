package claude

import (
	"encoding/json"
	"strings"
)

// message is a line of claude's output or of a transcript: the union of the fields that we read.
type message struct {
	Type      string
	Subtype   string
	UUID      string
	SessionID string `json:"session_id"`
	Parent    string `json:"parent_tool_use_id"` // set within a subagent

	Model          string // system/init
	PermissionMode string // system/status

	Attempt     int // system/api_retry
	MaxRetries  int `json:"max_retries"`
	ErrorStatus int `json:"error_status"`

	Event struct { // stream_event
		Delta struct{ Type, Text string }
	}

	Message  struct{ Content content } // assistant, user
	Error    string
	IsReplay bool

	RequestID string `json:"request_id"` // control_request
	Request   toolRequest
	Response  struct { // control_response
		Subtype   string
		RequestID string `json:"request_id"`
		Error     string
		Response  struct {
			Commands []struct{ Name string }
		}
	}

	IsError        bool `json:"is_error"` // result
	Result         string
	Errors         []string
	TerminalReason string   `json:"terminal_reason"`
	APIErrorStatus int      `json:"api_error_status"`
	Prompts        []string `json:"user_message_uuids"`
	TotalCost      float64  `json:"total_cost_usd"`
	TurnByModel    map[string]struct {
		CostUSD float64
	} `json:"model_usage_since_last_result"`
	Usage struct {
		Input      int64 `json:"input_tokens"`
		Output     int64 `json:"output_tokens"`
		CacheRead  int64 `json:"cache_read_input_tokens"`
		CacheWrite int64 `json:"cache_creation_input_tokens"`
	}

	Cwd         string // transcripts
	IsMeta      bool
	IsSidechain bool
	CustomTitle string
	AITitle     string
}

type toolRequest struct {
	Subtype     string
	Tool        string `json:"tool_name"`
	Input       json.RawMessage
	CallID      string `json:"tool_use_id"`
	Interactive bool   `json:"requires_user_interaction"`
}

type block struct {
	Type    string
	Text    string
	ID      string
	Name    string
	Input   json.RawMessage
	CallID  string `json:"tool_use_id"`
	Content content
	IsError bool `json:"is_error"`
}

// content is sent as a string or as an array of blocks.
type content []block

func (c *content) UnmarshalJSON(data []byte) error {
	var text string
	if len(data) > 0 && data[0] == '"' && json.Unmarshal(data, &text) == nil {
		*c = content{{Type: "text", Text: text}}
		return nil
	}
	_ = json.Unmarshal(data, (*[]block)(c)) // an unknown shape must not cost us the rest of the message
	return nil
}

func (c content) text() string {
	var parts []string
	for _, b := range c {
		switch b.Type {
		case "text":
			parts = append(parts, b.Text)
		case "image":
			parts = append(parts, "[image]")
		}
	}
	return strings.Join(parts, "\n")
}
