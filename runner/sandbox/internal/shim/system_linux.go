package shim

import (
	"errors"
	"math"
	"os"
	"syscall"
	"unsafe"
)

// What package syscall lacks. golang.org/x/sys/unix has it, but is initialised too late.
const (
	sysCloseRange           = 436
	sysLandlockRestrictSelf = 446

	closeRangeOnExec    = 4
	prSetChildSubreaper = 36
	prSetNoNewPrivs     = 38
	seccompModeFilter   = 2
	capabilityVersion3  = 0x20080522
	setSignalMask       = 2
	signalMaskSize      = 8
)

const receiveFlags = syscall.MSG_CMSG_CLOEXEC

// call makes a system call that does not block.
//
//go:uintptrescapes
func call(name string, trap, a, b, c, d uintptr) error {
	if _, _, errno := syscall.RawSyscall6(trap, a, b, c, d, 0, 0); errno != 0 {
		return os.NewSyscallError(name, errno)
	}
	return nil
}

func prepare() error {
	name := []byte("farhand-shim\x00") // or top would show a descriptor's number
	_ = call("prctl", syscall.SYS_PRCTL, syscall.PR_SET_NAME, uintptr(unsafe.Pointer(&name[0])), 0, 0)
	resetSignals()
	// One inherited descriptor of a folder would reach the machine's whole tree.
	if call("close_range", sysCloseRange, ControlFD, math.MaxUint32, closeRangeOnExec, 0) != nil {
		if err := closeOnExecAll("/proc/self/fd"); err != nil {
			return err
		}
	}
	// The command must not trace the shim or borrow its descriptors.
	return errors.Join(
		call("prctl", syscall.SYS_PRCTL, syscall.PR_SET_DUMPABLE, 0, 0, 0),
		call("prctl", syscall.SYS_PRCTL, prSetChildSubreaper, 1, 0, 0),
	)
}

// resetSignals leaves no signal ignored for the command to inherit. Whatever make
// or another user of glibc's posix_spawn starts has even the C library's own ignored.
func resetSignals() {
	// The first process of a namespace gets only the signals that it handles,
	// which spares it the two threads of os/signal.
	first := os.Getpid() == 1
	if !first {
		catchSignals()
	}
	const ignore, last = 1, 64
	var actions [2][5]uintptr // room for the kernel's sigaction, which begins with the handler
	current, standard := &actions[0], &actions[1]
	for signal := syscall.Signal(1); signal <= last; signal++ {
		_ = call("sigaction", syscall.SYS_RT_SIGACTION, uintptr(signal), 0, uintptr(unsafe.Pointer(current)), signalMaskSize)
		fatal := signal == syscall.SIGINT || signal == syscall.SIGTERM || signal == syscall.SIGHUP || signal == syscall.SIGQUIT
		if current[0] == ignore || first && fatal {
			_ = call("sigaction", syscall.SYS_RT_SIGACTION, uintptr(signal), uintptr(unsafe.Pointer(standard)), 0, signalMaskSize)
		}
	}
}

// confineThread restricts the calling thread, and so whatever it forks.
func confineThread(l *Launch) error {
	var unblocked uint64
	if err := call("unblock signals", syscall.SYS_RT_SIGPROCMASK, setSignalMask, uintptr(unsafe.Pointer(&unblocked)), 0, signalMaskSize); err != nil || l.Filter == "" {
		return err
	}
	if err := call("give up new privileges", syscall.SYS_PRCTL, prSetNoNewPrivs, 1, 0, 0); err != nil {
		return err
	}
	header, none := [2]uint32{capabilityVersion3}, [6]uint32{}
	if err := call("drop capabilities", syscall.SYS_CAPSET, uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&none)), 0, 0); err != nil {
		return err
	}
	if l.Ruleset != nil {
		if err := call("apply the Landlock ruleset", sysLandlockRestrictSelf, l.Ruleset.Fd(), 0, 0, 0); err != nil {
			return err
		}
	}
	steps := []byte(l.Filter)
	program := syscall.SockFprog{Len: uint16(len(steps) / syscall.SizeofSockFilter), Filter: (*syscall.SockFilter)(unsafe.Pointer(&steps[0]))}
	return call("install the system call filter", syscall.SYS_PRCTL, syscall.PR_SET_SECCOMP, seccompModeFilter, uintptr(unsafe.Pointer(&program)), 0)
}
