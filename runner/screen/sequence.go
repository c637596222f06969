package screen

import "strings"

const (
	maxParams = 32
	maxParam  = 65535
)

// param is one parameter of a control sequence; one that is left out is 0.
type param struct {
	value int
	sub   bool // joined to the one before by a colon
}

// command identifies a control sequence, as in CSI ? 25 $ p.
type command struct{ prefix, intermediate, final byte }

// parseParams reads what follows CSI into s.params, which gets at least one.
func (s *Screen) parseParams(seq []byte) (cmd command, ok bool) {
	cmd.final, seq = seq[len(seq)-1], seq[:len(seq)-1]
	if len(seq) > 0 && seq[0] >= '<' {
		cmd.prefix, seq = seq[0], seq[1:]
	}
	if n := len(seq) - 1; n >= 0 && seq[n] < '0' {
		cmd.intermediate, seq = seq[n], seq[:n]
	}
	s.params = append(s.params[:0], param{})
	for _, b := range seq {
		switch {
		case b >= '0' && b <= '9':
			p := &s.params[len(s.params)-1]
			p.value = min(p.value*10+int(b-'0'), maxParam)
		case (b == ';' || b == ':') && len(s.params) < maxParams:
			s.params = append(s.params, param{sub: b == ':'})
		default:
			return cmd, false
		}
	}
	return cmd, true
}

// arg returns parameter i, or fallback if it is 0 or missing.
func (s *Screen) arg(i, fallback int) int {
	if i < len(s.params) && s.params[i].value != 0 {
		return s.params[i].value
	}
	return fallback
}

// escape carries out the sequence of ESC and seq.
func (s *Screen) escape(seq []byte) outputEdit {
	switch string(seq) {
	case "7":
		s.saveCursor()
	case "8":
		s.restoreCursor()
	case "D":
		s.x = s.column()
		s.index(s.pen.bg)
	case "E":
		s.x = 0
		s.index(s.pen.bg)
	case "H":
		s.setTabStop(true)
	case "M":
		s.reverseIndex()
	case "Z":
		return s.reply(deviceAttributes)
	case "c":
		s.reset()
	case "=", ">":
		s.keypad = seq[0] == '='
	case "#8":
		s.fillWithE()
	default:
		if len(seq) == 2 && (seq[0] == '(' || seq[0] == ')') {
			s.graphics[seq[0]-'('] = seq[1] == '0'
		}
	}
	return outputEdit{}
}

// controlSequence carries out the sequence of CSI and seq.
func (s *Screen) controlSequence(seq []byte) outputEdit {
	cmd, ok := s.parseParams(seq)
	switch {
	case !ok:
	case cmd == command{final: 'm'}:
		s.pen.apply(s.params)
	case cmd == command{final: 'b'}:
		return s.repeat(min(s.arg(0, 1), s.cols))
	case cmd == command{final: cmd.final} && (s.move(cmd.final) || s.change(cmd.final)):
	case cmd == command{'?', 0, 'J'}, cmd == command{'?', 0, 'K'}:
		s.change(cmd.final) // selective erase, and no cell is ever protected
	case s.configure(cmd):
	default:
		return s.query(cmd)
	}
	return outputEdit{}
}

// repeat is REP. A terminal that attached just before it has not seen the
// character to repeat, so at the start of a Feed it is spelled out.
func (s *Screen) repeat(n int) outputEdit {
	r := s.last
	if r == 0 {
		return outputEdit{cut: true} // terminals differ in what they would repeat
	}
	for range n {
		s.print(r)
	}
	if s.start > 0 {
		return outputEdit{}
	}
	return outputEdit{cut: true, instead: strings.Repeat(string(r), n)}
}

// move carries out a sequence that moves the cursor, if final names one.
func (s *Screen) move(final byte) bool {
	switch n := s.arg(0, 1); final {
	case 'A':
		s.moveDown(-n)
	case 'B', 'e':
		s.moveDown(n)
	case 'C', 'a':
		s.x = min(s.x+n, s.cols-1)
	case 'D':
		s.x = max(s.column()-n, 0)
	case 'E':
		s.moveDown(n)
		s.x = 0
	case 'F':
		s.moveDown(-n)
		s.x = 0
	case 'G', '`':
		s.x = min(n, s.cols) - 1
	case 'H', 'f':
		s.moveTo(s.arg(1, 1)-1, n-1)
	case 'I':
		s.tabForward(n)
	case 'Z':
		s.tabBack(n)
	case 'd':
		s.moveTo(s.x, n-1)
	case 'r':
		s.setRegion(n, s.arg(1, s.rows))
	case 's':
		s.saveCursor()
	case 'u':
		s.restoreCursor()
	default:
		return false
	}
	return true
}

// change carries out a sequence that edits the grid, if final names one.
func (s *Screen) change(final byte) bool {
	switch n := s.arg(0, 1); final {
	case 'J':
		s.eraseDisplay(s.arg(0, 0))
	case 'K':
		s.eraseLine(s.arg(0, 0))
	case '@':
		s.x = s.column()
		s.row().insert(s.x, n, s.cols, s.pen.bg)
	case 'P':
		s.x = s.column()
		s.row().remove(s.x, n, s.cols, s.pen.bg)
	case 'X':
		s.x = s.column()
		s.row().erase(s.x, min(s.x+n, s.cols), s.pen.bg)
	case 'L':
		if s.inRegion() {
			s.scrollDown(s.y, n)
			s.x = 0
		}
	case 'M':
		if s.inRegion() {
			s.unwrap(s.bottom)
			s.scrollUp(s.y, n, s.pen.bg, false)
			s.x = 0
		}
	case 'S':
		s.scrollUp(s.top, n, s.pen.bg, true)
	case 'T':
		s.scrollDown(s.top, n)
	case 'g':
		switch s.arg(0, 0) {
		case 0:
			s.setTabStop(false)
		case 3:
			s.tabs = make([]bool, s.cols)
		}
	default:
		return false
	}
	return true
}
