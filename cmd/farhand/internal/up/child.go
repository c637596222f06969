package up

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/protocol"
)

// A child is a program that runs in the background. A nil child never ends.
type child struct {
	name, log string
	cmd       *exec.Cmd
	stdout    *os.File
	done      chan struct{}
}

func startChild(dir, name string, args ...string) (*child, error) {
	program, err := cli.Sibling(name)
	if err != nil {
		return nil, err
	}
	c := &child{name: name, log: filepath.Join(dir, name+".log"), cmd: exec.Command(program, args...), done: make(chan struct{})}
	log, err := os.OpenFile(c.log, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	// Stdout may carry a token, so it goes to a file that has no name.
	if c.stdout, err = os.CreateTemp(dir, ".stdout"); err != nil {
		return nil, err
	}
	_ = os.Remove(c.stdout.Name())
	c.cmd.Stdout, c.cmd.Stderr, c.cmd.SysProcAttr = c.stdout, log, childAttributes()

	started := make(chan error)
	go func() {
		// The parent-death signal follows the thread that started the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(c.done)
		err := c.cmd.Start()
		if started <- err; err == nil {
			_ = c.cmd.Wait() // failure reads the state
		}
	}()
	if err := <-started; err != nil {
		c.stdout.Close()
		return nil, err
	}
	return c, nil
}

func (c *child) ended() <-chan struct{} {
	if c == nil {
		return nil
	}
	return c.done
}

func (c *child) firstLine() string {
	content, _ := io.ReadAll(io.NewSectionReader(c.stdout, 0, 16<<10))
	line, _, _ := strings.Cut(string(content), "\n")
	return line
}

// failure gives an ended child's own last words.
func (c *child) failure() error {
	failure := protocol.Errorf(protocol.CodeUnavailable, "%s has ended (%v)", c.name, c.cmd.ProcessState).WithHint("see %s", c.log)
	content, _ := os.ReadFile(c.log)
	for line := range strings.Lines(string(content)) {
		line = strings.TrimSpace(line)
		if hint, ok := strings.CutPrefix(line, c.name+": hint: "); ok {
			failure.Hint = hint
		} else if strings.HasPrefix(line, c.name+": ") && !c.cmd.ProcessState.Success() {
			failure.Message = line
		}
	}
	return failure
}

func (c *child) stop() {
	if c == nil {
		return
	}
	_ = c.cmd.Process.Signal(syscall.SIGTERM) // it may have ended
	select {
	case <-c.done:
	case <-time.After(time.Minute):
		_ = c.cmd.Process.Kill()
		<-c.done
	}
	c.stdout.Close()
}
