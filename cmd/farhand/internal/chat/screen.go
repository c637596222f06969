package chat

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/clipperhouse/displaywidth"
)

// screen keeps a few live rows beneath a transcript that scrolls as any output does, so the
// terminal's own scrollback, search and selection all work.
type screen struct {
	out   io.Writer
	color bool
	size  func() (cols, rows int)

	pending []byte // transcript not yet written; what follows its last newline is shown live
	above   []int  // the widths of the live rows above the cursor
	column  int
}

// liveLine is a line of escaped text beneath the transcript.
type liveLine struct {
	style style
	text  string
}

// Write adds to the transcript, which the next draw shows.
func (s *screen) Write(p []byte) (int, error) {
	s.pending = append(s.pending, p...)
	return len(p), nil
}

// wrap breaks a line into rows. The last column stays free, where terminals differ in how they wrap.
func wrap(line string, cols int) []string {
	var rows []string
	start, width := 0, 0
	line = strings.ReplaceAll(line, "\t", "    ")
	for i, r := range line {
		w := displaywidth.Rune(r)
		if width+w >= cols && i > start {
			rows, start, width = append(rows, line[start:i]), i, 0
		}
		width += w
	}
	return append(rows, line[start:])
}

// draw writes the new transcript, and then lines. The cursor goes after the first cursor bytes of
// line number at.
func (s *screen) draw(lines []liveLine, at, cursor int) {
	cols, height := s.size()
	var out bytes.Buffer
	up := s.column / cols
	for _, width := range s.above { // a terminal that has become narrower has wrapped them again
		up += max(1, (width+cols-1)/cols)
	}
	out.WriteString("\r" + move(up, 'A') + "\x1b[J")

	if tail := len(s.pending) - bytes.LastIndexByte(s.pending, '\n') - 1; tail > cols*height/2 && utf8.Valid(s.pending) {
		s.pending = append(s.pending, '\n') // too long to stay live
	}
	done := bytes.LastIndexByte(s.pending, '\n') + 1
	out.Write(bytes.ReplaceAll(s.pending[:done], []byte("\n"), []byte("\r\n")))
	s.pending = bytes.Clone(s.pending[done:])
	if len(s.pending) > 0 {
		lines, at = append([]liveLine{{plain, string(s.pending)}}, lines...), at+1
	}

	var rows []liveLine
	row := 0
	s.column = 0
	for i, line := range lines {
		if i == at {
			before := wrap(line.text[:cursor], cols)
			row, s.column = len(rows)+len(before)-1, displaywidth.String(before[len(before)-1])
		}
		for _, part := range wrap(line.text, cols) {
			rows = append(rows, liveLine{line.style, part})
		}
	}
	// Rows that scrolled off the top could not be erased again.
	first := max(0, min(row, len(rows)-(height-1)))
	rows, row = rows[first:min(len(rows), first+max(1, height-1))], row-first
	s.above = s.above[:0]
	for i, r := range rows {
		if i > 0 {
			out.WriteString("\r\n")
		}
		if out.WriteString(paint(s.color, r.style, r.text)); i < row {
			s.above = append(s.above, displaywidth.String(r.text))
		}
	}
	out.WriteString("\r" + move(len(rows)-1-row, 'A') + move(s.column, 'C'))
	_, _ = s.out.Write(out.Bytes()) // a terminal that has gone also ends the input
}

func move(n int, direction byte) string {
	if n <= 0 {
		return ""
	}
	return fmt.Sprintf("\x1b[%d%c", n, direction)
}
