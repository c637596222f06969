package sandbox

import (
	"errors"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

func selfPath() string {
	path, _ := os.Executable()
	return resolve(path).path
}

func prepareShim() error { return closeOnExecAll("/dev/fd") }

// confineThread has nothing to do: sandbox-exec has confined the shim already.
func confineThread(*launch, *os.File) error { return nil }

// watchCovers has nothing to do: Seatbelt's rules go by path.
func watchCovers(map[string]bool, func(string) error) error { return nil }

func bindInside(*os.File, string, string) error { return errors.ErrUnsupported }

func landlockABI() int { return 0 }

func (*box) useBubblewrap() error { return unbuildable(Bubblewrap, "it needs Linux") }

func (*box) useLandlock() error { return unbuildable(Landlock, "it needs Linux") }

// sessionProcesses lists the command's session and all that descends from it.
// macOS gives orphans to launchd, so a daemon that has left the session is lost.
func sessionProcesses(leader int) []int {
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
	for _, pid := range sessionProcesses(leader) {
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

// ownListeners lists the loopback addresses at which a process of the session
// listens on port. Without cgo, lsof is the way to ask.
func ownListeners(leader, port int) []string {
	pids := []string{strconv.Itoa(leader)}
	for _, pid := range sessionProcesses(leader) {
		pids = append(pids, strconv.Itoa(pid))
	}
	out, _ := exec.Command("/usr/sbin/lsof", "-nP", "-a", "-p", strings.Join(pids, ","), "-iTCP:"+strconv.Itoa(port), "-sTCP:LISTEN", "-Ft").Output()
	var hosts []string
	for family, host := range map[string]string{"tIPv4": "127.0.0.1", "tIPv6": "::1"} {
		if strings.Contains(string(out), family) {
			hosts = append(hosts, host)
		}
	}
	return hosts
}
