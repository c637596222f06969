package screen

import (
	"bytes"
	"fmt"
	"iter"
	"maps"
	"slices"
)

// clean undoes whatever earlier output may have left in a terminal, and clears
// its screen. RIS would be shorter, but in many terminals it also erases the
// user's own scrollback and settings.
const clean = st + // ends an unfinished sequence
	csi + "?2026l" +
	csi + "<99u" + csi + "?1049l" + csi + "<99u" + csi + ">4m" + // each screen has its own keyboard flags
	csi + "?1;5;6;9;1000;1002;1003;1004;1005;1006;1015;1016;2004;2031l" + csi + "?7h" + csi + "?25l" +
	csi + "4;20l" + "\x1b>" + csi + "r" + csi + "0 q" +
	plainText + "\x1b]8;;" + st +
	csi + "H" + csi + "J"

// plainText selects the default pen and character sets.
const plainText = csi + "m\x1b(B\x1b)B\x0f"

// Snapshot returns the output that makes a terminal of the same size, whatever
// its state, equal to one that has seen everything that Feed returned so far.
// Leave the scrollback out for a terminal that has most of it already.
func (s *Screen) Snapshot(scrollback bool) []byte {
	buf := make([]byte, 0, s.rows*s.cols+1024)
	buf = append(buf, clean...)
	buf = s.appendTabs(buf)
	buf = s.appendBuffer(buf, &s.main, scrollback)
	if s.onAlt() {
		// Mode 1049 saves the cursor, which appendBuffer left as the saved one.
		buf = fmt.Appendf(buf, csi+"?%dh", s.altMode)
		buf = append(buf, csi+"?6l"+plainText+csi+"H"+csi+"J"...)
		buf = s.appendBuffer(buf, &s.alt, false)
	}
	buf = append(buf, plainText...)
	if !s.wholeRegion() {
		buf = fmt.Appendf(buf, csi+"%d;%dr", s.top+1, s.bottom+1)
	}
	buf = s.appendCursor(buf, s.cursor, s.line())
	buf = s.appendSettings(buf, scrollback)
	return s.appendUnfinished(buf)
}

func (s *Screen) appendTabs(buf []byte) []byte {
	if s.tabs == nil {
		return buf
	}
	buf = append(buf, csi+"3g"...)
	for x, stop := range s.tabs {
		if stop {
			buf = fmt.Appendf(buf, csi+"%dG\x1bH", x+1)
		}
	}
	return append(buf, '\r')
}

// appendBuffer draws b on a cleared screen, from its top left corner.
func (s *Screen) appendBuffer(buf []byte, b *buffer, scrollback bool) []byte {
	buf = s.appendLines(buf, s.lines(scrollback, b.grid))
	buf = append(s.appendCursor(buf, b.saved, b.saved.y), "\x1b7"...)
	for i, flags := range append(slices.Clip(b.keyStack), b.keyFlags) {
		if i > 0 {
			buf = fmt.Appendf(buf, csi+">%du", flags)
		} else if flags != 0 {
			buf = fmt.Appendf(buf, csi+"=%du", flags)
		}
	}
	return buf
}

// appendLines prints lines as a program would have, letting the terminal wrap
// and scroll, so that it knows which rows belong together.
func (s *Screen) appendLines(buf []byte, lines iter.Seq[line]) []byte {
	var previous line
	first := true
	for l := range lines {
		if previous.wrapped {
			buf = append(buf, s.padding(previous, l)...)
		} else if !first {
			buf = append(buf, "\r\n"...)
		}
		if previous.wrapped && l.width == 0 {
			// Only a character makes the terminal wrap.
			l.data, l.width = s.appendCells(nil, []cell{{r: ' ', style: style{bg: l.fill}}}), 1
		}
		buf = append(buf, l.data...)
		// A wrap that scrolls fills the new row with the pen's background in
		// some terminals, so the rest of such a row is erased too.
		if l.fill != 0 || previous.wrapped && !l.wrapped && int(l.width) < s.cols {
			buf = s.appendFill(buf, l.fill)
		}
		previous, first = l, false
	}
	return buf
}

// padding returns the spaces that fill a wrapped line, so that next starts a row.
func (s *Screen) padding(l, next line) []byte {
	n := s.cols - int(l.width)
	if n == 1 && next.startsWide {
		return nil // the character did not fit, and will not fit again
	}
	return bytes.Repeat([]byte{' '}, n)
}

func (s *Screen) appendFill(buf []byte, bg color) []byte {
	buf = append(s.appendPen(buf, style{}, style{bg: bg}), csi+"K"...)
	return s.appendPen(buf, style{bg: bg}, style{})
}

// appendCursor selects c, starting from plainText. line is its row as CUP counts.
func (s *Screen) appendCursor(buf []byte, c cursor, line int) []byte {
	buf = appendMode(buf, 6, c.origin)
	if c.x < s.cols {
		buf = fmt.Appendf(buf, csi+"%d;%dH", line+1, c.x+1)
	} else {
		// Only printing in the last column leaves a wrap pending.
		r, x := s.active.grid[c.y], s.cols-1
		if r.at(x).r == 0 {
			x--
		}
		buf = fmt.Appendf(buf, csi+"%d;%dH", line+1, x+1)
		buf = s.appendCells(buf, []cell{r.at(x)})
	}
	buf = s.appendPen(buf, style{}, c.pen)
	for i, graphics := range c.graphics {
		if graphics {
			buf = append(buf, esc, '('+byte(i), '0')
		}
	}
	if c.shift == 1 {
		buf = append(buf, 0x0e)
	}
	return buf
}

func appendMode(buf []byte, mode int, on bool) []byte {
	if on {
		return fmt.Appendf(buf, csi+"?%dh", mode)
	}
	return fmt.Appendf(buf, csi+"?%dl", mode)
}

// appendSettings starts from clean. The stack of titles cannot be emptied, so it
// is pushed only for a terminal that is new to the session.
func (s *Screen) appendSettings(buf []byte, titles bool) []byte {
	add := func(wanted bool, format string, args ...any) {
		if wanted {
			buf = fmt.Appendf(buf, format, args...)
		}
	}
	add(s.insert, csi+"4h")
	add(s.newline, csi+"20h")
	add(s.noWrap, csi+"?7l")
	add(s.keypad, "\x1b=")
	add(s.mouse != 0, csi+"?%dh", s.mouse)
	add(s.cursorShape != 0, csi+"%d q", s.cursorShape)
	add(s.otherKeys != 0, csi+">4;%dm", s.otherKeys)
	for _, mode := range inertModes {
		// Clean has reset the rest, and resetting one mouse encoding after
		// setting another would undo both in some terminals.
		on, _ := s.mode(mode)
		if _, set := s.modes[mode]; on || set && (mode == 12 || mode == 1007) {
			buf = appendMode(buf, mode, on)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(s.colors)) {
		buf = append(buf, colorCommand(key, s.colors[key], st)...)
	}
	shown := "" // an empty title stands for the terminal's own
	for _, title := range s.titles {
		add(titles && title != shown, "\x1b]2;%s"+st, title)
		add(titles, csi+"22;2t")
		shown = title
	}
	add(s.title != "" || shown != "", "\x1b]2;%s"+st, s.title)
	return buf
}

// Text returns what the screen shows, a line for each row, without styles, spaces
// at the ends of lines or empty lines at the end. The scrollback, if asked for,
// comes first; the alternate screen has none.
func (s *Screen) Text(scrollback bool) string {
	var buf []byte
	for l := range s.lines(scrollback && !s.onAlt(), s.active.grid) {
		buf = append(bytes.TrimRight(l.appendText(buf), " "), '\n')
	}
	if buf = bytes.TrimRight(buf, "\n"); len(buf) == 0 {
		return ""
	}
	return string(buf) + "\n"
}
