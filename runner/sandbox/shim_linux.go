package sandbox

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// selfPath still leads to this very program after an upgrade has replaced its file.
func selfPath() string { return "/proc/self/exe" }

func prepareShim() error {
	_ = os.WriteFile("/proc/self/comm", []byte("farhand-shim"), 0) // or top would show a descriptor's number
	resetReservedSignals()
	// One inherited descriptor of a folder would reach the machine's whole tree.
	if unix.CloseRange(controlFD, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC) != nil {
		if err := closeOnExecAll("/proc/self/fd"); err != nil {
			return err
		}
	}
	// The command must not trace the shim or borrow its descriptors.
	return errors.Join(
		unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0),
		unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0),
	)
}

// resetReservedSignals stops ignoring the signals that belong to the C library,
// which os/signal does not touch. Whatever make or another user of glibc's
// posix_spawn starts has them ignored.
func resetReservedSignals() {
	const first, last, ignore, maskSize = 32, 34, 1, 8
	for signal := uintptr(first); signal <= last; signal++ {
		var current, standard [5]uintptr // room for the kernel's sigaction, which begins with the handler
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, signal, 0, uintptr(unsafe.Pointer(&current)), maskSize, 0, 0)
		if current[0] == ignore {
			_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, signal, uintptr(unsafe.Pointer(&standard)), 0, maskSize, 0, 0)
		}
	}
}

// confineThread restricts the calling thread, and so whatever it forks.
func confineThread(l *launch, stdin *os.File) error {
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &unix.Sigset_t{}, nil); err != nil || l.Backend == Off {
		return err
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("give up new privileges: %w", err)
	}
	var none [2]unix.CapUserData
	if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]); err != nil {
		return fmt.Errorf("drop capabilities: %w", err)
	}
	if err := applyLandlock(l, stdin); err != nil {
		return err
	}
	return applySeccomp(l)
}

// killTree ends and reaps all that the command left behind. Orphans come to the
// shim, so having no children means that the tree is gone.
func killTree(int) {
	for {
		pid, err := syscall.Wait4(-1, nil, syscall.WNOHANG, nil)
		if errors.Is(err, syscall.ECHILD) {
			return
		}
		if pid != 0 {
			continue
		}
		if !killDescendants() {
			return // what is left has become another user's, through sudo
		}
		_, _ = syscall.Wait4(-1, nil, 0, nil)
	}
}

// killDescendants reports whether a child of the shim is now bound to end.
func killDescendants() bool {
	self, parents, killed := os.Getpid(), processParents(), false
	for _, pid := range descendants(parents, self) {
		if syscall.Kill(pid, syscall.SIGKILL) == nil && parents[pid] == self {
			killed = true
		}
	}
	return killed
}

func processParents() map[int]int {
	parents := map[int]int{}
	entries, _ := readDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			parents[pid] = statField(pid, statParent)
		}
	}
	return parents
}

func foregroundGroup(pid int) int { return statField(pid, statForeground) }

// Fields of /proc/PID/stat, counted from the one after the program's name.
const (
	statParent     = 1
	statForeground = 5
)

func statField(pid, index int) int {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if index >= len(fields) {
		return 0
	}
	value, _ := strconv.Atoi(string(fields[index]))
	return value
}

// ownListeners lists the loopback addresses at which a process of the session
// listens on port.
func ownListeners(_, port int) []string {
	open := map[string]bool{}
	for _, pid := range descendants(processParents(), os.Getpid()) {
		dir := fmt.Sprintf("/proc/%d/fd", pid)
		entries, _ := readDir(dir)
		for _, entry := range entries {
			target, _ := os.Readlink(filepath.Join(dir, entry.Name()))
			open[target] = true
		}
	}
	// The tables write an address as hexadecimal words in the processor's order.
	loopback := map[string]string{
		"0100007F": "127.0.0.1", "00000000": "127.0.0.1", "0000000000000000FFFF00000100007F": "127.0.0.1",
		"00000000000000000000000001000000": "::1", "00000000000000000000000000000000": "::1",
	}
	const local, state, inode, listening = 1, 3, 9, "0A"
	var hosts []string
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		data, _ := os.ReadFile(table)
		for line := range strings.Lines(string(data)) {
			fields := strings.Fields(line)
			if len(fields) <= inode || fields[state] != listening || !open["socket:["+fields[inode]+"]"] {
				continue
			}
			address, ok := strings.CutSuffix(fields[local], fmt.Sprintf(":%04X", port))
			if host := loopback[address]; ok && host != "" && !slices.Contains(hosts, host) {
				hosts = append(hosts, host)
			}
		}
	}
	return hosts
}
