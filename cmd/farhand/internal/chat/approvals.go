package chat

import (
	"slices"
	"strconv"
	"strings"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/agent"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/text"
)

// answer is how far the person has got with the first open request.
type answer struct {
	drawn      bool
	fresh      bool // all of the editor's text was typed, key by key, since the request was drawn
	sent       bool
	explaining bool // typing the reason for a denial
	replies    []string
}

func (c *chat) open(request agent.Event) {
	known := slices.ContainsFunc(c.requests, func(e agent.Event) bool { return e.RequestID == request.RequestID })
	if known || len(c.requests) >= maxTracked { // a sync repeats them
		return
	}
	if c.requests = append(c.requests, request); len(c.requests) == 1 {
		c.present()
	}
}

// present shows a request only when its turn comes, so that a choice answers what was last shown.
func (c *chat) present() {
	c.answer = answer{}
	if request := c.requests[0]; len(request.Questions) > 0 {
		c.printer.question(request.Questions[0])
	} else {
		c.printer.request(request)
	}
}

func (c *chat) close(outcome agent.Event) {
	i := slices.IndexFunc(c.requests, func(e agent.Event) bool { return e.RequestID == outcome.RequestID })
	if i > 0 {
		c.note("● %s %s", glance(c.requests[i].Tool), glance(c.requests[i].Summary))
	}
	c.printer.resolved(outcome)
	if i >= 0 {
		c.requests = slices.Delete(c.requests, i, i+1)
	}
	if i == 0 && len(c.requests) > 0 {
		c.present()
	}
}

// asking returns the lines that offer the choices, and the editor's label if there is text to type.
func (c *chat) asking() (question, label string) {
	request := c.requests[0]
	c.answer.drawn = true
	switch {
	case c.answer.sent:
		return "sending your answer…", ""
	case len(request.Questions) > 0 && request.Questions[len(c.answer.replies)].MultiSelect:
		return "type numbers such as 1,3 or your own words, then Enter", "answer> "
	case len(request.Questions) > 0:
		return "type a number or your own words, then Enter", "answer> "
	case c.answer.explaining:
		return "say why not, then Enter (Esc goes back)", "reason> "
	case c.editor.empty() || c.answer.fresh:
	case !c.mayPrompt():
		return "an approval waits: clear this with Ctrl-U to answer it", "> "
	default:
		return "an approval waits: send your message, or clear it with Ctrl-U", "> "
	}
	question = "allow " + glance(request.Tool) + " " + text.Shorten(glance(request.Summary), 60) + "?\n[y]es  "
	if request.Always != "" {
		question += "[a]lways (" + text.Line(request.Always) + ")  "
	}
	return question + "[n]o  [r]efuse and say why  [v]iew, then Enter", "> "
}

// answerKey reports whether the key belonged to the open request.
func (c *chat) answerKey(k key) bool {
	if len(c.requests) == 0 || !c.mayAnswer() || c.answer.sent {
		return false
	}
	request := c.requests[0]
	typing := len(request.Questions) > 0 || c.answer.explaining
	switch {
	case typing && k == key{text: keyEnter}:
		c.reply(request, strings.TrimSpace(c.editor.take()))
	case c.answer.explaining && k == key{text: keyEscape}:
		c.answer.explaining = false
		c.editor.set("")
	case typing:
		c.editor.press(k)
	case k == key{text: keyEnter} && c.answer.fresh && c.choose(request):
	default:
		if c.editor.empty() {
			c.answer.fresh = c.answer.drawn
		}
		c.answer.fresh = c.answer.fresh && !k.pasted && k.text != keyUp && k.text != keyDown
		if c.mayPrompt() {
			return false
		}
		c.editor.press(k)
	}
	return true
}

// choose reports whether the typed line is one of the choices. A key alone is none, or the "a"
// of "actually, wait" would allow the request for good.
func (c *chat) choose(request agent.Event) bool {
	switch strings.ToLower(strings.TrimSpace(c.editor.text())) {
	case "y", "yes":
		c.decide(request, api.Decision{Decision: api.Allow})
	case "a", "always":
		if request.Always == "" {
			c.note("this request can only be allowed once")
		} else {
			c.decide(request, api.Decision{Decision: api.AllowAlways})
		}
	case "n", "no":
		c.decide(request, api.Decision{Decision: api.Deny})
	case "r", "refuse":
		c.answer.explaining = true
	case "v", "view":
		c.printer.input(request)
	default:
		return false
	}
	c.editor.set("")
	return true
}

func (c *chat) reply(request agent.Event, typed string) {
	if c.answer.explaining {
		c.decide(request, api.Decision{Decision: api.Deny, Reason: typed})
		return
	}
	if typed == "" {
		return
	}
	chosen := chosenOptions(request.Questions[len(c.answer.replies)], typed)
	c.printer.block(bold, "  ", chosen)
	if c.answer.replies = append(c.answer.replies, chosen); len(c.answer.replies) < len(request.Questions) {
		c.printer.question(request.Questions[len(c.answer.replies)])
		return
	}
	answers := map[string]string{}
	for i, q := range request.Questions {
		answers[q.Question] = c.answer.replies[i]
	}
	c.decide(request, api.Decision{Decision: api.Allow, Answers: answers})
}

// chosenOptions turns numbers into their labels. Anything else is the person's own answer.
func chosenOptions(q agent.Question, typed string) string {
	var labels []string
	for _, field := range strings.Fields(strings.ReplaceAll(typed, ",", " ")) {
		n, err := strconv.Atoi(field)
		if err != nil || n < 1 || n > len(q.Options) {
			return typed
		}
		labels = append(labels, q.Options[n-1].Label)
	}
	if len(labels) == 0 || len(labels) > 1 && !q.MultiSelect {
		return typed
	}
	return strings.Join(labels, ", ")
}

func (c *chat) decide(request agent.Event, decision api.Decision) {
	decision.ID, c.answer.sent = protocol.NewID(), true
	session := c.Session.ID
	c.send(func() error {
		_, err := c.Client.DecideRequest(c.ctx, session, request.RequestID, decision)
		return err
	}, func(err error) {
		if err != nil && len(c.requests) > 0 && c.requests[0].RequestID == request.RequestID {
			c.present()
		}
	})
}
