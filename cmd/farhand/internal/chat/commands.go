package chat

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/agent"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/link"
	"github.com/farhand/farhand/protocol/text"
)

const maxOutbox = 256

const help = `Enter        send; during a turn, queue
Alt-Enter    a new line (also Ctrl-J)
Up, Down     earlier messages
Ctrl-C       interrupt the turn
Ctrl-D       end the session (/exit)
Ctrl-] d     leave it running (/detach)
/mode MODE   default, accept-edits, plan or allow-all
/grant NAME  go on in a new box that has this grant too
/image FILE  attach a local picture to the next message
/handoff     end here, to go on at the machine
Any other /command goes to the agent.`

func (c *chat) onTyped(typed []byte) {
	for _, k := range c.keyboard.read(typed) {
		escaped := c.escaped
		c.escaped = k == key{text: keyDetach}
		switch {
		case c.over:
		case escaped && k == key{text: "d"}:
			c.over = true
		case k == key{text: keyInterrupt}:
			c.onInterruptKey()
		case c.answerKey(k), !c.mayPrompt():
		case k == key{text: keyEnter}:
			c.submit()
		case k == key{text: keyEOF} && c.editor.empty():
			c.finish()
		default:
			c.editor.press(k)
		}
	}
}

func (c *chat) onInterruptKey() {
	busy := c.state.State == agent.StateWorking || c.state.State == agent.StateWaiting || len(c.requests) > 0 || len(c.unsent) > 0
	switch session := c.Session.ID; {
	case !c.mayInterrupt():
		c.over = true
	case busy || c.OneTurn:
		c.send(func() error {
			_, err := c.Client.Interrupt(c.ctx, session)
			return err
		}, nil)
	case !c.editor.empty():
		c.editor.take()
	default:
		c.note("Ctrl-D ends the session; Ctrl-] d leaves it running")
	}
}

// send queues a call to the relay, which is repeated for as long as the relay is away.
// then, if not nil, runs on the chat's goroutine.
func (c *chat) send(call func() error, then func(error)) {
	done := func(err error) {
		if err != nil {
			c.fail(err)
		}
		if then != nil {
			then(err)
		}
	}
	job := func() {
		var backoff link.Backoff
		err := call()
		for protocol.HasCode(err, protocol.CodeUnavailable) && backoff.Wait(c.ctx) == nil {
			err = call()
		}
		c.do(func() { done(err) })
	}
	select {
	case c.outbox <- job:
	default:
		done(fmt.Errorf("%d messages already wait for the relay", maxOutbox))
	}
}

// deliver makes the calls one at a time, which keeps them in order.
func (c *chat) deliver() {
	for {
		select {
		case job := <-c.outbox:
			job()
		case <-c.ctx.Done():
			return
		}
	}
}

func (c *chat) submit() {
	if strings.TrimSpace(c.editor.text()) == "" && len(c.images) == 0 || c.ending != "" {
		return
	}
	message := c.editor.take()
	command, argument, _ := strings.Cut(strings.TrimSpace(message), " ")
	switch argument = strings.TrimSpace(argument); command {
	case "/help":
		c.note("%s", help)
	case "/detach":
		c.over = true
	case "/exit", "/quit":
		c.finish()
	case "/mode":
		c.setMode(argument)
	case "/grant", "/restart":
		c.restart(command, strings.Fields(strings.ReplaceAll(argument, ",", " ")))
	case "/handoff":
		c.handoff()
	case "/image":
		if image, err := ReadImage(strings.Trim(argument, `'"`)); err != nil {
			c.fail(err)
		} else {
			c.images = append(c.images, image)
		}
	default:
		c.prompt(message)
	}
}

func (c *chat) prompt(message string) {
	prompt, session := api.Prompt{ID: protocol.NewID(), Text: message, Images: c.images}, c.Session.ID
	c.images, c.unsent = nil, append(c.unsent, unsent{Prompt: prompt})
	c.send(func() error {
		_, err := c.Client.Prompt(c.ctx, session, prompt)
		return err
	}, func(err error) {
		switch i := slices.IndexFunc(c.unsent, func(u unsent) bool { return u.ID == prompt.ID }); {
		case i < 0:
		case err == nil:
			c.unsent[i].stored = true
		default:
			c.unsent = slices.Delete(c.unsent, i, i+1)
			c.note("not sent; Up brings it back")
		}
	})
}

func (c *chat) finish() {
	session := c.Session.ID
	if c.state.State == agent.StateWorking || c.state.State == agent.StateWaiting {
		c.note("the session ends after this turn; Ctrl-C interrupts it")
	}
	c.send(func() error { return c.Client.Finish(c.ctx, session) }, nil)
}

func (c *chat) setMode(name string) {
	mode, err := agent.ParseMode(name)
	if err != nil {
		c.fail(err)
		return
	}
	session := c.Session.ID
	c.send(func() error {
		_, err := c.Client.SetMode(c.ctx, session, string(mode))
		return err
	}, nil)
}

// replace makes a call that ends the session, whose end must then not end the chat by itself.
// It is not repeated: the call may have taken effect.
func (c *chat) replace(doing string, call func(session string) error, succeeded func()) {
	c.ending = doing
	session := c.Session.ID
	c.workers.Go(func() {
		err := call(session)
		c.do(func() {
			if err != nil {
				c.fail(err)
				c.ending, c.over = "", c.exit != nil || c.err != nil
				return
			}
			c.exit, c.err = nil, nil
			succeeded()
		})
	})
}

func (c *chat) restart(command string, grants []string) {
	if command == "/grant" && len(grants) == 0 {
		c.fail(errors.New("name a grant; farhand machines lists them"))
		return
	}
	var next api.Session
	c.replace("restarting", func(session string) (err error) {
		next, err = c.Client.Restart(c.ctx, session, grants)
		return err
	}, func() {
		for _, u := range c.unsent {
			c.printer.block(yellow, "not sent: ", u.Text)
		}
		c.unsent, c.restarted = nil, true
		c.follow(next)
		if len(grants) > 0 && c.stored && c.editor.empty() {
			c.editor.set("You now have the grant " + strings.Join(grants, ", ") + ". Go on.")
		}
	})
}

func (c *chat) handoff() {
	var handoff api.Handoff
	c.replace("handing off", func(session string) (err error) {
		handoff, err = c.Client.Handoff(c.ctx, session)
		return err
	}, func() {
		c.note("to go on, run on %s:", handoff.Machine)
		c.printer.block(bold, "", DeskCommand(handoff))
		c.over = true
	})
}

// DeskCommand is the line that continues a conversation at the machine.
func DeskCommand(handoff api.Handoff) string {
	return text.Line(text.Command("cd", handoff.Cwd) + " && " + text.Command(handoff.Command...))
}

// ReadImage reads a local picture for a prompt.
func ReadImage(path string) (api.Image, error) {
	file, err := os.Open(path)
	if err != nil {
		return api.Image{}, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, agent.MaxPrompt+1))
	if err != nil {
		return api.Image{}, err
	}
	image := agent.Image{MediaType: http.DetectContentType(data), Data: data}
	if len(data) > agent.MaxPrompt {
		return api.Image{}, fmt.Errorf("%s is larger than the 4 MiB of a prompt; scale it down", path)
	}
	if err := (agent.Input{Type: agent.TypePrompt, Images: []agent.Image{image}}).Validate(); err != nil {
		return api.Image{}, fmt.Errorf("%s: %w", path, err)
	}
	return api.Image(image), nil
}
