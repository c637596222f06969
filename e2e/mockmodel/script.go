package mockmodel

import (
	"encoding/json"
	"regexp"
	"strconv"
	"strings"
)

type object = map[string]any

// request is what the two APIs have in common.
type request struct {
	Model    string
	Stream   bool
	Messages []message // Anthropic
	Input    []message // OpenAI
}

type message struct {
	Type    string
	Role    string
	Content blocks
	Output  blocks
}

type block struct {
	Type    string
	Text    string
	Content blocks
}

// blocks is sent as an array or as a plain string.
type blocks []block

func (b *blocks) UnmarshalJSON(data []byte) error {
	var text string
	if json.Unmarshal(data, &text) == nil {
		*b = blocks{{Text: text}}
		return nil
	}
	return json.Unmarshal(data, (*[]block)(b))
}

func (b blocks) text() string {
	var parts []string
	for _, part := range b {
		parts = append(parts, part.Text)
	}
	return strings.Join(parts, "\n")
}

type directive struct{ verb, arg string }

var directivePattern = regexp.MustCompile(`@@(say|sh|write|tool|js|http|hang|history)\b ?(.*)`)

func directives(text string) []directive {
	var found []directive
	for _, m := range directivePattern.FindAllStringSubmatch(text, -1) {
		found = append(found, directive{m[1], m[2]})
	}
	return found
}

type conversation struct {
	all     []directive
	steps   []directive // of the last message that had any
	results []string    // of tool calls since that message
}

func (r request) conversation() conversation {
	var c conversation
	for _, m := range append(r.Messages, r.Input...) {
		if strings.HasSuffix(m.Type, "_call_output") {
			c.results = append(c.results, m.Output.text())
		}
		if m.Role != "user" {
			continue
		}
		for _, b := range m.Content {
			if b.Type == "tool_result" {
				c.results = append(c.results, b.Content.text())
			} else if found := directives(b.Text); len(found) > 0 {
				c.all, c.steps, c.results = append(c.all, found...), found, nil
			}
		}
	}
	return c
}

// reply is an HTTP error, a tool call or a text.
type reply struct {
	status int
	tool   string
	input  string // JSON, or code when custom is set
	custom bool
	text   []string
	hang   bool
}

func (c conversation) next(codex bool) reply {
	if len(c.results) >= len(c.steps) {
		if len(c.results) == 0 {
			return reply{text: []string{"mock ", "reply"}}
		}
		last := []rune(c.results[len(c.results)-1])
		return reply{text: []string{"done: ", string(last[:min(len(last), 2000)])}}
	}
	step := c.steps[len(c.results)]
	first, rest, _ := strings.Cut(step.arg, " ")
	switch step.verb {
	case "http":
		status, _ := strconv.Atoi(first)
		return reply{status: status}
	case "hang":
		return reply{text: []string{"tick"}, hang: true}
	case "history":
		var seen []string
		for _, d := range c.all {
			seen = append(seen, strings.TrimSpace(d.verb+" "+d.arg))
		}
		return reply{text: []string{"history: " + strings.Join(seen, " | ")}}
	case "sh":
		if codex {
			return execCommand(step.arg)
		}
		return call("Bash", object{"command": step.arg, "description": "mock command"})
	case "write":
		if codex { // codex turns this command into a file change
			return execCommand("apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: " + first + "\n+" + rest + "\n*** End Patch\nEOF\n")
		}
		return call("Write", object{"file_path": first, "content": rest + "\n"})
	case "tool":
		return reply{tool: first, input: rest}
	case "js":
		return reply{tool: "exec", input: step.arg, custom: true}
	}
	text := []rune(strings.NewReplacer(`\n`, "\n", `\@`, "@").Replace(step.arg))
	return reply{text: []string{string(text[:len(text)/2]), string(text[len(text)/2:])}}
}

// execCommand asks for the longest wait, or codex would report a command on a busy machine as still running.
func execCommand(command string) reply {
	return call("exec_command", object{"cmd": command, "yield_time_ms": 30000})
}

func call(tool string, input object) reply {
	data, _ := json.Marshal(input) // strings and numbers always encode
	return reply{tool: tool, input: string(data)}
}
