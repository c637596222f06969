package main

import (
	"bytes"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/term"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/text"
)

// display shows a pty's output on the local terminal, and can undo whatever
// that output did to the terminal's modes.
type display struct {
	out io.Writer

	mu        sync.Mutex
	touched   bool   // an escape sequence has passed
	alternate bool   // the terminal is on its alternate screen
	sequence  []byte // the unfinished start of one that may switch screens
	midLine   bool
	closed    bool
}

const (
	esc       = 0x1b
	cancel    = "\x18" // ends any unfinished sequence
	pushTitle = "\x1b[22t"
	// Kitty keeps a stack of keyboard modes for each screen.
	popKeyboard = "\x1b[<99u\x1b[=0u"
	resetModes  = "\x1b[>4m" + // xterm's keyboard mode
		"\x1b7\x1b[r\x1b[?6l\x1b8" + // scroll region and origin, which move the cursor
		"\x1b[?1;5;9;1000;1002;1003;1004;1005;1006;1015;1016;2004;2026;2031l\x1b[?7;25h\x1b[4;20l\x1b>" +
		"\x1b(B\x0f\x1b[m\x1b]8;;\x1b\\\x1b[0 q" + // character set, style, link, cursor shape
		"\x1b]104\a\x1b]110\a\x1b]111\a\x1b]112\a\x1b[23t" // colours and title
)

func (d *display) Write(p []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed || len(p) == 0 {
		return len(p), nil
	}
	if !d.touched && bytes.IndexByte(p, esc) >= 0 {
		d.touched = true
		_, _ = io.WriteString(d.out, pushTitle)
	}
	d.watch(p)
	d.midLine = p[len(p)-1] != '\n'
	return d.out.Write(p)
}

// watch follows the sequences that switch screens.
func (d *display) watch(p []byte) {
	const longest = 64
	for len(p) > 0 {
		if len(d.sequence) == 0 {
			start := bytes.IndexByte(p, esc)
			if start < 0 {
				return
			}
			p = p[start:]
		}
		c := p[0]
		p = p[1:]
		switch n := len(d.sequence); {
		case c == esc:
			d.sequence = append(d.sequence[:0], c)
			continue
		case n == 1 && c == '[', n == 2 && c == '?', n > 2 && n < longest && (c == ';' || c >= '0' && c <= '9'):
			d.sequence = append(d.sequence, c)
			continue
		case n == 1 && c == 'c':
			d.alternate = false
		case n > 2 && (c == 'h' || c == 'l') && slices.ContainsFunc(strings.Split(string(d.sequence[3:]), ";"), switchesScreen):
			d.alternate = c == 'h'
		}
		d.sequence = d.sequence[:0]
	}
}

func switchesScreen(mode string) bool { return mode == "47" || mode == "1047" || mode == "1049" }

// showStatus draws over the top row. The screen must be drawn afresh afterwards.
func (d *display) showStatus(status string) {
	if size := terminalSize(); size != nil {
		status = text.Shorten(text.Line(status), size.Cols)
	}
	_, _ = io.WriteString(d, cancel+"\x1b7\x1b[H\x1b[0;7m"+status+"\x1b[K\x1b[m\x1b8")
}

// restore puts the terminal's modes back, and drops any further output. With
// newLine it also leaves the cursor at the start of a line.
func (d *display) restore(newLine bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closed = true
	var undo string
	if d.alternate {
		undo = popKeyboard + "\x1b[?1049l"
	}
	if d.touched {
		undo = cancel + undo + popKeyboard + resetModes
	}
	if newLine && d.midLine && !d.alternate {
		undo += "\r\n"
	}
	_, _ = io.WriteString(d.out, undo)
}

// rawTerminal passes every key of stdin through, and returns how to undo that.
func rawTerminal() (undo func()) {
	state, err := term.MakeRaw(syscall.Stdin)
	if err != nil {
		return func() {}
	}
	return func() { _ = term.Restore(syscall.Stdin, state) }
}

// terminalSize is the local terminal's, or nil.
func terminalSize() *protocol.Size {
	for _, f := range []*os.File{os.Stdout, os.Stdin} {
		if cols, rows, err := term.GetSize(int(f.Fd())); err == nil && cols > 0 && rows > 0 {
			return new(protocol.Size{Cols: cols, Rows: rows}.Clamped())
		}
	}
	return nil
}
