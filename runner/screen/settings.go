package screen

import "slices"

// maxStack bounds the stacks of titles and of keyboard flags.
const maxStack = 10

// settings is the state that a program selects besides the grid and the cursor.
// The zero value is a terminal that has just been reset.
type settings struct {
	insert, newline, noWrap, keypad bool

	modes       map[int]bool // those of inertModes that the program has set or reset
	mouse       int          // the mode that selects which mouse events are reported
	cursorShape int
	otherKeys   int // xterm's modifyOtherKeys

	title  string
	titles []string
	colors map[int]string // by palette index, or dynamicColor plus the OSC number
}

// inertModes are the private modes that a terminal has to be told of, but that
// change nothing in the grid.
var inertModes = []int{
	1,    // application cursor keys
	5,    // reverse video
	12,   // blinking cursor
	25,   // visible cursor
	1004, // focus events
	1005, // mouse reports in UTF-8
	1015, // in urxvt's form
	1006, // in SGR form
	1016, // in pixels
	1007, // the wheel sends arrow keys
	2004, // bracketed paste
	2031, // reports of a change between light and dark
}

// configure carries out a sequence that changes a setting, if cmd is one.
func (s *Screen) configure(cmd command) bool {
	switch b := s.active; cmd {
	case command{final: 'h'}, command{final: 'l'}:
		for _, p := range s.params {
			switch p.value {
			case 4:
				s.insert = cmd.final == 'h'
			case 20:
				s.newline = cmd.final == 'h'
			}
		}
	case command{'?', 0, 'h'}, command{'?', 0, 'l'}:
		for _, p := range s.params {
			s.setMode(p.value, cmd.final == 'h')
		}
	case command{0, ' ', 'q'}:
		s.cursorShape = s.arg(0, 0)
	case command{0, '!', 'p'}:
		s.softReset()
	case command{'>', 0, 'm'}:
		if s.arg(0, 4) == 4 {
			s.otherKeys = s.arg(1, 0)
		}
	case command{'>', 0, 'n'}:
		if s.arg(0, 0) == 4 {
			s.otherKeys = 0
		}
	case command{'>', 0, 'u'}:
		b.keyStack, b.keyFlags = push(b.keyStack, b.keyFlags), s.arg(0, 0)
	case command{'<', 0, 'u'}:
		if left := len(b.keyStack) - s.arg(0, 1); left >= 0 {
			b.keyStack, b.keyFlags = b.keyStack[:left], b.keyStack[left]
		} else {
			b.keyStack, b.keyFlags = nil, 0
		}
	case command{'=', 0, 'u'}:
		switch flags := s.arg(0, 0); s.arg(1, 1) {
		case 1:
			b.keyFlags = flags
		case 2:
			b.keyFlags |= flags
		case 3:
			b.keyFlags &^= flags
		}
	case command{final: 't'}:
		return s.stackTitle()
	default:
		return false
	}
	return true
}

func push[T any](stack []T, value T) []T {
	if len(stack) == maxStack {
		stack = slices.Delete(stack, 0, 1)
	}
	return append(stack, value)
}

// stackTitle carries out the window operations that push and pop the title.
func (s *Screen) stackTitle() bool {
	switch op, n := s.arg(0, 0), len(s.titles); {
	case op != 22 && op != 23:
		return false
	case s.arg(1, 0) == 1: // the icon's name alone
	case op == 22:
		s.titles = push(s.titles, s.title)
	case n > 0:
		s.title, s.titles = s.titles[n-1], s.titles[:n-1]
	}
	return true
}

// setMode is DECSET and DECRST.
func (s *Screen) setMode(mode int, on bool) {
	switch mode {
	case 6:
		s.origin = on
		s.moveTo(0, 0)
	case 7:
		s.noWrap = !on
	case 66:
		s.keypad = on
	case 9, 1000, 1002, 1003:
		s.mouse = 0
		if on {
			s.mouse = mode
		}
	case 47, 1047, 1049:
		s.switchBuffer(mode, on)
	case 1048:
		if on {
			s.saveCursor()
		} else {
			s.restoreCursor()
		}
	default:
		if slices.Contains(inertModes, mode) {
			if s.modes == nil {
				s.modes = map[int]bool{}
			}
			s.modes[mode] = on
		}
	}
}

// mode reports a private mode's state, and whether it is known at all.
func (s *Screen) mode(mode int) (on, known bool) {
	switch mode {
	case 6:
		return s.origin, true
	case 7:
		return !s.noWrap, true
	case 66:
		return s.keypad, true
	case 9, 1000, 1002, 1003:
		return s.mouse == mode, true
	case 47, 1047, 1049:
		return s.onAlt(), true
	case 2026:
		return false, true // synchronized output does no harm where it is missing
	}
	if on, set := s.modes[mode]; set {
		return on, true
	}
	return mode == 25, slices.Contains(inertModes, mode)
}

func (s *Screen) switchBuffer(mode int, toAlt bool) {
	switch {
	case toAlt && !s.onAlt():
		if mode == 1049 {
			s.saveCursor()
		}
		s.alt = buffer{grid: newGrid(s.rows)}
		s.active, s.altMode = &s.alt, mode
	case !toAlt:
		s.active, s.alt = &s.main, buffer{}
		s.x = s.column()
		if mode == 1049 {
			s.restoreCursor()
		}
	}
}

// softReset is DECSTR.
func (s *Screen) softReset() {
	s.cursor = cursor{x: s.x, y: s.y}
	s.active.saved = cursor{}
	s.top, s.bottom = 0, s.rows-1
	s.insert, s.noWrap, s.keypad = false, false, false
	delete(s.modes, 1)
	delete(s.modes, 25)
}
