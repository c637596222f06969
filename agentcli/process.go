package agentcli

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/farhand/farhand/agentcli/internal/driver"
	"github.com/farhand/farhand/protocol/agent"
	"github.com/farhand/farhand/protocol/unixsocket"
)

const (
	maxAgentLine = 64 << 20
	maxUnsent    = 1024 // messages that an agent has not read
	stderrKept   = 2000
)

// process is an agent's program. Its streams are sockets, because a pipe can be opened
// again through /proc/PID/fd, and a command could then answer or forge an approval.
type process struct {
	cmd        *exec.Cmd
	streams    [3]*net.UnixConn // our ends of its stdin, stdout and stderr
	lastWords  tail
	lines      chan line
	unsent     chan []byte
	inputEnded bool
	adopts     bool

	exited  chan struct{}
	killed  chan struct{}
	kill    sync.Once
	workers sync.WaitGroup
}

func startProcess(path string, command driver.Command, launch driver.Launch, hide, adopt bool) (program, error) {
	if err := guardProcess(hide, adopt); err != nil {
		return nil, fmt.Errorf("cannot shield approvals from the agent's commands: %w", err)
	}
	p := &process{
		lines: make(chan line), unsent: make(chan []byte, maxUnsent), adopts: adopt,
		exited: make(chan struct{}), killed: make(chan struct{}),
	}
	var theirs [3]*os.File
	for i := range theirs {
		var err error
		if p.streams[i], theirs[i], err = unixsocket.Pair(); err != nil {
			p.closeStreams()
			return nil, err
		}
		defer theirs[i].Close()
	}
	stdout, stderr := p.streams[1], p.streams[2]

	p.cmd = exec.Command(path, command.Args...)
	p.cmd.Dir = launch.Dir
	p.cmd.Env = slices.Concat(launch.Env, command.Env, []string{"PWD=" + launch.Dir})
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = theirs[0], theirs[1], theirs[2]
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // a signal to the session is ours to pass on
	if err := p.cmd.Start(); err != nil {
		p.closeStreams()
		return nil, driver.Errorf(agent.CodeNotInstalled, "cannot start %s: %v; run farhand-agent setup on the machine", launch.Agent, err)
	}
	p.workers.Go(p.writeLoop)
	heard := make(chan struct{})
	p.workers.Go(func() {
		defer close(heard)
		_, _ = io.Copy(&p.lastWords, stderr)
	})
	p.workers.Go(func() {
		_ = p.cmd.Wait() // Kill reports the status
		// What was written can still be read, but a descendant cannot hold the end up.
		_, _ = stdout.CloseRead(), stderr.CloseRead()
		<-heard
		close(p.exited)
	})
	p.workers.Go(func() {
		defer close(p.lines)
		readLines(stdout, maxAgentLine, p.lines, p.killed)
		select { // an agent closes its output a moment before it exits
		case <-p.exited:
		case <-p.killed:
		case <-time.After(exitTimeout):
		}
	})
	if adopt {
		p.workers.Go(func() { reapOrphans(p.cmd.Process.Pid, p.killed) })
	}
	return p, nil
}

func (p *process) Lines() <-chan line { return p.lines }

// Send never blocks, so an agent that stops reading can still be stopped.
func (p *process) Send(message []byte) error {
	if p.inputEnded {
		return nil
	}
	select {
	case p.unsent <- message:
		return nil
	default:
		return errors.New("it has stopped reading")
	}
}

func (p *process) writeLoop() {
	for message := range p.unsent {
		_, _ = p.streams[0].Write(message) // it fails only when the agent has ended, which Lines reports
	}
	_ = p.streams[0].CloseWrite()
}

func (p *process) CloseInput() {
	if !p.inputEnded {
		p.inputEnded = true
		close(p.unsent)
	}
}

func (p *process) Kill() string {
	p.kill.Do(func() {
		_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL) // the group may be empty by now
		close(p.killed)
		p.CloseInput()
		p.closeStreams()
		p.workers.Wait()
		if p.adopts {
			killOrphans()
		}
	})
	status := p.cmd.ProcessState.String()
	if said := strings.TrimSpace(strings.ToValidUTF8(string(p.lastWords), "")); said != "" {
		return status + ": " + said
	}
	return status
}

func (p *process) closeStreams() {
	for _, stream := range p.streams {
		if stream != nil {
			stream.Close()
		}
	}
}

// tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	*t = append(*t, p...)
	*t = (*t)[max(0, len(*t)-stderrKept):]
	return len(p), nil
}
