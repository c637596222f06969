package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"syscall"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/runner/sandbox/internal/shim"
)

// Command is what to run in a box.
type Command struct {
	// Path is the program: absolute, or relative to Dir. If it is empty, the
	// program is this one, which need not be visible in the box.
	Path string
	// Args includes the program's name.
	Args []string
	// Env is the whole environment, but for the variables that describe the box.
	Env []string
	// Dir is relative to the project, or absolute and inside it.
	Dir string
	// The streams are all required. The caller closes its copies after Start.
	Stdin, Stdout, Stderr *os.File
	// Terminal makes Stdin, a pty's slave, the controlling terminal.
	Terminal bool
	// OnExposed, if set, is told once of each masked or denied path that was
	// replaced, and could be read until the box had hidden it again. Wait does
	// not return during a call.
	OnExposed func(path string)
}

// Status is how a command ended: by Signal, or else with Code.
type Status struct {
	Code   int
	Signal syscall.Signal
}

// Process is a command running in a box. Its methods may be called concurrently.
type Process struct {
	box         *box
	description Description
	control     net.Conn
	shim        *shim.Conn  // on control
	outermost   *os.Process // the shim, or bubblewrap around it
	pid         int         // the command's or, under bubblewrap, that of the box around it

	complaint complaint     // what the outermost process wrote to stderr
	reaped    chan struct{} // closed once it is gone, and complaint is whole

	asking  sync.Mutex        // held while a request awaits its answer
	answers chan shim.Message // nil until the command has started

	ended  chan struct{} // closed once status and err are set
	status Status
	err    error
}

// abandon gets rid of a shim that has failed.
func (p *Process) abandon() {
	p.control.Close()
	_ = p.outermost.Kill()
	<-p.reaped
}

var (
	errNoAnswer = errors.New("its first process does not answer")
	errEnded    = protocol.Errorf(protocol.CodeConflict, "the session has ended")
)

// exchange sends the shim a request, and waits for its answer.
func (p *Process) exchange(request shim.Message) (m shim.Message, err error) {
	p.asking.Lock()
	defer p.asking.Unlock()
	if err = p.shim.Send(request); err == nil && p.answers == nil {
		m, err = p.shim.Receive()
	} else if err == nil {
		select {
		case m = <-p.answers:
		case <-p.ended:
			err = errEnded
		}
	}
	if err != nil {
		return m, fmt.Errorf("%w: %w", errNoAnswer, err)
	}
	return m, nil
}

// ask is exchange for a request that is answered with files.
func (p *Process) ask(request shim.Message) (shim.Message, error) {
	m, err := p.exchange(request)
	if err == nil && len(m.Files) == 0 {
		err = errors.New(whyNoFiles(m))
	}
	return m, err
}

func whyNoFiles(m shim.Message) string {
	return cmp.Or(strings.Join(m.Fields, ""), "a descriptor was lost on its way out of the sandbox")
}

// watch follows the box until the command has ended.
func (p *Process) watch(onExposed func(string)) {
	defer close(p.ended)
	defer p.box.release()
	defer p.control.Close()
	reports, uncovered := make(chan shim.Message), make(chan error)
	go func() {
		err := p.box.keepCovers(reports, onExposed)
		if err != nil {
			p.Kill()
		}
		for m := range reports {
			m.CloseFiles()
		}
		uncovered <- err
	}()
	p.status, p.err = p.awaitExit(reports)
	close(reports)
	p.err = cmp.Or(<-uncovered, p.err)
}

func (p *Process) awaitExit(reports chan<- shim.Message) (Status, error) {
	for {
		m, err := p.shim.Receive()
		switch status := syscall.WaitStatus(m.Value); {
		case err != nil:
			if p.box.spec.Backend != Bubblewrap {
				_ = syscall.Kill(-p.pid, syscall.SIGKILL)
			}
			p.abandon()
			return Status{Signal: syscall.SIGKILL},
				protocol.Errorf(protocol.CodeLost, "the session's sandbox was killed: %s", p.complaint.or(errors.New("its first process is gone")))
		case m.Kind == shim.KindExited && status.Signaled():
			return Status{Signal: status.Signal()}, nil
		case m.Kind == shim.KindExited:
			return Status{Code: status.ExitStatus()}, nil
		case m.Kind == shim.KindMounts:
			reports <- m
		default:
			select {
			case p.answers <- m:
			default:
				m.CloseFiles()
			}
		}
	}
}

func (p *Process) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// Dir is the real path of the folder in which the command started.
func (p *Process) Dir() string { return p.box.dir }

// Description says what the box holds.
func (p *Process) Description() Description { return p.description }

// Signal signals the command's process group or, on a terminal, the group in
// the foreground. After the command's end it returns os.ErrProcessDone.
func (p *Process) Signal(signal syscall.Signal) error {
	if p.shim.Send(shim.Message{Kind: shim.KindSignal, Value: int(signal)}) != nil {
		return os.ErrProcessDone
	}
	return nil
}

// Kill ends the command and all that it started. Wait tells when that is done.
func (p *Process) Kill() {
	_ = p.shim.Send(shim.Message{Kind: shim.KindKill})
	_ = p.outermost.Signal(syscall.SIGCONT) // without a box, the command could have stopped its shim
}

// Wait returns once the command and all that it started have ended. It fails
// only if the box itself was killed, or could no longer hide what it must.
func (p *Process) Wait() (Status, error) {
	<-p.ended
	return p.status, p.err
}
