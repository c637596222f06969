package screen

import (
	"unicode"
	"unicode/utf8"

	"github.com/clipperhouse/displaywidth"
)

// maxMarkBytes bounds the combining characters of one cell.
const maxMarkBytes = 32

// lineDrawing is the DEC special graphics set, from '`' to '~'.
var lineDrawing = []rune("◆▒␉␌␍␊°±␤␋┘┐┌└┼⎺⎻─⎼⎽├┤┴┬│≤≥π≠£·")

// runeWidth is wcwidth: programs and most terminals measure each code point by
// itself, not by grapheme cluster.
func runeWidth(r rune) int {
	switch {
	case r < 0x300, r >= 0x2500 && r < 0x25fd, r >= 0x1f1e6 && r <= 0x1f1ff:
		return 1 // Latin, box drawing, and each half of a flag
	case r >= 0x4e00 && r <= 0x9fff, r >= 0x3041 && r <= 0x3096, r >= 0x30a0 && r <= 0x30ff:
		return 2 // Han and kana
	case r >= 0x1160 && r <= 0x11ff, unicode.In(r, unicode.Mn, unicode.Me, unicode.Cf):
		return 0 // Hangul vowels and finals join the letter before them too
	}
	return max(displaywidth.Rune(r), 1)
}

// printASCII prints a run of printable ASCII.
func (s *Screen) printASCII(text []byte) {
	if s.graphics[s.shift] || s.insert || s.noWrap {
		for _, b := range text {
			s.print(rune(b))
		}
		return
	}
	s.last = rune(text[len(text)-1])
	for len(text) > 0 {
		if s.x == s.cols {
			s.wrap()
		}
		n := min(len(text), s.cols-s.x)
		s.row().write(s.x, text[:n], s.pen)
		s.x += n
		text = text[n:]
	}
}

func (s *Screen) print(r rune) {
	if r >= 0x80 && r < 0xa0 {
		return // C1 controls, which a terminal in UTF-8 mode may ignore
	}
	if s.graphics[s.shift] && r >= '`' && r <= '~' {
		r = lineDrawing[r-'`']
	}
	width := runeWidth(r)
	if width == 0 {
		s.combine(r)
		return
	}
	s.last = r
	if s.x+width > s.cols {
		switch {
		case width > s.cols, s.noWrap && width > 1:
			return
		case s.noWrap:
			s.x = s.cols - 1
		default:
			s.wrap()
		}
	}
	if s.insert {
		s.row().insert(s.x, width, s.cols, 0)
	}
	cells := s.row().span(s.x, s.x+width)
	cells[0].set(r, s.pen)
	if width == 2 {
		cells[0].wide = true
		cells[1].set(0, s.pen)
	}
	s.x += width
	if s.noWrap {
		s.x = s.column()
	}
}

// combine adds a character of no width to the cell before the cursor.
func (s *Screen) combine(mark rune) {
	s.last = 0
	if s.x == 0 {
		return
	}
	r := s.row()
	r.expand(s.x)
	c := &r.cells[s.x-1]
	if c.r == 0 {
		c = &r.cells[s.x-2]
	}
	if marks := s.marks.get(c.marks); len(marks)+utf8.RuneLen(mark) <= maxMarkBytes {
		c.marks = s.marks.intern(marks+string(mark), s.visitMarks)
	}
}

func (s *Screen) wrap() {
	s.row().wrapped = s.y < s.rows-1 || s.y == s.bottom
	s.x = 0
	s.index(0)
}

// control carries out a C0 control character.
func (s *Screen) control(b byte) {
	s.last = 0
	switch b {
	case '\r':
		s.x = 0
	case '\n', '\v', '\f':
		s.x = s.column()
		s.index(s.pen.bg)
		if s.newline {
			s.x = 0
		}
	case '\b':
		s.x = max(s.column()-1, 0)
	case '\t':
		s.tabForward(1)
	case 0x0e:
		s.shift = 1
	case 0x0f:
		s.shift = 0
	}
}
