package main

import (
	"context"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/farhand/farhand/cmd/internal/cli"
)

// signalName gives a signal as the wire names it. Numbers are this system's.
func signalName(typed string) string {
	if number, err := strconv.Atoi(typed); err == nil && unix.SignalName(syscall.Signal(number)) != "" {
		typed = unix.SignalName(syscall.Signal(number))
	}
	return strings.TrimPrefix(strings.ToUpper(typed), "SIG")
}

// untilInterrupted ends a context at INT, TERM or HUP, with the exit status for
// that signal as its cause, so that a command can clean up first.
func untilInterrupted(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	go func() {
		defer signal.Stop(signals)
		select {
		case s := <-signals:
			cancel(cli.Status(128 + int(s.(syscall.Signal))))
		case <-ctx.Done():
		}
	}()
	return ctx, func() { cancel(nil) }
}
