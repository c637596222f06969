package codex

import (
	"bytes"
	"cmp"
	"io/fs"
	"strings"

	"github.com/farhand/farhand/agentcli/internal/driver"
	"github.com/farhand/farhand/protocol/agent"
	"github.com/farhand/farhand/protocol/home"
)

// rollouts matches the transcripts of every project. Reading them directly costs far less than
// starting an app-server to ask.
const rollouts = "sessions/*/*/*/rollout-*"

// record is a line of a transcript.
type record struct {
	Type    string
	Payload struct {
		Type    string
		ID      string
		Cwd     string
		Source  any // an object for a subagent
		Message string
		Item    struct {
			Type    string
			Content []struct{ Text string }
		}
	}
}

// spoken returns what a person or the model said, in the current layout or the earlier one.
func spoken(line []byte) (role, said string) {
	if !bytes.Contains(line[:min(len(line), 200)], []byte(`"event_msg"`)) {
		return "", ""
	}
	r, _ := driver.Decode[record](line)
	parts := []string{r.Payload.Message}
	for _, part := range r.Payload.Item.Content {
		parts = append(parts, part.Text)
	}
	switch said = strings.TrimSpace(strings.Join(parts, "\n")); cmp.Or(r.Payload.Item.Type, r.Payload.Type) {
	case "UserMessage", "user_message":
		return "user", said
	case "AgentMessage", "agent_message":
		return "assistant", said
	}
	return "", ""
}

// Conversations implements [driver.Agent].
func (Agent) Conversations(env driver.Env, dir string) ([]agent.Conversation, error) {
	var found []agent.Conversation
	for _, path := range driver.Glob(homeDir(env), rollouts+".jsonl") {
		if t, err := readHead(path, dir); err == nil {
			found = append(found, t.Conversation)
		}
	}
	return found, nil
}

// Find implements [driver.Agent].
func (Agent) Find(env driver.Env, id string) (driver.Transcript, error) {
	for _, path := range driver.Glob(homeDir(env), rollouts+"-"+id+".jsonl") {
		t, err := readHead(path, "/")
		if err != nil {
			return t, err
		}
		if t.ID == id {
			err := driver.ScanTail(path, func(line []byte) { t.Remember(spoken(line)) })
			return t, err
		}
	}
	return driver.Transcript{}, fs.ErrNotExist
}

// readHead reads up to the first prompt of a conversation that was held beneath dir.
func readHead(path, dir string) (t driver.Transcript, err error) {
	t.Path, t.Agent = path, agent.Codex
	t.UpdatedAt, err = driver.ScanHead(path, func(line []byte) bool {
		if t.ID != "" {
			if role, said := spoken(line); role == "user" {
				t.Title = driver.Title(said)
			}
			return t.Title == ""
		}
		r, _ := driver.Decode[record](line)
		_, subagent := r.Payload.Source.(map[string]any)
		if r.Type == "session_meta" && !subagent && home.Within(dir, r.Payload.Cwd) && agent.ValidConversationID(r.Payload.ID) {
			t.ID, t.Cwd = r.Payload.ID, r.Payload.Cwd
		}
		return t.ID != ""
	})
	if err == nil && t.ID == "" {
		err = fs.ErrNotExist
	}
	return t, err
}
