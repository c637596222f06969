package claude

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/farhand/farhand/agentcli/internal/driver"
	"github.com/farhand/farhand/protocol/text"
)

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
