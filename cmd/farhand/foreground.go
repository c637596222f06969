package main

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/client"
	"github.com/farhand/farhand/protocol/timeslice"
)

// foreground joins this process's streams and signals to a session, until that
// ends or the user leaves.
type foreground struct {
	pty      bool
	noInput  bool
	endInput bool // the end of stdin is the end of the command's input

	display *display // set when a terminal shows a pty
	offline atomic.Bool
	// ready holds output back until the terminal is raw.
	ready chan struct{}
}

func (f *foreground) run(ctx context.Context, c *client.Client, machine string, options client.Options) error {
	f.ready = make(chan struct{})
	options.Stdout, options.Stderr = quickWriter(os.Stdout), os.Stderr
	options.OnFrame, options.OnBreak = f.onFrame, f.onBreak
	if f.pty && cli.IsTerminal(os.Stdout) {
		f.display = &display{out: options.Stdout}
		options.Stdout, options.Attach.Display, options.Redraw = f.display, true, true
		timeslice.Shorten()
	}
	runtime.GOMAXPROCS(1)          // waking a second thread for each frame costs more than it gains
	signal.Ignore(syscall.SIGPIPE) // a closed stdout is then an error, which the command is to get
	a, err := c.Attach(ctx, machine, options)
	if err != nil {
		return err
	}
	err = f.attend(a)
	if f.display != nil {
		f.display.restore(errors.Is(err, client.ErrDetached))
	}
	if errors.Is(err, client.ErrDetached) {
		cli.Noticef("detached; come back with: farhand attach %s", a.Session().ID)
		return nil
	}
	_, status := errors.AsType[cli.Status](err)
	if _, remote := errors.AsType[*protocol.Error](err); !status && !remote {
		return protocol.AsError(err).WithHint("the command may still run; end it with: farhand kill %s", a.Session().ID)
	}
	return err
}

// attend runs the session's local end. Its goroutines block in reads of stdin
// and writes to stdout, so only the process's exit, which follows, stops them.
func (f *foreground) attend(a *client.Attachment) error {
	signals := make(chan os.Signal, 8)
	for _, s := range []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGHUP, syscall.SIGWINCH} {
		if !signal.Ignored(s) {
			signal.Notify(signals, s)
		}
	}
	keyboard := !f.noInput && cli.IsTerminal(os.Stdin)
	if keyboard && f.pty {
		defer rawTerminal()()
	}
	close(f.ready)
	if size := terminalSize(); f.pty && size != nil && a.Session().Size != nil && *size != *a.Session().Size {
		a.Resize(*size) // it changed before the signal was caught
	}

	left := make(chan error, 1)
	switch {
	case keyboard:
		go func() { left <- f.typeKeys(a) }()
	case !f.noInput && a.Writable():
		go func() { left <- f.feed(a) }()
	}
	for {
		var err error
		select {
		case <-a.Done():
			return exitStatus(a.Wait())
		case err = <-left:
		case s := <-signals:
			err = f.onSignal(a, s.(syscall.Signal))
		}
		if err != nil {
			a.Detach()
			return err
		}
	}
}

// typeKeys sends what is typed. It returns an error when the user has left.
func (f *foreground) typeKeys(a *client.Attachment) error {
	keys := quickReader(os.Stdin)
	var escape escapeKey
	for buffer := make([]byte, 32<<10); ; {
		n, err := keys.Read(buffer)
		typed, detach := escape.filter(buffer[:n])
		if len(typed) > 0 {
			_, _ = a.Write(typed) // a viewer's keys are dropped; any other failure ends the attachment
		}
		switch {
		case detach:
			return client.ErrDetached
		case err == nil:
		case f.pty || !errors.Is(err, io.EOF) || !cli.IsTerminal(os.Stdin):
			return client.ErrDetached // the terminal is gone
		default:
			a.CloseInput()
			return nil
		}
	}
}

func (f *foreground) feed(a *client.Attachment) error {
	if f.endInput {
		return a.Feed(quickReader(os.Stdin))
	}
	_, _ = io.Copy(a, os.Stdin)
	return nil
}

// onSignal returns an error when the signal makes this client leave.
func (f *foreground) onSignal(a *client.Attachment, s syscall.Signal) error {
	switch {
	case s == syscall.SIGWINCH:
		if size := terminalSize(); size != nil && f.pty {
			a.Resize(*size)
		}
		return nil
	case s == syscall.SIGHUP, !a.Writable(), f.display != nil && !f.noInput && cli.IsTerminal(os.Stdin):
	case f.offline.Load():
		cli.Noticef("offline, so the command did not get the signal; end it later with: farhand kill %s", a.Session().ID)
	default:
		a.Signal(signalName(unix.SignalName(s)))
		return nil
	}
	return cli.Status(128 + int(s))
}

func (f *foreground) onBreak(cause error) {
	first := !f.offline.Swap(true)
	select {
	case <-f.ready:
		if f.display != nil {
			f.display.showStatus("farhand: reconnecting (Ctrl-] d detaches): " + cause.Error())
			return
		}
	default:
	}
	if first {
		cli.Noticef("reconnecting: %v", cause)
	}
}

func (f *foreground) onFrame(m protocol.Message) {
	if opened, ok := m.(*protocol.Opened); ok {
		<-f.ready
		if !f.offline.Swap(false) {
			announceWaiting(opened.Session)
		} else if f.display == nil {
			cli.Noticef("reconnected")
		}
	}
	announce(m)
}

// announce tells the user what a frame has to say to them.
func announce(m protocol.Message) {
	switch m := m.(type) {
	case *protocol.Notice:
		cli.Noticef("%s", m.Text)
	case *protocol.Gap:
		cli.Noticef("%d bytes of output are missing here: the log no longer holds them", m.Missed)
	}
}

func announceWaiting(s *protocol.Session) {
	if s.State == protocol.Waiting && s.Approval != nil {
		cli.Noticef("waiting for %s to approve the grant %s, with: farhand approve %s",
			strings.Join(s.Approval.Approvers, " or "), strings.Join(s.Approval.Grants, ", "), s.ID)
	}
}

// exitStatus turns a session's end into this process's.
func exitStatus(exit *protocol.Exit, err error) error {
	switch {
	case err != nil:
		return err
	case exit.Error != nil:
		return exit.Error
	case exit.TimedOut:
		cli.Noticef("the command timed out")
	}
	return cli.Status(exit.Status())
}
