package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/farhand/farhand/protocol"
)

const (
	// startTimeout only guards against a start that hangs, as on a dead network mount.
	startTimeout = 2 * time.Minute
	maxComplaint = 4 << 10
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
	shim        *control
	outermost   *os.Process // the shim, or bubblewrap around it
	pid         int

	complaint complaint     // what the outermost process wrote to stderr
	reaped    chan struct{} // closed once it is gone, and complaint is whole

	dialing chan struct{} // holds a token while a dial awaits its answer
	dialed  chan message

	ended  chan struct{} // closed once status and err are set
	status Status
	err    error
}

// Start builds the box and starts the command in it. If it fails, nothing ran.
func Start(spec Spec, c Command) (*Process, error) {
	p, err := start(spec, c, true)
	if _, unbuilt := errors.AsType[unbuiltError](err); unbuilt && spec.ReadOnly && spec.Backend == Bubblewrap {
		// Overlays need a recent bubblewrap and a willing file system. Copies
		// give the same box more slowly.
		p, err = start(spec, c, false)
	}
	if err != nil {
		return nil, protocol.AsError(err)
	}
	return p, nil
}

func start(spec Spec, c Command, overlays bool) (*Process, error) {
	b, err := newBox(spec, c, overlays)
	if err != nil {
		return nil, err
	}
	p := &Process{
		box: b, description: b.describe(),
		reaped: make(chan struct{}), ended: make(chan struct{}), dialing: make(chan struct{}, 1), dialed: make(chan message, 1),
	}
	if err := p.spawn(c); err != nil {
		b.release()
		return nil, err
	}
	if err := p.launch(c); err != nil {
		p.abandon()
		b.release()
		return nil, err
	}
	go p.watch(c.OnExposed)
	return p, nil
}

// spawn starts the shim.
func (p *Process) spawn(c Command) error {
	ours, theirs, err := newControlPair()
	if err != nil {
		return err
	}
	defer theirs.Close()
	cmd := &exec.Cmd{
		Path: p.box.argv[0], Args: p.box.argv, Dir: "/",
		Env:         []string{"GOMAXPROCS=2"},
		Stderr:      &p.complaint,
		ExtraFiles:  append([]*os.File{theirs}, p.box.files...),
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if cmd.Path == selfPath() {
		cmd.Args = []string{os.Args[0], shimArgument} // as ps will show it
	}
	if c.Terminal && p.box.spec.Backend == Bubblewrap {
		cmd.Stdout = c.Stdout // bubblewrap gives this terminal a name in the box
	}
	started := make(chan error)
	go func() {
		defer close(p.reaped)
		if p.box.spec.Backend == Bubblewrap {
			runtime.LockOSThread() // --die-with-parent follows the thread
			defer runtime.UnlockOSThread()
		}
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // the status that counts comes from the shim
		}
	}()
	if err := <-started; err != nil {
		ours.conn.Close()
		return unbuildable(p.box.spec.Backend, err.Error())
	}
	closeAll(p.box.files)
	p.box.files = nil
	p.shim, p.outermost = ours, cmd.Process
	return nil
}

// launch has the shim start the command.
func (p *Process) launch(c Command) error {
	body, err := msgpack.Marshal(&p.box.launch)
	if err != nil {
		return err
	}
	_ = p.shim.conn.SetDeadline(time.Now().Add(startTimeout))
	err = p.shim.send(message{kind: kindLaunch, body: body, files: []*os.File{c.Stdin, c.Stdout, c.Stderr}})
	for err == nil {
		var m message
		if m, err = p.shim.receive(); err != nil {
			break
		}
		switch m.kind {
		case kindLink:
			if err := p.holdLink(m); err != nil {
				return err
			}
		case kindListener:
			err = p.serve(m)
		case kindStarted:
			p.pid = m.value
			if p.box.spec.Backend == Bubblewrap {
				p.pid = p.outermost.Pid
			}
			return p.shim.conn.SetDeadline(time.Time{})
		default:
			return m.err()
		}
	}
	p.abandon()
	return unbuildable(p.box.spec.Backend, p.complaint.or(err))
}

// serve takes over a listener on the box's loopback.
func (p *Process) serve(m message) error {
	defer closeAll(m.files)
	if len(m.files) != 1 {
		return errors.New("a listener was lost on its way out of the sandbox")
	}
	listener, err := net.FileListener(m.files[0])
	if err != nil {
		return err
	}
	if m.value == 0 {
		p.box.gateway.ServeProxy(listener)
	} else {
		p.box.gateway.ServePort(listener, m.value)
	}
	return nil
}

// abandon gets rid of a shim that has failed.
func (p *Process) abandon() {
	p.shim.conn.Close()
	_ = p.outermost.Kill()
	<-p.reaped
}

// watch reads the shim's messages until the command has ended.
func (p *Process) watch(onExposed func(string)) {
	defer close(p.ended)
	defer p.box.release()
	defer p.shim.conn.Close()
	exposed := map[string]bool{}
	for {
		m, err := p.shim.receive()
		switch {
		case err != nil:
			if p.box.spec.Backend != Bubblewrap {
				_ = syscall.Kill(-p.pid, syscall.SIGKILL)
			}
			p.abandon()
			p.status = Status{Signal: syscall.SIGKILL}
			p.err = protocol.Errorf(protocol.CodeLost, "the session's sandbox was killed: %s", p.complaint.or(errors.New("its first process is gone")))
			return
		case m.kind == kindExited:
			if status := syscall.WaitStatus(m.value); status.Signaled() {
				p.status.Signal = status.Signal()
			} else {
				p.status.Code = status.ExitStatus()
			}
			return
		case m.kind == kindUncovered:
			if covered, err := p.coverAgain(m); err != nil {
				p.err = err
				p.Kill()
			} else if path := string(m.body); covered && onExposed != nil && !exposed[path] {
				exposed[path] = true
				onExposed(path)
			}
		case m.kind == kindDialed:
			select {
			case p.dialed <- m:
			default:
				closeAll(m.files)
			}
		}
	}
}

// Pid is the command's process id or, under bubblewrap, that of the box around it.
func (p *Process) Pid() int { return p.pid }

// Dir is the real path of the folder in which the command started.
func (p *Process) Dir() string { return p.box.launch.Dir }

// Description says what the box holds.
func (p *Process) Description() Description { return p.description }

// Signal signals the command's process group or, on a terminal, the group in
// the foreground. After the command's end it returns os.ErrProcessDone.
func (p *Process) Signal(signal syscall.Signal) error {
	if p.shim.send(message{kind: kindSignal, value: int(signal)}) != nil {
		return os.ErrProcessDone
	}
	return nil
}

// Kill ends the command and all that it started. Wait tells when that is done.
func (p *Process) Kill() {
	_ = p.shim.send(message{kind: kindKill})
	_ = p.outermost.Signal(syscall.SIGCONT) // without a box, the command could have stopped its shim
}

// Wait returns once the command and all that it started have ended. It fails
// only if the box itself was killed, or could no longer hide what it must.
func (p *Process) Wait() (Status, error) {
	<-p.ended
	return p.status, p.err
}

// DialLoopback connects to a port on which the session listens.
func (p *Process) DialLoopback(ctx context.Context, port int) (*net.TCPConn, error) {
	if port < 1 || port > 65535 {
		return nil, protocol.Errorf(protocol.CodeInvalid, "%d is not a port", port)
	}
	if p.box.launch.NoInternet {
		return nil, protocol.Errorf(protocol.CodeForbidden, "under landlock, a session without the network cannot listen on a port").
			WithHint("start it with --grant network")
	}
	select {
	case p.dialing <- struct{}{}:
		defer func() { <-p.dialing }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	// The answer is awaited whatever ctx does, or the next dial would take it.
	_ = p.shim.send(message{kind: kindDial, value: port})
	select {
	case m := <-p.dialed:
		defer closeAll(m.files)
		if len(m.files) != 1 {
			return nil, m.err()
		}
		conn, err := net.FileConn(m.files[0])
		tcp, _ := conn.(*net.TCPConn)
		return tcp, err
	case <-p.ended:
		return nil, protocol.Errorf(protocol.CodeConflict, "the session has ended")
	}
}

// complaint keeps the start of what is written to it.
type complaint struct{ text []byte }

func (c *complaint) Write(p []byte) (int, error) {
	c.text = append(c.text, p[:min(len(p), maxComplaint-len(c.text))]...)
	return len(p), nil
}

func (c *complaint) or(err error) string {
	if text := strings.TrimSpace(string(c.text)); text != "" {
		return text
	}
	return fmt.Sprint(err)
}
