package shim

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

const receiveFlags = 0

func prepare() error {
	catchSignals()
	return closeOnExecAll("/dev/fd")
}

// confineThread has nothing to do: sandbox-exec has confined the shim already.
func confineThread(*Launch) error { return nil }

// Seatbelt's rules go by path, so a box has no mounts.

func openMounts() ([]*os.File, error) { return nil, errors.ErrUnsupported }

func (*shim) watchMounts() func() error { return func() error { return errors.ErrUnsupported } }

// Descendants lists the command's session and all that descends from it.
// macOS gives orphans to launchd, so a daemon that has left the session is lost.
func Descendants(leader int) []int {
	all, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	const session = -1 // stands for the parent of every member
	parents := map[int]int{}
	for _, p := range all {
		pid := int(p.Proc.P_pid)
		parents[pid] = int(p.Eproc.Ppid)
		if sid, err := unix.Getsid(pid); err == nil && sid == leader {
			parents[pid] = session
		}
	}
	return descendants(parents, session)
}

func killTree(leader int) {
	for _, pid := range Descendants(leader) {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
	_ = syscall.Kill(-leader, syscall.SIGKILL)
}

func foregroundGroup(pid int) int {
	p, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return 0
	}
	return int(p.Eproc.Tpgid)
}
