// Package shim is the first process of a box: this same program, re-executed.
// It starts the command, passes signals on, reports the exact wait status, and
// ends the whole tree when the command ends or the holder goes away.
//
// Every session has one, so it must be quick and small. The holder works
// everything out, and the shim only does what must be done from inside. It runs
// from init, and imports so little that Go initialises it ahead of nearly all
// other packages, which then cost it nothing.
package shim

import (
	"errors"
	"os"
	"os/signal"
	"runtime"
	"syscall"
)

// What a shim is started with.
const (
	Argument  = "__shim"
	ControlFD = 3
)

// ProbeArgument makes this program exit at once, as the command of a trial box.
const ProbeArgument = "__probe"

func init() {
	if len(os.Args) != 2 {
		return
	}
	switch os.Args[1] {
	case Argument:
		if err := run(); err != nil {
			_, _ = os.Stderr.WriteString(err.Error() + "\n")
			syscall.Exit(1)
		}
		syscall.Exit(0)
	case ProbeArgument:
		syscall.Exit(0)
	}
}

type shim struct {
	Launch
	holder *Conn
	pid    int // the command's, which also leads its session
}

func run() error {
	if err := prepare(); err != nil {
		return err
	}
	s := &shim{holder: NewConn(os.NewFile(ControlFD, "control"))}
	m, err := s.holder.Receive()
	for ; err == nil && m.Kind != KindLaunch; m, err = s.holder.Receive() {
		s.answer(m)
	}
	if err != nil {
		return errors.New("the shim has no holder: " + err.Error())
	}
	if s.Launch, err = parseLaunch(m); err != nil {
		return err
	}
	failure := s.start()
	m.CloseFiles()
	if failure != nil {
		return s.holder.Send(failure.message())
	}
	_ = s.holder.Send(Message{Kind: KindStarted, Value: s.pid}) // obey notices a holder that is gone
	go s.obey()
	status, err := s.reap()
	killTree(s.pid)
	RemoveTree(s.Scratch)
	if err != nil {
		return err
	}
	return s.holder.Send(Message{Kind: KindExited, Value: int(status)})
}

// catchSignals keeps the shim alive. A handler, unlike an ignored signal, is
// reset by exec, so it also undoes what the runner's own parent may have ignored.
func catchSignals() {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT,
		syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU, syscall.SIGCONT)
}

func (s *shim) start() *Failure {
	if err := enterDir(s.Root, s.Dir); err != nil {
		return failure(StepEnter, err)
	}
	// Restrictions apply to one thread and to what it forks. The thread ends
	// with this goroutine, and the rest of the shim stays out of the box's reach.
	done := make(chan *Failure)
	go func() {
		runtime.LockOSThread()
		if err := confineThread(&s.Launch); err != nil {
			done <- &Failure{Step: StepConfine, Text: err.Error()}
			return
		}
		done <- s.fork()
	}()
	return <-done
}

func (s *shim) fork() *Failure {
	attr := &syscall.ProcAttr{
		Env:   s.Env,
		Files: []uintptr{s.Stdio[0].Fd(), s.Stdio[1].Fd(), s.Stdio[2].Fd()},
		Sys:   &syscall.SysProcAttr{Setsid: true, Setctty: s.Terminal},
	}
	var err error
	if s.pid, err = syscall.ForkExec(s.Path, s.Args, attr); err == nil {
		return nil
	}
	failed := failure(StepExecute, err)
	if info, err := os.Stat(s.Path); err == nil {
		failed.Exists, failed.NotExecutable = true, info.Mode().IsRegular() && info.Mode()&0o111 == 0
	}
	return failed
}

// obey carries out the holder's requests until the shim exits.
func (s *shim) obey() {
	await := func() error { return nil }
	if s.WatchMounts {
		await = s.watchMounts()
	}
	for {
		if err := await(); err != nil { // a box that cannot be watched ends
			_, _ = os.Stderr.WriteString("cannot watch the sandbox's masks: " + err.Error() + "\n")
			syscall.Exit(1)
		}
		m, err := s.holder.Receive()
		switch {
		case err != nil:
			_ = syscall.Kill(s.pid, syscall.SIGKILL)
			return
		case m.Kind == KindKill:
			_ = syscall.Kill(s.pid, syscall.SIGKILL) // the rest follows once it is reaped
		case m.Kind == KindSignal:
			group := s.pid
			if foreground := foregroundGroup(s.pid); s.Terminal && foreground > 1 {
				group = foreground
			}
			_ = syscall.Kill(-group, syscall.Signal(m.Value))
		default:
			s.answer(m)
		}
	}
}

// answer hands the holder something that only the box's own process can open.
func (s *shim) answer(request Message) {
	reply := Message{Kind: request.Kind}
	var err error
	if request.Kind == KindSocket {
		reply.Files, err = openSocket(request.Value)
	} else {
		reply.Files, err = openMounts()
	}
	if err != nil {
		reply.Fields = []string{err.Error()}
	}
	_ = s.holder.Send(reply) // the next Receive notices a holder that is gone
	reply.CloseFiles()
}

func openSocket(family int) ([]*os.File, error) {
	fd, err := syscall.Socket(family, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, err
	}
	return []*os.File{os.NewFile(uintptr(fd), "socket")}, nil
}

// reap collects orphans until the command itself has ended.
func (s *shim) reap() (syscall.WaitStatus, error) {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		if pid == s.pid || (err != nil && !errors.Is(err, syscall.EINTR)) {
			return status, err
		}
	}
}

// descendants lists the processes beneath top, given each process's parent.
func descendants(parents map[int]int, top int) []int {
	children := map[int][]int{}
	for pid, parent := range parents {
		children[parent] = append(children[parent], pid)
	}
	found := []int{top}
	for i := 0; i < len(found); i++ {
		parent := found[i]
		found = append(found, children[parent]...)
		delete(children, parent) // a list read over time may hold a cycle
	}
	return found[1:]
}
