package sandbox

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/unixsocket"
	"github.com/farhand/farhand/runner/sandbox/internal/shim"
)

const (
	// startTimeout only guards against a start that hangs, as on a dead network mount.
	startTimeout = 2 * time.Minute
	maxComplaint = 4 << 10
)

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
		reaped: make(chan struct{}), ended: make(chan struct{}),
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
	p.answers = make(chan shim.Message, 1)
	go p.watch(c.OnExposed)
	return p, nil
}

// spawn starts the shim.
func (p *Process) spawn(c Command) error {
	ours, theirs, err := unixsocket.Pair()
	if err != nil {
		return err
	}
	defer theirs.Close()
	cmd := &exec.Cmd{
		Path: p.box.argv[0], Args: p.box.argv, Dir: "/",
		Env:         []string{"GOMAXPROCS=1"},
		Stderr:      &p.complaint,
		ExtraFiles:  append([]*os.File{theirs}, p.box.files...),
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if cmd.Path == selfPath() {
		cmd.Args = []string{os.Args[0], shim.Argument} // as ps will show it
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
		ours.Close()
		return unbuildable(p.box.spec.Backend, err.Error())
	}
	closeAll(p.box.files)
	p.box.files = nil
	p.control, p.shim, p.outermost = ours, shim.NewConn(ours), cmd.Process
	return nil
}

// launch has the shim start the command.
func (p *Process) launch(c Command) error {
	b := p.box
	if err := b.confine(c); err != nil { // while the shim starts up
		return unbuildable(b.spec.Backend, err.Error())
	}
	if b.launch.Ruleset != nil {
		defer b.launch.Ruleset.Close()
	}
	_ = p.control.SetDeadline(time.Now().Add(startTimeout))
	var m shim.Message
	err := p.holdLinks()
	if err == nil {
		err = p.serveLoopback()
	}
	if err == nil {
		m, err = p.exchange(b.launch.Message())
	}
	switch {
	case errors.Is(err, errNoAnswer):
		p.abandon()
		return unbuildable(b.spec.Backend, p.complaint.or(err))
	case err != nil:
		return err
	case m.Kind != shim.KindStarted:
		return b.explain(m.Failure())
	}
	if p.pid = m.Value; b.spec.Backend == Bubblewrap {
		p.pid = p.outermost.Pid
	}
	return p.control.SetDeadline(time.Time{})
}

// explain gives the cause and the fix for a command that did not start.
func (b *box) explain(f shim.Failure) error {
	switch f.Step {
	case shim.StepEnter:
		return protocol.Errorf(protocol.CodeForbidden, "cannot enter the folder %s: %s", b.dir, f.Text).
			WithHint("name a folder of the project that the policy does not hide")
	case shim.StepConfine:
		return unbuildable(b.spec.Backend, f.Text)
	}
	failed := protocol.Errorf(protocol.CodeNotExecutable, "cannot run %s: %s", b.launch.Path, f.Text)
	switch {
	case f.Errno == syscall.ENOENT && f.Exists:
		return failed.WithHint("the file exists, but not the interpreter that it names; check its first line, and for Windows line endings")
	case f.Errno == syscall.ENOENT, f.Errno == syscall.ENOTDIR:
		failed.Code = protocol.CodeNoCommand
	case f.Errno == syscall.ENOEXEC:
		return failed.WithHint("a script needs a first line such as #!/bin/sh")
	case f.Errno == syscall.E2BIG:
		failed.Code = protocol.CodeLimit
		return failed.WithHint("pass large input on stdin")
	case f.Errno != syscall.EACCES && f.Errno != syscall.EPERM:
		failed.Code = protocol.CodeInternal
		return failed
	case f.NotExecutable:
		return failed.WithHint("make it executable with chmod +x")
	}
	if b.spec.Backend == Off {
		return failed
	}
	return failed.WithHint("if it exists on the machine, add its folder to read under [sandbox] with `farhand-runner policy edit`")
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
