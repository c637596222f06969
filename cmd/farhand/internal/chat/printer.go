// Package chat shows an agent session to a person: as a transcript, or as a conversation in a terminal.
// Every event comes from a machine, so none of its text reaches the terminal unescaped.
package chat

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/farhand/farhand/protocol/agent"
	"github.com/farhand/farhand/protocol/text"
)

// style is the parameters of an SGR sequence.
type style string

const (
	plain  style = ""
	bold   style = "1"
	dim    style = "2"
	red    style = "31"
	green  style = "32"
	yellow style = "1;33"
	cyan   style = "36"
)

const (
	outputLines = 6   // of a tool's result
	diffLines   = 40  // of a change that nobody was asked about
	glanceBytes = 300 // of a line that is only for information
	maxTracked  = 1024
)

// Printer writes events as a readable transcript.
type Printer struct {
	Answer   io.Writer // the agent's own words
	Activity io.Writer // all the rest
	Color    bool

	streamed bool // the text to come repeats deltas that were printed
	midLine  bool
	diffs    map[string]string // by call, until they are shown in a request or with the result
	failure  string            // the last error, which a result repeats
}

func paint(color bool, s style, line string) string {
	if !color || s == plain {
		return line
	}
	return "\x1b[" + string(s) + "m" + line + "\x1b[0m"
}

// line prints text that is already escaped.
func (p *Printer) line(s style, format string, args ...any) {
	p.EndLine()
	fmt.Fprintln(p.Activity, paint(p.Color, s, fmt.Sprintf(format, args...)))
}

// block prints untrusted lines behind a margin, so that none can pass for one of ours.
func (p *Printer) block(s style, margin, lines string) {
	for line := range strings.Lines(lines) {
		p.line(s, "%s%s", margin, text.Lines(strings.TrimSuffix(line, "\n")))
	}
}

// EndLine finishes a line of streamed text.
func (p *Printer) EndLine() {
	if p.midLine {
		p.midLine = false
		fmt.Fprintln(p.Answer)
	}
}

func (p *Printer) say(words string) {
	if words != "" {
		fmt.Fprint(p.Answer, text.Controls(words))
		p.midLine = !strings.HasSuffix(words, "\n")
	}
}

func glance(s string) string {
	first, rest, _ := strings.Cut(s, "\n")
	if strings.TrimSpace(rest) != "" {
		first += " …"
	}
	return text.Line(text.Shorten(first, glanceBytes))
}

// Print shows one event.
func (p *Printer) Print(e agent.Event) {
	switch e.Type {
	case agent.TypeHistory:
		if e.Role == "user" {
			p.block(dim, "> ", e.Text)
		} else {
			p.block(dim, "  ", e.Text)
		}
	case agent.TypePrompt:
		p.prompt(e)
	case agent.TypeTextDelta:
		p.streamed = true
		p.say(e.Text)
	case agent.TypeText:
		if !p.streamed {
			p.say(e.Text)
		}
		p.streamed = false
		p.EndLine()
	case agent.TypeToolCall:
		p.line(cyan, "● %s %s", glance(e.Tool), glance(e.Summary))
		if p.diffs == nil || len(p.diffs) >= maxTracked {
			p.diffs = map[string]string{}
		}
		p.diffs[text.Shorten(e.CallID, glanceBytes)] = head(e.Diff, diffLines)
	case agent.TypeToolResult:
		p.toolResult(e)
	case agent.TypeApprovalRequested:
		p.request(e)
	case agent.TypeApprovalResolved:
		p.resolved(e)
	case agent.TypeResult:
		p.result(e)
	case agent.TypeNotice:
		p.block(yellow, "! ", e.Message)
	case agent.TypeError:
		p.failure = e.Message
		p.block(red, "error: ", e.Message)
	}
}

func (p *Printer) prompt(e agent.Event) {
	p.line(plain, "")
	for line := range strings.Lines(e.Text) {
		p.line(bold, "%s> %s", glance(e.By), text.Controls(strings.TrimSuffix(line, "\n")))
	}
	if e.ImageCount > 0 {
		p.line(dim, "  (images: %d)", e.ImageCount)
	}
}

// head keeps the first lines of s, shortened, and counts the rest.
func head(s string, limit int) string {
	var out strings.Builder
	count := 0
	for line := range strings.Lines(s) {
		if count++; count <= limit {
			out.WriteString(text.Shorten(strings.TrimRight(line, "\r\n"), glanceBytes) + "\n")
		}
	}
	if count > limit {
		fmt.Fprintf(&out, "… %d more lines\n", count-limit)
	}
	return out.String()
}

func (p *Printer) toolResult(e agent.Event) {
	diff := p.diffs[e.CallID]
	delete(p.diffs, e.CallID)
	switch {
	case !e.Succeeded():
		p.block(red, "  │ ", head(cmp.Or(e.Output, "failed"), outputLines))
	case diff != "":
		p.diff(diff)
	default:
		p.block(dim, "  │ ", head(e.Output, outputLines))
	}
}

func (p *Printer) diff(unified string) {
	for line := range strings.Lines(unified) {
		s := map[byte]style{'+': green, '-': red, '@': cyan}[line[0]]
		p.block(s, "  │ ", line)
	}
}

// request shows all of what is asked. Nothing in it is shortened.
func (p *Printer) request(e agent.Event) {
	delete(p.diffs, e.CallID)
	if len(e.Questions) > 0 {
		for _, q := range e.Questions {
			p.question(q)
		}
		return
	}
	p.line(yellow, "? %s needs approval", glance(e.Tool))
	p.block(bold, "  │ ", e.Summary)
	p.diff(e.Diff)
	p.block(plain, "  │ ", e.Plan)
}

func (p *Printer) question(q agent.Question) {
	p.block(yellow, "? ", q.Question)
	for i, option := range q.Options {
		p.line(plain, "  %d. %s  %s", i+1, text.Line(option.Label), paint(p.Color, dim, text.Line(option.Description)))
	}
}

func (p *Printer) input(e agent.Event) {
	var indented bytes.Buffer
	_ = json.Indent(&indented, e.Input, "", "  ") // it was parsed with its event
	p.block(plain, "  │ ", indented.String())
}

func (p *Printer) resolved(e agent.Event) {
	s, verdict := red, "✗ denied"
	switch {
	case e.Cause == agent.CauseWithdrawn:
		s, verdict = dim, "✗ withdrawn"
	case e.Cause == agent.CauseTimeout && e.Decision == agent.Deny:
		verdict = "✗ expired"
	case e.Decision == agent.Allow:
		s, verdict = green, "✓ allowed"
	case e.Decision == agent.AllowAlways:
		s, verdict = green, "✓ allowed always"
	}
	if e.By != "" {
		verdict += " by " + glance(e.By)
	}
	if e.Reason != "" {
		verdict += ": " + glance(e.Reason)
	}
	p.line(s, "  %s", verdict)
}

func (p *Printer) result(e agent.Event) {
	p.streamed = false
	parts := []string{"done"}
	switch {
	case e.Interrupted:
		parts[0] = "interrupted"
	case !e.Succeeded() && e.Summary != p.failure:
		parts[0] = "failed: " + glance(e.Summary)
	case !e.Succeeded():
		parts[0] = "failed"
	}
	if u := e.Usage; u != nil && u.InputTokens+u.OutputTokens > 0 {
		parts = append(parts, fmt.Sprintf("%d tokens in, %d out", u.InputTokens, u.OutputTokens))
	}
	if e.CostUSD != nil && *e.CostUSD > 0 {
		parts = append(parts, fmt.Sprintf("$%.4f", *e.CostUSD))
	}
	p.line(dim, "— %s", strings.Join(parts, " · "))
}
