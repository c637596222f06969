package agentcli

import (
	"bytes"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

// guardProcess can hide this process's descriptors and memory from others of the same user, and can
// adopt orphans: both agents start commands in sessions of their own, which a group kill misses.
func guardProcess(hide, adopt bool) error {
	if hide {
		if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
			return err
		}
	}
	if adopt {
		return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	}
	return nil
}

// reapOrphans collects adopted processes as they end. The agent's own status is left to its Wait.
func reapOrphans(agent int, done <-chan struct{}) {
	ended := make(chan os.Signal, 1)
	signal.Notify(ended, unix.SIGCHLD)
	defer signal.Stop(ended)
	for {
		select {
		case <-done:
			return
		case <-ended:
		}
		for _, pid := range children() {
			if pid != agent {
				_, _ = unix.Wait4(pid, nil, unix.WNOHANG, nil)
			}
		}
	}
}

// killOrphans ends a generation at a time: the children of each become ours.
func killOrphans() {
	for killed := true; killed; {
		killed = false
		for _, pid := range children() {
			if unix.Kill(pid, unix.SIGKILL) == nil {
				_, _ = unix.Wait4(pid, nil, 0, nil)
				killed = true
			}
		}
	}
}

func children() (pids []int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/stat") // the pattern is valid
	self := []byte(strconv.Itoa(os.Getpid()))
	for _, path := range paths {
		stat, _ := os.ReadFile(path) // empty if the process has just gone
		// The line is "pid (name) state parent …", and the name may hold anything.
		if fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); len(fields) > 1 && bytes.Equal(fields[1], self) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			pids = append(pids, pid)
		}
	}
	return pids
}
