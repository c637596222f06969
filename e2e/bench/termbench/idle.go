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
	began := numbersIn(helpers, "task/*/schedstat", "")
	time.Sleep(watch)
	var busy, memory float64
	for thread, ns := range numbersIn(helpers, "task/*/schedstat", "") {
		busy += ns - began[thread]
	}
	for _, kib := range numbersIn(helpers, "smaps_rollup", "\nPss:") {
		memory += kib
	}
	return []float64{memory / sessions, busy / 1e3 / watch.Seconds() / sessions}, nil
}

// numbersIn gives the number that follows label in each process's files, by file.
func numbersIn(processes []string, pattern, label string) map[string]float64 {
	numbers := map[string]float64{}
	for _, process := range processes {
		files, _ := filepath.Glob(filepath.Join(process, pattern))
		for _, file := range files {
			content, _ := os.ReadFile(file)
			_, after, _ := strings.Cut(string(content), label)
			var n float64
			if _, err := fmt.Sscan(after, &n); err == nil {
				numbers[file] = n
			}
		}
	}
	return numbers
}
