package sandbox

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/farhand/farhand/protocol"
)

const (
	shimArgument = "__shim"
	// probeArgument makes this program exit at once, as the command of a trial box.
	probeArgument = "__probe"
	controlFD     = 3

	loopbackTimeout = 30 * time.Second
)

// Init runs the shim and exits, if this process was started as one. Otherwise
// it returns at once.
func Init() {
	if len(os.Args) != 2 {
		return
	}
	switch os.Args[1] {
	case shimArgument:
		if err := runShim(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			syscall.Exit(protocol.StatusFailed)
		}
		syscall.Exit(0)
	case probeArgument:
		syscall.Exit(0)
	}
}

type shim struct {
	launch
	holder  *control
	pid     int           // the command's, which also leads its session
	mounted chan struct{} // the holder's answers to reportUncovered
}

func runShim() error {
	// A handler, unlike an ignored signal, is reset by exec. So this both keeps
	// the shim alive and undoes what the runner's own parent may have ignored.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT,
		syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU, syscall.SIGCONT)
	holder, err := newControl(os.NewFile(controlFD, "control"))
	if err != nil {
		return fmt.Errorf("the shim is not meant to be run by hand: %w", err)
	}
	first, err := holder.receive()
	if err != nil {
		return err
	}
	s := &shim{holder: holder, mounted: make(chan struct{}, 1)}
	if err := msgpack.Unmarshal(first.body, &s.launch); err != nil {
		return err
	}
	err = s.start(first.files)
	closeAll(first.files)
	if err != nil {
		return holder.send(failure(kindFailed, err))
	}
	_ = holder.send(message{kind: kindStarted, value: s.pid}) // obey notices a holder that is gone
	go s.obey()
	if len(s.Covered) > 0 {
		go s.reportUncovered()
	}
	status, err := s.reap()
	killTree(s.pid)
	removeTree(s.Scratch)
	if err != nil {
		return err
	}
	return holder.send(message{kind: kindExited, value: int(status)})
}

func (s *shim) start(stdio []*os.File) error {
	if len(stdio) != 3 {
		return errors.New("the shim did not get the command's three streams")
	}
	if err := prepareShim(); err != nil {
		return err
	}
	if err := enterDir(s.Root, s.Dir); err != nil {
		return err
	}
	for _, link := range s.Links {
		if err := s.askForMount(kindLink, link); err != nil {
			return err
		}
		if _, err := s.holder.receive(); err != nil {
			return err
		}
	}
	if err := s.listen(); err != nil {
		return err
	}
	if s.Path == "" {
		s.Path = selfPath()
	}
	// Restrictions apply to one thread and to what it forks. The thread ends
	// with this goroutine, and the rest of the shim stays out of the box's reach.
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		if err := confineThread(&s.launch, stdio[0]); err != nil {
			done <- unbuildable(s.Backend, err.Error())
			return
		}
		done <- s.fork(stdio)
	}()
	return <-done
}

func (s *shim) fork(stdio []*os.File) (err error) {
	attr := &syscall.ProcAttr{
		Env:   s.Env,
		Files: []uintptr{stdio[0].Fd(), stdio[1].Fd(), stdio[2].Fd()},
		Sys:   &syscall.SysProcAttr{Setsid: true, Setctty: s.Terminal},
	}
	if s.pid, err = syscall.ForkExec(s.Path, s.Args, attr); err == nil {
		return nil
	}
	failed := protocol.Errorf(protocol.CodeNotExecutable, "cannot run %s: %v", s.Path, err)
	info, statErr := os.Stat(s.Path)
	switch {
	case errors.Is(err, syscall.ENOENT) && statErr == nil:
		return failed.WithHint("the file exists, but not the interpreter that it names; check its first line, and for Windows line endings")
	case errors.Is(err, syscall.ENOENT), errors.Is(err, syscall.ENOTDIR):
		failed.Code = protocol.CodeNoCommand
	case errors.Is(err, syscall.ENOEXEC):
		return failed.WithHint("a script needs a first line such as #!/bin/sh")
	case errors.Is(err, syscall.E2BIG):
		failed.Code = protocol.CodeLimit
		return failed.WithHint("pass large input on stdin")
	case !errors.Is(err, syscall.EACCES) && !errors.Is(err, syscall.EPERM):
		failed.Code = protocol.CodeInternal
		return failed
	case statErr == nil && info.Mode().IsRegular() && info.Mode()&0o111 == 0:
		return failed.WithHint("make it executable with chmod +x")
	}
	if s.Backend == Off {
		return failed
	}
	return failed.WithHint("if it exists on the machine, add its folder to read under [sandbox] with `farhand-runner policy edit`")
}

// listen opens the ports of the box's loopback that the holder serves.
func (s *shim) listen() error {
	ports := s.Ports
	if s.Proxy {
		ports = append(ports, 0) // last, so that it cannot take one of the others
	}
	for _, port := range ports {
		listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port})
		if err != nil {
			return protocol.Errorf(protocol.CodeForbidden, "cannot open port %d in the sandbox: %v", port, err).
				WithHint("a port below 1024 needs a grant with network = true")
		}
		if port == 0 {
			s.Env = withVariables(s.Env, proxyVariables(listener.Addr())...)
		}
		if err := s.handOver(message{kind: kindListener, value: port}, listener); err != nil {
			return err
		}
	}
	return nil
}

// handOver sends a socket to the holder, and closes it here.
func (s *shim) handOver(m message, socket interface {
	File() (*os.File, error)
	Close() error
}) error {
	f, err := socket.File()
	socket.Close()
	if err != nil {
		return err
	}
	defer f.Close()
	m.files = []*os.File{f}
	return s.holder.send(m)
}

// obey carries out the holder's requests until the shim exits.
func (s *shim) obey() {
	for {
		m, err := s.holder.receive()
		switch {
		case err != nil:
			_ = syscall.Kill(s.pid, syscall.SIGKILL)
			return
		case m.kind == kindKill:
			_ = syscall.Kill(s.pid, syscall.SIGKILL) // the rest follows once it is reaped
		case m.kind == kindSignal:
			group := s.pid
			if foreground := foregroundGroup(s.pid); s.Terminal && foreground > 1 {
				group = foreground
			}
			_ = syscall.Kill(-group, syscall.Signal(m.value))
		case m.kind == kindDial:
			go s.dial(m.value)
		case m.kind == kindMounted:
			s.mounted <- struct{}{}
		}
	}
}

// reportUncovered runs until the shim exits. A box that cannot be watched ends.
func (s *shim) reportUncovered() {
	err := watchCovers(s.Covered, func(path string) error {
		err := s.askForMount(kindUncovered, path)
		if err == nil {
			<-s.mounted
		}
		return err
	})
	fmt.Fprintln(os.Stderr, "cannot watch the sandbox's masks:", err)
	syscall.Exit(protocol.StatusFailed)
}

func (s *shim) dial(port int) {
	conn, err := s.dialOwn(port)
	if err == nil {
		err = s.handOver(message{kind: kindDialed}, conn)
	}
	if err != nil {
		_ = s.holder.send(failure(kindDialed, err))
	}
}

// dialOwn connects to a server of this session. A port shared with the machine
// could be anybody's, so there it first looks who listens.
func (s *shim) dialOwn(port int) (*net.TCPConn, error) {
	hosts := []string{"127.0.0.1", "::1"}
	if !s.OwnNetwork || slices.Contains(s.Ports, port) {
		hosts = ownListeners(s.pid, port)
	}
	for _, host := range hosts {
		if conn, err := net.DialTimeout("tcp", net.JoinHostPort(host, strconv.Itoa(port)), loopbackTimeout); err == nil {
			return conn.(*net.TCPConn), nil
		}
	}
	return nil, protocol.Errorf(protocol.CodeNotFound, "nothing in the session listens on port %d", port).
		WithHint("start the server in that session, on localhost")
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

// closeOnExecAll keeps every descriptor but stdio from the command. The folder
// dir lists them.
func closeOnExecAll(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	names, err := f.Readdirnames(-1)
	for _, name := range names {
		if fd, _ := strconv.Atoi(name); fd >= controlFD {
			syscall.CloseOnExec(fd)
		}
	}
	return err
}
