package claude

import (
	"bytes"
	"cmp"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/farhand/farhand/agentcli/internal/driver"
	"github.com/farhand/farhand/protocol/agent"
	"github.com/farhand/farhand/protocol/home"
	"github.com/farhand/farhand/protocol/text"
)

func configDir(env driver.Env) string { return env.Folder("CLAUDE_CONFIG_DIR", ".claude") }

func projectsDir(env driver.Env) string { return filepath.Join(configDir(env), "projects") }

// Conversations implements [driver.Agent].
func (Agent) Conversations(env driver.Env, dir string) ([]agent.Conversation, error) {
	var found []agent.Conversation
	seen := map[string]bool{}
	// A slug cannot be reversed, so it only narrows the search; the transcript names its folder.
	start := text.Slug(dir)
	for _, path := range driver.Glob(projectsDir(env), start[:min(len(start), text.MaxSlug)]+"*/*.jsonl") {
		if seen[filepath.Base(path)] {
			continue
		}
		if t, err := readTranscript(path); err == nil && home.Within(dir, t.Cwd) {
			seen[filepath.Base(path)] = true
			found = append(found, t.Conversation)
		}
	}
	return found, nil
}

// Find implements [driver.Agent].
func (Agent) Find(env driver.Env, id string) (driver.Transcript, error) {
	paths := driver.Glob(projectsDir(env), "*/"+id+".jsonl")
	if len(paths) == 0 {
		return driver.Transcript{}, fs.ErrNotExist
	}
	return readTranscript(paths[0])
}

func readTranscript(path string) (driver.Transcript, error) {
	t := driver.Transcript{Path: path}
	t.Agent, t.ID = agent.Claude, strings.TrimSuffix(filepath.Base(path), ".jsonl")
	var err error
	t.UpdatedAt, err = driver.ScanHead(path, func(line []byte) bool {
		if m, _ := driver.Decode[message](line); m.Type == "user" && !m.IsSidechain {
			t.Cwd, t.Title = cmp.Or(t.Cwd, m.Cwd), driver.Title(spoken(m))
		}
		return t.Title == ""
	})
	if err != nil {
		return t, err
	}
	if t.Cwd == "" || !agent.ValidConversationID(t.ID) {
		return t, fs.ErrNotExist
	}
	var custom, generated string
	err = driver.ScanTail(path, func(line []byte) {
		if bytes.Contains(line, []byte(`"type":"attachment"`)) { // most of the bytes, and nothing that was said
			return
		}
		m, _ := driver.Decode[message](line)
		custom, generated = cmp.Or(m.CustomTitle, custom), cmp.Or(m.AITitle, generated)
		if m.Type == "user" || m.Type == "assistant" {
			t.Remember(m.Type, spoken(m))
		}
	})
	t.Title = driver.Title(cmp.Or(custom, generated, t.Title))
	return t, err
}

// spoken is what a person or the model said in a line of a transcript, without claude's bookkeeping.
func spoken(m message) string {
	if m.IsMeta || m.IsSidechain {
		return ""
	}
	var said content
	for _, b := range m.Message.Content {
		if m.Type != "user" || !bookkeeping(b.Text) {
			said = append(said, b)
		}
	}
	return said.text()
}

func bookkeeping(said string) bool {
	for _, prefix := range []string{"<command-", "<local-command-", "<system-reminder>", "<task-notification>", "<ide_", "[Request interrupted"} {
		if strings.HasPrefix(said, prefix) {
			return true
		}
	}
	return false
}
