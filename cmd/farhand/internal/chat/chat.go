package chat

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/agent"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/client"
	"github.com/farhand/farhand/protocol/text"
)

// Config is a chat in a terminal that the caller has made raw.
type Config struct {
	Client  *client.Client
	Session api.Session
	Keys    io.Reader
	Screen  io.Writer
	Size    func() (cols, rows int)
	Resized <-chan os.Signal
	Color   bool
	View    bool // only watch
	OneTurn bool // the session takes no further prompt
}

// chat's state belongs to the goroutine in Run. Others hand it functions through do.
type chat struct {
	Config
	ctx     context.Context
	workers sync.WaitGroup
	updates chan func()
	outbox  chan func()

	screen   screen
	printer  Printer
	keyboard keyboard
	editor   editor

	following    context.CancelFunc
	conversation string
	stored       bool // the conversation can be resumed
	restarted    bool
	state        agent.Event
	offline      string // why, while it is
	ending       string // what is being done to the session, while that lasts
	lastError    bool
	unsent       []unsent
	images       []api.Image
	requests     []agent.Event // open, oldest first; keys answer the first
	answer       answer
	escaped      bool // Ctrl-] was the last key

	over bool
	exit *protocol.Exit
	err  error
}

// unsent is a prompt that the agent has not echoed yet.
type unsent struct {
	api.Prompt
	stored bool // the relay has it
}

// Run chats until the session ends. It returns no Exit and no error if the person left it running,
// or handed it off. A read of Keys may still be under way.
func Run(ctx context.Context, config Config) (*protocol.Exit, error) {
	ctx, cancel := context.WithCancel(ctx)
	c := &chat{Config: config, ctx: ctx, updates: make(chan func(), 256), outbox: make(chan func(), maxOutbox)}
	c.screen = screen{out: config.Screen, color: config.Color, size: config.Size}
	c.printer = Printer{Answer: &c.screen, Activity: &c.screen, Color: config.Color}
	defer c.workers.Wait()
	defer cancel()
	fmt.Fprint(c.Screen, pasteOn)
	defer fmt.Fprint(c.Screen, pasteOff)

	c.follow(config.Session)
	c.workers.Go(c.deliver)
	go c.readKeys()
	for !c.over {
		if len(c.updates) == 0 { // a burst, such as the log so far, is drawn once
			c.draw()
		}
		select {
		case update := <-c.updates:
			update()
		case <-c.Resized:
		case <-ctx.Done():
			c.over, c.err = true, context.Cause(ctx)
		}
	}
	c.farewell()
	c.screen.draw(nil, 0, 0)
	return c.exit, c.err
}

func (c *chat) do(update func()) {
	select {
	case c.updates <- update:
	case <-c.ctx.Done():
	}
}

func (c *chat) readKeys() {
	for c.ctx.Err() == nil {
		typed := make([]byte, 4096)
		n, err := c.Keys.Read(typed)
		c.do(func() {
			c.onTyped(typed[:n])
			c.over = c.over || err != nil // losing the terminal detaches
		})
		if err != nil {
			return
		}
	}
}

// follow reads a session's events from its start, in place of any other's.
func (c *chat) follow(session api.Session) {
	if c.following != nil {
		c.following()
	}
	ctx, cancel := context.WithCancel(c.ctx)
	c.following, c.Session, c.state, c.requests, c.ending, c.offline = cancel, session, agent.Event{}, nil, "", ""
	c.printer.line(dim, "%s on %s, session %s · /help lists keys and commands", glance(session.Agent), glance(session.Machine), glance(session.ID))
	do := func(update func()) {
		c.do(func() {
			if ctx.Err() == nil {
				update()
			}
		})
	}
	var stderr Tail
	options := client.Options{
		Session: session.ID, Stderr: &stderr,
		Stdout:  &Feed{Handle: func(e agent.Event) { do(func() { c.onEvent(e) }) }},
		OnFrame: func(m protocol.Message) { do(func() { c.onFrame(m) }) },
		OnBreak: func(cause error) { do(func() { c.offline = cause.Error() }) },
	}
	c.workers.Go(func() {
		var exit *protocol.Exit
		a, err := c.Client.Attach(ctx, session.Machine, options)
		if err == nil {
			exit, err = a.Wait()
		}
		do(func() { c.onEnd(exit, err, stderr.String()) })
	})
}

func (c *chat) onFrame(m protocol.Message) {
	switch m := m.(type) {
	case *protocol.Opened:
		if c.offline = ""; m.Session.State == protocol.Waiting && m.Session.Approval != nil {
			c.note("waiting for %s to approve the grant %s, with: farhand approve %s",
				strings.Join(m.Session.Approval.Approvers, " or "), strings.Join(m.Session.Approval.Grants, ", "), m.Session.ID)
		}
	case *protocol.Notice:
		c.note("%s", m.Text)
	case *protocol.Gap:
		c.note("%d bytes are missing here: the log no longer holds them", m.Missed)
	}
}

func (c *chat) onEnd(exit *protocol.Exit, err error, stderr string) {
	if !c.lastError {
		c.printer.block(red, "", stderr)
	}
	c.exit, c.err, c.over = exit, err, c.ending == "" // a restart or a handoff has more to say
}

func (c *chat) onEvent(e agent.Event) {
	switch e.Type {
	case agent.TypeConversation:
		c.conversation = e.ConversationID
	case agent.TypeHistory:
		if c.restarted { // it is on the screen already
			return
		}
		c.stored = true
	case agent.TypePrompt, agent.TypeAck:
		c.stored = c.stored || e.Type == agent.TypePrompt
		c.unsent = slices.DeleteFunc(c.unsent, func(u unsent) bool { return u.ID == e.ID })
	case agent.TypeState:
		c.state = e
	case agent.TypeError:
		c.lastError = true
	case agent.TypeApprovalRequested:
		c.open(e)
		return
	case agent.TypeApprovalResolved:
		c.close(e)
		return
	}
	c.printer.Print(e)
	if e.Type == agent.TypeNotice && len(e.Grants) > 0 && c.mayPrompt() {
		c.note("to go on with it in a new box, type: /grant %s", e.Grants[0])
	}
}

func (c *chat) mayPrompt() bool {
	return c.mayInterrupt() && !c.OneTurn
}

func (c *chat) mayInterrupt() bool { return c.mayAnswer() && c.Session.Access != "approve" }

func (c *chat) mayAnswer() bool { return !c.View && c.Session.Access != "view" }

func (c *chat) note(format string, args ...any) {
	c.printer.block(dim, "", fmt.Sprintf(format, args...))
}

func (c *chat) fail(err error) {
	failure := protocol.AsError(err)
	c.printer.block(red, "error: ", failure.Message)
	c.printer.block(dim, "hint: ", failure.Hint)
}

func (c *chat) draw() {
	lines := []liveLine{{}}
	for _, u := range c.unsent {
		lines = append(lines, liveLine{dim, "pending: " + glance(u.Text)})
	}
	if status := c.status(); status != "" {
		lines = append(lines, liveLine{dim, status})
	}
	label, typing := "> ", c.mayPrompt()
	if len(c.requests) > 0 && c.mayAnswer() {
		var question string
		question, label = c.asking()
		for line := range strings.SplitSeq(question, "\n") {
			lines = append(lines, liveLine{yellow, line})
		}
		typing = label != ""
	}
	if !typing {
		c.screen.draw(lines, len(lines)-1, len(lines[len(lines)-1].text))
		return
	}
	typed, at, cursor := c.editor.lines(label)
	c.screen.draw(append(lines, typed...), len(lines)+at, cursor)
}

func (c *chat) status() string {
	var parts []string
	switch {
	case c.ending != "":
		parts = append(parts, c.ending+"…")
	case c.offline != "":
		parts = append(parts, "reconnecting (Ctrl-] d detaches): "+glance(c.offline))
	case c.state.Type == "":
		parts = append(parts, "starting…")
	case c.state.State == agent.StateWorking && c.mayInterrupt():
		parts = append(parts, "working… (Ctrl-C interrupts)")
	case c.state.State != agent.StateIdle && (len(c.requests) == 0 || !c.mayAnswer()):
		parts = append(parts, glance(string(c.state.State))+"…")
	}
	if c.state.Queued > 0 {
		parts = append(parts, fmt.Sprintf("%d queued", c.state.Queued))
	}
	if c.state.Mode != "" && c.state.Mode != agent.ModeDefault {
		parts = append(parts, "mode: "+glance(string(c.state.Mode)))
	}
	if len(c.images) > 0 {
		parts = append(parts, fmt.Sprintf("images attached: %d", len(c.images)))
	}
	return strings.Join(parts, " · ")
}

// farewell says how to come back, and loses nothing that was typed.
func (c *chat) farewell() {
	c.printer.EndLine()
	for _, u := range c.unsent {
		if !u.stored || c.exit != nil {
			c.printer.block(yellow, "not sent: ", u.Text)
		}
	}
	c.printer.block(yellow, "not sent: ", c.editor.text())
	switch {
	case c.ending != "":
	case c.exit == nil && (c.err == nil || errors.Is(c.ctx.Err(), context.Canceled)):
		c.note("detached; to return: farhand attach %s", c.Session.ID)
	case c.exit != nil && c.stored && !c.OneTurn:
		c.note("the session has ended; to go on: %s",
			text.Command("farhand", "agent", c.Session.Machine, c.Session.Agent, "--project", c.Session.Project, "--resume", c.conversation))
	}
}
