package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// benchIdle opens idle terminal sessions, and charges them with every process
// that appears on this machine, but for the clients and the commands themselves.
func benchIdle(cfg config, t target) ([]float64, error) {
	const sessions, settle, watch = 20, 3 * time.Second, 2 * time.Second
	before, _ := filepath.Glob("/proc/[0-9]*")
	if len(before) == 0 {
		return nil, errors.ErrUnsupported
	}
	for range sessions {
		s, err := openPTY(cfg, t, "echo", 0)
		if err == nil {
			err = s.send(goKey)
		}
		if err != nil {
			return nil, err
		}
		defer func() { _ = s.quit() }()
		before = append(before, fmt.Sprint("/proc/", s.cmd.Process.Pid))
	}
	time.Sleep(settle)
	all, _ := filepath.Glob("/proc/[0-9]*")
	helpers := slices.DeleteFunc(all, func(process string) bool {
		cmdline, _ := os.ReadFile(process + "/cmdline")
		return slices.Contains(before, process) || len(cmdline) == 0 || strings.HasPrefix(string(cmdline), cfg.remote+"\x00")
	})
	busy := -sumOver(helpers, "task/*/schedstat", "")
	time.Sleep(watch)
	busy += sumOver(helpers, "task/*/schedstat", "")
	return []float64{sumOver(helpers, "smaps_rollup", "\nPss:") / sessions, busy / 1e3 / watch.Seconds() / sessions}, nil
}

// sumOver adds up the number that follows label in each process's files.
func sumOver(processes []string, pattern, label string) (sum float64) {
	for _, process := range processes {
		files, _ := filepath.Glob(filepath.Join(process, pattern))
		for _, file := range files {
			content, _ := os.ReadFile(file)
			_, after, _ := strings.Cut(string(content), label)
			var n float64
			_, _ = fmt.Sscan(after, &n)
			sum += n
		}
	}
	return sum
}
