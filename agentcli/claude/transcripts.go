package claude

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/farhand/farhand/agentcli/internal/driver"
	"github.com/farhand/farhand/protocol/agent"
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
		if t, err := readTranscript(path); err == nil && driver.Within(dir, t.Cwd) {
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
		if m, _ := parse(line); m.Type == "user" && !m.IsSidechain {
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
		m, _ := parse(line)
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

// transcriptDir makes the folder for this session's transcript. A box shares only the project root's
// folder with the desk, so that of a subfolder becomes a link to it.
func (s *session) transcriptDir() (string, error) {
	if s.launch.Past.Path != "" {
		return filepath.Dir(s.launch.Past.Path), nil
	}
	projects := projectsDir(s.launch.Env)
	dir := filepath.Join(projects, text.Slug(s.launch.Dir))
	if root := text.Slug(s.launch.Project); s.launch.Boxed && root != filepath.Base(dir) {
		if err := os.MkdirAll(filepath.Join(projects, root), 0o700); err != nil {
			return "", err
		}
		if err := os.Symlink(root, dir); err != nil && !errors.Is(err, fs.ErrExist) {
			return "", err
		}
	}
	return dir, os.MkdirAll(dir, 0o700)
}

// claim makes this process the conversation's only writer. claude itself lets two write, and loses a turn.
func (s *session) claim() error {
	dir, err := s.transcriptDir()
	if err != nil {
		return fmt.Errorf("cannot store the conversation: %w; run farhand-agent setup on the machine", err)
	}
	path := filepath.Join(dir, "."+s.id+".farhand-lock")
	for {
		file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
		if err != nil {
			return fmt.Errorf("cannot lock the conversation: %w", err)
		}
		if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
			file.Close()
			if errors.Is(err, syscall.EWOULDBLOCK) {
				return driver.Busy(s.id)
			}
			return fmt.Errorf("cannot lock the conversation: %w", err)
		}
		// The last holder may have removed the file between our open and our lock.
		held, _ := file.Stat()
		if named, err := os.Stat(path); err == nil && os.SameFile(held, named) {
			s.lock = file
			return nil
		}
		file.Close()
	}
}

func (s *session) release() {
	if s.lock != nil {
		os.Remove(s.lock.Name())
		s.lock.Close()
		s.lock = nil
	}
}
