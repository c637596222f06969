package screen

import (
	"fmt"
	"strings"
)

const (
	// deviceAttributes is a VT220 with colour. It claims nothing that the next
	// terminal to attach might lack, such as images.
	deviceAttributes = csi + "?62;22c"

	// maxAnswer bounds the answers to one Feed. A program that asks for more
	// without reading is not waiting for them.
	maxAnswer = 64 << 10

	// The size of a cell in pixels is not known here; this is a common one.
	cellWidth, cellHeight = 8, 16
)

// unanswered keeps a query from terminals, which is how a terminal that does not
// know it behaves.
var unanswered = outputEdit{cut: true}

// reply answers a query and keeps it from terminals.
func (s *Screen) reply(format string, args ...any) outputEdit {
	if len(s.answer) < maxAnswer {
		s.answer = fmt.Appendf(s.answer, format, args...)
	}
	return outputEdit{cut: true}
}

// query answers a control sequence, if it is a query.
func (s *Screen) query(cmd command) outputEdit {
	switch n := s.arg(0, 0); cmd {
	case command{final: 'c'}:
		if n == 0 { // or the echo of an answer would be answered
			return s.reply(deviceAttributes)
		}
	case command{'>', 0, 'c'}:
		if n == 0 && len(s.params) == 1 {
			return s.reply(csi + ">1;10;0c")
		}
	case command{'=', 0, 'c'}:
		return s.reply("\x1bP!|00000000" + st)
	case command{'>', 0, 'q'}:
		return s.reply("\x1bP>|farhand" + st)
	case command{final: 'n'}, command{'?', 0, 'n'}:
		return s.reportStatus(n, cmd.prefix == '?')
	case command{0, '$', 'p'}:
		on := n == 4 && s.insert || n == 20 && s.newline
		return s.reply(csi+"%d;%d$y", n, modeState(on, n == 4 || n == 20))
	case command{'?', '$', 'p'}:
		return s.reply(csi+"?%d;%d$y", n, modeState(s.mode(n)))
	case command{'?', 0, 'u'}:
		if len(s.seq) == len(csi+"?u") {
			return s.reply(csi+"?%du", s.active.keyFlags)
		}
	case command{'?', 0, 'm'}:
		if n == 4 {
			return s.reply(csi+">4;%dm", s.otherKeys)
		}
		return unanswered
	case command{final: 't'}:
		return s.reportWindow(n)
	case command{final: 'x'}, command{'?', 0, 'S'}, command{0, '$', 'w'}, command{0, '$', 'u'},
		command{0, '*', 'y'}, command{0, '"', 'v'}, command{0, '&', 'u'}, command{0, '\'', '|'}:
		return unanswered // parameters, graphics, presentation, checksums, the locator
	}
	return outputEdit{}
}

func modeState(on, known bool) int {
	switch {
	case !known:
		return 0
	case on:
		return 1
	}
	return 2
}

// reportStatus is DSR.
func (s *Screen) reportStatus(what int, private bool) outputEdit {
	switch {
	case what == 5 && !private:
		return s.reply(csi + "0n")
	case what == 6:
		format := csi + "%d;%dR"
		if private {
			format = csi + "?%d;%d;1R"
		}
		edit := s.reply(format, s.line()+1, s.column()+1)
		edit.instead = s.alignment()
		return edit
	case what == 996 && private:
		if isDark(s.color(backgroundColor)) {
			return s.reply(csi + "?997;1n")
		}
		return s.reply(csi + "?997;2n")
	}
	return unanswered
}

// alignment makes the first report of the cursor's position true. The terminal
// that started the session had its cursor further down than this screen, which
// starts at the top, and the program is about to address rows by number. Moving
// down by the rows left here and up again scrolls that terminal by exactly the
// difference, and does nothing to one that agrees already.
func (s *Screen) alignment() string {
	if s.aligned || s.onAlt() || !s.wholeRegion() || s.x == s.cols {
		return ""
	}
	s.aligned = true
	below := s.rows - 1 - s.y
	if below == 0 {
		return ""
	}
	return strings.Repeat("\x1bD", below) + fmt.Sprintf(csi+"%dA", below)
}

// reportWindow answers those window operations that are queries.
func (s *Screen) reportWindow(what int) outputEdit {
	switch what {
	case 11:
		return s.reply(csi + "1t")
	case 14:
		return s.reply(csi+"4;%d;%dt", s.rows*cellHeight, s.cols*cellWidth)
	case 16:
		return s.reply(csi+"6;%d;%dt", cellHeight, cellWidth)
	case 18, 19:
		return s.reply(csi+"%d;%d;%dt", what-10, s.rows, s.cols)
	case 13, 15, 20, 21:
		return unanswered // reporting the title would let output type into a shell
	}
	return outputEdit{}
}

// controlString answers a DCS or APC string, if it is a query.
func (s *Screen) controlString(kind byte, body string) outputEdit {
	switch {
	case kind == 'P' && strings.HasPrefix(body, "$q"):
		return s.reportSetting(body[2:])
	case kind == 'P' && strings.HasPrefix(body, "+q"):
		return s.reply("\x1bP0+r" + st) // XTGETTCAP: terminfo has it all
	case kind == '_' && strings.HasPrefix(body, "G"):
		if keys, _, _ := strings.Cut(body[1:], ";"); strings.Contains(","+keys+",", ",a=q,") {
			return unanswered // the probe for kitty's images
		}
	}
	return outputEdit{}
}

// reportSetting is DECRQSS.
func (s *Screen) reportSetting(name string) outputEdit {
	const valid = "\x1bP1$r"
	switch name {
	case "m":
		return s.reply(valid+"%sm"+st, s.pen.appendParams(nil))
	case "r":
		return s.reply(valid+"%d;%dr"+st, s.top+1, s.bottom+1)
	case " q":
		return s.reply(valid+"%d q"+st, s.cursorShape)
	}
	return s.reply("\x1bP0$r" + st)
}
