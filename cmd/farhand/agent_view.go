package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/farhand/farhand/cmd/farhand/internal/chat"
	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/agent"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/client"
)

// agentView is this process in the foreground of an agent session.
type agentView struct {
	asJSON, view, oneTurn bool
	endInput              bool // the end of stdin ends the session
}

func (v *agentView) run(ctx context.Context, c *client.Client, session api.Session) error {
	if !v.asJSON && cli.IsTerminal(os.Stdin) && cli.IsTerminal(os.Stdout) && os.Getenv("TERM") != "dumb" {
		return v.chat(ctx, c, session)
	}
	return v.stream(ctx, c, session)
}

func (v *agentView) chat(ctx context.Context, c *client.Client, session api.Session) error {
	ctx, stop := untilInterrupted(ctx)
	defer stop()
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	defer signal.Stop(resized)
	defer rawTerminal()()
	exit, err := chat.Run(ctx, chat.Config{
		Client: c, Session: session, Keys: os.Stdin, Screen: os.Stdout, Resized: resized,
		Color: cli.Colorful(os.Stdout), View: v.view, OneTurn: v.oneTurn,
		Size: func() (cols, rows int) {
			if size := terminalSize(); size != nil {
				return size.Cols, size.Rows
			}
			return 80, 24
		},
	})
	if exit == nil && err == nil {
		return nil
	}
	return exitStatus(exit, err)
}

// stream serves scripts: the agent's words go to stdout and all else to stderr.
func (v *agentView) stream(ctx context.Context, c *client.Client, session api.Session) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	if v.oneTurn {
		defer interruptTurnOnSignal(ctx, stop, c, session)()
	} else if !v.view {
		go func() { // a read of stdin cannot be ended, and ends with the process
			if err := v.forwardInput(ctx, c, session); err != nil {
				stop(err)
			}
		}()
	}
	printer := &chat.Printer{Answer: os.Stdout, Activity: os.Stderr, Color: cli.Colorful(os.Stderr)}
	defer printer.EndLine()
	explained := false
	var stderr chat.Tail
	options := client.Options{Stderr: &stderr, Stdout: &chat.Feed{Handle: func(e agent.Event) {
		if v.oneTurn && (e.Type == agent.TypePrompt || e.Type == agent.TypeHistory) {
			return
		}
		printer.Print(e)
		switch explained = explained || e.Type == agent.TypeError; {
		case e.Type == agent.TypeApprovalRequested:
			cli.Noticef("to answer: farhand approve %s (or deny)", approvalID(ctx, c, session, e.RequestID))
		case len(e.Grants) > 0:
			cli.Noticef("to go on with it: farhand restart %s --grant %s", session.ID, e.Grants[0])
		}
	}}}
	if v.asJSON {
		options.Stdout = os.Stdout
	}
	if session.State == protocol.Waiting {
		cli.Noticef("waiting for a grant's approval: farhand approve %s", session.ID)
	}
	exit, err := watch(ctx, c, session, options)
	if !explained && stderr.String() != "" {
		cli.Noticef("%s", strings.TrimSpace(stderr.String()))
	}
	return exitStatus(exit, err)
}

// approvalID finds the inbox's name for a request, which the relay may not have read yet.
func approvalID(ctx context.Context, c *client.Client, session api.Session, requestID string) string {
	for pause := 20 * time.Millisecond; pause < time.Second; pause *= 3 {
		approvals, err := c.Approvals(ctx, true)
		if i := slices.IndexFunc(approvals, func(a api.Approval) bool { return a.Session == session.ID && a.RequestID == requestID }); i >= 0 {
			return approvals[i].ID
		} else if err != nil {
			break
		}
		time.Sleep(pause)
	}
	return "ID, which farhand approvals shows"
}

// interruptTurnOnSignal passes the first INT or TERM on as an interrupt, and gives up at the second.
func interruptTurnOnSignal(ctx context.Context, giveUp context.CancelCauseFunc, c *client.Client, session api.Session) (undo func()) {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	go func() {
		for first := true; ; first = false {
			select {
			case <-ctx.Done():
				return
			case s := <-signals:
				if !first {
					giveUp(cli.Status(128 + int(s.(syscall.Signal))))
					return
				}
				go func() {
					if _, err := c.Interrupt(ctx, session.ID); err != nil && ctx.Err() == nil {
						cli.Report(err)
					}
				}()
			}
		}
	}()
	return func() { signal.Stop(signals) }
}

// announceStarted prints the session's id once its agent is up, so that a failure to start is not
// left for the user to find.
func announceStarted(ctx context.Context, c *client.Client, session api.Session) error {
	if session.State == protocol.Waiting {
		cli.Noticef("waiting for a grant's approval: farhand approve %s", session.ID)
		fmt.Println(session.ID)
		return nil
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var first agent.Event
	var stderr chat.Tail
	exit, err := watch(ctx, c, session, client.Options{Stderr: &stderr, Stdout: &chat.Feed{Handle: func(e agent.Event) {
		if first.Type == "" && (e.Type == agent.TypeConversation || e.Type == agent.TypeError) {
			first = e
			stop()
		}
	}}})
	switch {
	case first.Type == agent.TypeConversation:
		fmt.Println(session.ID)
		return nil
	case first.Type == agent.TypeError:
		cli.Noticef("%s", first.Message)
		return cli.Status(1)
	case stderr.String() != "":
		cli.Noticef("%s", strings.TrimSpace(stderr.String()))
	}
	return exitStatus(exit, err)
}
