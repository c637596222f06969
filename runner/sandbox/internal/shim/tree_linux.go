package shim

import (
	"errors"
	"os"
	"strconv"
	"syscall"
)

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

// Descendants lists the processes beneath top, each after its parent.
func Descendants(top int) []int { return descendants(processParents(), top) }

func processParents() map[int]int {
	parents := map[int]int{}
	pids, _ := numbersIn("/proc")
	for _, pid := range pids {
		parents[pid] = statField(pid, statParent)
	}
	return parents
}

func foregroundGroup(pid int) int { return statField(pid, statForeground) }

// Fields of /proc/PID/stat, counted from the program's name.
const (
	statParent     = 2
	statForeground = 6
)

// statField gives 0 for one that is missing, and drops the sign of -1.
func statField(pid, index int) (value int) {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	field := 0
	for _, c := range stat {
		switch {
		case c == ')': // the name may hold anything, so only the last one counts
			field, value = 0, 0
		case c == ' ':
			field++
		case field == index && '0' <= c && c <= '9':
			value = 10*value + int(c-'0')
		}
	}
	return value
}
