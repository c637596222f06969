package chat

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/farhand/farhand/protocol/text"
)

const (
	maxHistory = 200
	maxShown   = 4000 // bytes on each side of the cursor
)

// editor holds the message that is being typed, on both sides of the cursor.
type editor struct {
	before, after string
	history       []string
	back          int // how far into history the text comes from
	draft         string
}

func (e *editor) text() string { return e.before + e.after }

func (e *editor) empty() bool { return e.before == "" && e.after == "" }

func (e *editor) set(text string) { e.before, e.after = text, "" }

// take returns the message, and starts a new one.
func (e *editor) take() string {
	message := e.text()
	e.history = append(e.history[max(0, len(e.history)-maxHistory+1):], message)
	e.before, e.after, e.back = "", "", 0
	return message
}

func (e *editor) moveTo(position int) {
	all := e.text()
	e.before, e.after = all[:position], all[position:]
}

func (e *editor) wordStart() int {
	return strings.LastIndexAny(strings.TrimRight(e.before, " \n"), " \n") + 1
}

func (e *editor) press(k key) {
	_, left := utf8.DecodeLastRuneInString(e.before)
	_, right := utf8.DecodeRuneInString(e.after)
	if first, _ := utf8.DecodeRuneInString(k.text); k.pasted || k.text == keyNewline || !unicode.IsControl(first) {
		e.before += strings.ToValidUTF8(k.text, "\uFFFD")
		return
	}
	switch k.text {
	case keyLeft:
		e.moveTo(len(e.before) - left)
	case keyRight:
		e.moveTo(len(e.before) + right)
	case keyWordLeft:
		e.moveTo(e.wordStart())
	case keyWordRight:
		rest := strings.TrimLeft(e.after, " \n")
		e.moveTo(len(e.text()) - len(rest) + strings.IndexAny(rest+" ", " \n"))
	case keyHome:
		e.moveTo(strings.LastIndexByte(e.before, '\n') + 1)
	case keyEnd:
		e.moveTo(len(e.before) + strings.IndexByte(e.after+"\n", '\n'))
	case keyBackspace:
		e.before = e.before[:len(e.before)-left]
	case keyDelete, keyEOF:
		e.after = e.after[right:]
	case keyKillWord:
		e.before = e.before[:e.wordStart()]
	case keyKillLine:
		e.before = ""
	case keyKillAfter:
		e.after = ""
	case keyUp:
		e.recall(e.back + 1)
	case keyDown:
		e.recall(e.back - 1)
	}
}

func (e *editor) recall(back int) {
	if back < 0 || back > len(e.history) {
		return
	}
	if e.back == 0 {
		e.draft = e.text()
	}
	if e.back = back; back == 0 {
		e.set(e.draft)
	} else {
		e.set(e.history[len(e.history)-back])
	}
}

// lines shows the message after a label, and says where the cursor is.
func (e *editor) lines(label string) (lines []liveLine, at, cursor int) {
	before := e.before
	if len(before) > maxShown {
		before = "…" + strings.ToValidUTF8(before[len(before)-maxShown:], "")
	}
	before = label + text.Controls(before)
	for line := range strings.SplitSeq(before+text.Controls(text.Shorten(e.after, maxShown)), "\n") {
		lines = append(lines, liveLine{plain, line})
	}
	return lines, strings.Count(before, "\n"), len(before) - strings.LastIndexByte(before, '\n') - 1
}
