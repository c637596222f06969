package codex

import (
	"cmp"
	"encoding/json"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/farhand/farhand/agentcli/internal/approval"
	"github.com/farhand/farhand/agentcli/internal/driver"
	"github.com/farhand/farhand/protocol/agent"
	"github.com/farhand/farhand/protocol/text"
)

// item is one step of a turn: the union of the fields that we read.
type item struct {
	Type   string
	ID     string
	Status string
	Text   string

	Questions []struct { // agentMessage: they do not block, and the next prompt answers them
		Title   string
		Options []string
	}

	Command          string // commandExecution
	Cwd              string
	AggregatedOutput string

	Changes []change // fileChange

	Server       string // mcpToolCall, dynamicToolCall, collabAgentToolCall
	Tool         string
	Arguments    json.RawMessage
	Prompt       string
	Result       struct{ Content []struct{ Text string } }
	ContentItems []struct{ Text string }
	Error        struct{ Message string }

	Query string // webSearch
	Path  string // imageView
}

type change struct {
	Path string `json:"path"`
	Kind struct {
		Type     string `json:"type"`
		MovePath string `json:"move_path,omitempty"`
	} `json:"kind"`
	Diff string `json:"diff"`
}

// describe says what an item does, for people and for rules. It has no Tool if it is no tool call.
func (s *session) describe(it item) approval.Request {
	req := approval.Request{CallID: it.ID}
	switch it.Type {
	case "commandExecution":
		return s.describeCommand(it.ID, it.Command, it.Cwd)
	case "fileChange":
		return s.describeChanges(it.ID, it.Changes)
	case "mcpToolCall":
		req.Tool, req.Input, req.Summary = it.Server+"."+it.Tool, it.Arguments, string(it.Arguments)
	case "dynamicToolCall":
		req.Tool, req.Input, req.Summary = it.Tool, it.Arguments, string(it.Arguments)
	case "collabAgentToolCall":
		req.Tool, req.Input, req.Summary = it.Tool, driver.Encode(object{"prompt": it.Prompt}), it.Prompt
	case "webSearch":
		req.Tool, req.Input, req.Summary = "web_search", driver.Encode(object{"query": it.Query}), it.Query
	case "imageView":
		req.Tool, req.Input, req.Summary = "view_image", driver.Encode(object{"path": it.Path}), it.Path
	}
	return req
}

func (s *session) describeCommand(id, argv, cwd string) approval.Request {
	command := unwrap(argv)
	req := approval.Request{CallID: id, Tool: "shell", Summary: command, Command: command, Dir: cmp.Or(cwd, s.launch.Dir)}
	req.Input = driver.Encode(object{"command": command, "cwd": req.Dir})
	if req.Dir != s.launch.Dir {
		req.Summary = "cd " + text.Command(driver.Relative(s.launch.Dir, req.Dir)) + " && " + command
	}
	return req
}

// unwrap takes the script out of "/bin/bash -lc SCRIPT". The model can name the shell, so any but
// the system's own stays in view.
func unwrap(argv string) string {
	words, _ := approval.Words(argv)
	if len(words) != 3 || words[1] != "-lc" && words[1] != "-c" {
		return argv
	}
	dir, shell := filepath.Split(words[0])
	if slices.Contains([]string{"/bin/", "/usr/bin/", "/usr/local/bin/", "/opt/homebrew/bin/"}, dir) &&
		slices.Contains([]string{"bash", "zsh", "sh"}, shell) {
		return words[2]
	}
	return argv
}

func (s *session) describeChanges(id string, changes []change) approval.Request {
	req := approval.Request{CallID: id, Tool: "apply_patch", Input: driver.Encode(object{"changes": changes}), Unusual: len(changes) == 0}
	var names []string
	for _, c := range changes {
		name := driver.Relative(s.launch.Dir, c.Path)
		req.Changes = append(req.Changes, approval.Change{Path: c.Path, Delete: c.Kind.Type == "delete"})
		switch c.Kind.Type {
		case "add": // it also replaces a file that is there
			req.Diff += driver.WriteDiff(s.launch.Dir, c.Path, c.Diff)
		case "delete":
			req.Diff += driver.Diff(name, c.Diff, "/dev/null", "")
			name = "delete " + name
		default:
			target := driver.Relative(s.launch.Dir, cmp.Or(c.Kind.MovePath, c.Path))
			req.Diff += "--- " + name + "\n+++ " + target + "\n" + strings.TrimSuffix(c.Diff, "\n") + "\n"
			if req.Unusual = req.Unusual || target != name || c.Kind.Type != "update"; target != name {
				name = "move " + name + " to " + target
			}
		}
		names = append(names, name)
	}
	req.Summary = cmp.Or(strings.Join(names, ", "), "a change that codex did not describe")
	return req
}

func (s *session) onItemStarted(it item) {
	if call := s.describe(it); call.Tool != "" {
		s.items[it.ID] = it
		s.host.Emit(agent.Event{Type: agent.TypeToolCall, CallID: it.ID, Tool: call.Tool, Input: call.Input, Summary: call.Summary, Diff: call.Diff})
	}
}

func (s *session) onItemCompleted(it item, ours bool) {
	_, isCall := s.items[it.ID]
	switch {
	case isCall:
		delete(s.items, it.ID)
		output := it.AggregatedOutput + it.Error.Message
		for _, part := range slices.Concat(it.Result.Content, it.ContentItems) {
			output += part.Text
		}
		if it.Status == "declined" {
			output = "denied"
		}
		s.host.Emit(agent.Event{Type: agent.TypeToolResult, CallID: it.ID, OK: new(it.Status == "completed" || it.Status == ""), Output: output})
	case !ours:
	case it.Type == "plan":
		s.plan = it.Text
	case it.Type == "contextCompaction":
		s.host.Emit(agent.Event{Type: agent.TypeNotice, Message: "the conversation was compacted"})
	case it.Type == "agentMessage":
		for _, q := range it.Questions {
			if !strings.Contains(it.Text, q.Title) {
				it.Text = strings.TrimSpace(it.Text + "\n" + strings.Join(append([]string{q.Title}, q.Options...), "\n- "))
			}
		}
		s.outcome.Summary = it.Text
		s.host.Emit(agent.Event{Type: agent.TypeText, Text: it.Text})
	}
}

// abandonItems ends the calls that a cut turn never completes.
func (s *session) abandonItems() {
	for _, id := range slices.Sorted(maps.Keys(s.items)) {
		s.host.Emit(agent.Event{Type: agent.TypeToolResult, CallID: id, OK: new(false), Output: "the turn ended first"})
	}
	clear(s.items)
}
