package screen

import (
	"encoding/binary"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi/parser"
)

const (
	bel = 0x07
	can = 0x18
	sub = 0x1a
	esc = 0x1b
	del = 0x7f

	csi = "\x1b["
	st  = "\x1b\\"

	// maxSequence bounds what is kept of one escape sequence. Longer ones
	// (images, clipboard contents) pass through without being interpreted.
	maxSequence = 4096
)

// input is the parser's state. The transitions of escape and control sequences
// come from x/ansi's table. Text and control strings are scanned here, in runs,
// and as UTF-8: the table would end a title at the 0x9c inside "✳".
type input struct {
	state   parser.State
	partial []byte // the start of a UTF-8 character
	params  []param

	// The sequence that is being read. It is held back from the output until it
	// is known not to be a query, unless it is too long or has a control inside.
	seq        []byte
	released   bool
	opaque     bool // too long or malformed: it passes through and means nothing here
	sawEscape  bool // in a control string, the last byte was ESC
	interrupts bool // its ESC also ends something unfinished before it

	// One call of Feed.
	data   []byte // what was held back, then the new bytes
	start  int    // where seq starts in data
	copied int    // how much of data has been dealt with in edited
	joined []byte
	edited []byte
	answer []byte
}

// Feed takes the next output of the program. It returns what to pass on to
// terminals, and what to write to the program's input. Both are valid until the
// next call, and out may share memory with p.
//
// Every query is answered here and left out of out. So the program gets exactly
// one answer however many terminals watch, and no replay asks again. To that
// end, an unfinished escape sequence is held back until a later call.
func (s *Screen) Feed(p []byte) (out, answer []byte) {
	if len(p) < maxSequence && cap(s.joined)+cap(s.edited)+cap(s.answer) > 4*maxSequence {
		s.joined, s.edited, s.answer = nil, nil, nil // the burst is over
	}
	s.data, s.start, s.copied = p, 0, 0
	s.edited, s.answer = s.edited[:0], s.answer[:0]
	if s.holding() {
		s.joined = append(append(s.joined[:0], s.seq...), p...)
		s.data = s.joined
	}
	for i := len(s.data) - len(p); i < len(s.data); {
		switch s.state {
		case parser.GroundState:
			i = s.scanText(i)
		case parser.OscStringState, parser.DcsStringState:
			i = s.scanString(i)
		default:
			i = s.scanSequence(i)
		}
	}
	out, s.data = s.data, nil
	if s.holding() {
		out = out[:s.start]
	}
	if s.copied > 0 {
		s.edited = append(s.edited, out[s.copied:]...)
		out = s.edited
	}
	return out, s.answer
}

// Flush returns what Feed has held back. Call it when the output ends.
func (s *Screen) Flush() []byte {
	if !s.holding() {
		return nil
	}
	s.released = true
	return append([]byte(nil), s.seq...)
}

func (s *Screen) holding() bool { return s.state != parser.GroundState && !s.released }

// scanText reads from data[i] to the next escape sequence. Like the other scan
// methods, it returns where to go on.
func (s *Screen) scanText(i int) int {
	data := s.data
	for i < len(data) {
		switch b := data[i]; {
		case b == esc:
			s.begin(i, len(s.partial) > 0)
			s.partial = s.partial[:0]
			return i + 1
		case len(s.partial) > 0:
			if utf8.RuneStart(b) {
				s.partial = s.partial[:0]
				s.print(utf8.RuneError)
				continue
			}
			s.partial = append(s.partial, b)
			if i++; utf8.FullRune(s.partial) {
				r, size := utf8.DecodeRune(s.partial)
				s.print(r)
				for range s.partial[size:] {
					s.print(utf8.RuneError)
				}
				s.partial = s.partial[:0]
			}
		case b < ' ' || b == del:
			s.control(b)
			i++
		case b < utf8.RuneSelf:
			n := printable(data[i:])
			s.printASCII(data[i : i+n])
			i += n
		default:
			r, size := utf8.DecodeRune(data[i:])
			if size == 1 && !utf8.FullRune(data[i:i+1]) {
				s.partial = append(s.partial, b)
			} else {
				s.print(r)
			}
			i += size
		}
	}
	return i
}

// printable returns the length of the printable ASCII that p starts with.
func printable(p []byte) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	n := 0
	for ; n+8 <= len(p); n += 8 {
		// A high bit appears if any of the eight bytes is below ' ' or above '~'.
		if w := binary.LittleEndian.Uint64(p[n:]); ((w-' '*ones)|(w+ones)|w)&highs != 0 {
			break
		}
	}
	for n < len(p) && p[n] >= ' ' && p[n] < del {
		n++
	}
	return n
}

// begin starts a sequence at the ESC in data[i].
func (s *Screen) begin(i int, interrupts bool) {
	s.state, s.start, s.interrupts = parser.EscapeState, i, interrupts
	if interrupts {
		s.last = 0
	}
	s.seq = append(s.seq[:0], esc)
	s.released, s.opaque, s.sawEscape = false, false, false
}

func (s *Screen) keep(p []byte) {
	if s.opaque || len(s.seq)+len(p) > maxSequence {
		s.opaque, s.released = true, true
		return
	}
	s.seq = append(s.seq, p...)
}

func (s *Screen) scanSequence(i int) int {
	for ; i < len(s.data); i++ {
		b := s.data[i]
		switch {
		case b == esc:
			s.begin(i, true)
			continue
		case b == can, b == sub:
			s.state, s.last = parser.GroundState, 0
			return i + 1
		case b < ' ', b >= del:
			s.released = true
			s.control(b)
			continue
		}
		s.keep(s.data[i : i+1])
		next, action := parser.Table.Transition(s.state, b)
		switch next {
		case parser.GroundState:
			if action != parser.DispatchAction {
				// A parameter after an intermediate: ignore up to the final byte.
				s.opaque, s.released = true, true
				continue
			}
			s.finish(i + 1)
			return i + 1
		case parser.OscStringState:
			s.state, s.opaque = next, s.released
			return i + 1
		case parser.DcsEntryState, parser.SosStringState, parser.PmStringState, parser.ApcStringState:
			s.state, s.opaque = parser.DcsStringState, s.released // all four end alike
			return i + 1
		}
		s.state = next
	}
	return i
}

func (s *Screen) scanString(i int) int {
	if s.sawEscape {
		return s.endString(i)
	}
	for j := i; j < len(s.data); j++ {
		switch b := s.data[j]; {
		case b == can, b == sub:
			s.state, s.last = parser.GroundState, 0
			return j + 1
		case b == esc:
			s.keep(s.data[i : j+1])
			if s.sawEscape = true; s.opaque {
				s.begin(j, true)
			}
			return j + 1
		case b == bel && s.state == parser.OscStringState:
			s.keep(s.data[i : j+1])
			s.finish(j + 1)
			return j + 1
		}
	}
	s.keep(s.data[i:])
	return len(s.data)
}

// endString reads the byte after an ESC in a control string. Any ESC ends the
// string, and unless it is part of ST it starts the next sequence.
func (s *Screen) endString(i int) int {
	if s.data[i] == '\\' {
		s.keep(s.data[i : i+1])
		s.finish(i + 1)
		return i + 1
	}
	s.finish(i - 1)
	s.begin(i-1, true)
	return i
}

// finish carries out the sequence that ends before data[end].
func (s *Screen) finish(end int) {
	state := s.state
	s.state = parser.GroundState
	var edit outputEdit
	switch {
	case s.opaque:
	case state == parser.OscStringState:
		edit = s.osc(splitString(s.seq))
	case state == parser.DcsStringState:
		body, _ := splitString(s.seq)
		edit = s.controlString(s.seq[1], body)
	case state == parser.EscapeState, state == parser.EscapeIntermediateState:
		edit = s.escape(s.seq[1:])
	default:
		edit = s.controlSequence(s.seq[2:])
	}
	s.last = 0
	if !edit.cut {
		return
	}
	from := s.start
	if s.released {
		from = end - 1 // terminals have seen the rest, so it can only be cancelled
	}
	s.edited = append(s.edited, s.data[s.copied:from]...)
	if s.released || s.interrupts {
		s.edited = append(s.edited, st...)
	}
	s.edited = append(s.edited, edit.instead...)
	s.copied = end
}

// outputEdit says what terminals get for a sequence. Zero passes it on as it is.
type outputEdit struct {
	cut     bool
	instead string
}

// splitString returns a control string's content, and the terminator to answer with.
func splitString(seq []byte) (body, terminator string) {
	switch n := len(seq); seq[n-1] {
	case bel:
		return string(seq[2 : n-1]), "\a"
	case esc:
		return string(seq[2 : n-1]), st
	default:
		return string(seq[2 : n-2]), st
	}
}

// appendUnfinished appends what brings a terminal's parser into the state of one
// that has seen all output so far.
func (s *Screen) appendUnfinished(buf []byte) []byte {
	switch {
	case s.state == parser.GroundState:
		return append(buf, s.partial...)
	case !s.released:
		return buf
	case !s.opaque:
		return append(buf, s.seq...)
	}
	// The start is gone, so open something of the same kind that means nothing.
	switch s.state {
	case parser.OscStringState:
		buf = append(buf, "\x1b]999999;"...)
	case parser.DcsStringState:
		buf = append(buf, "\x1bX"...)
	case parser.EscapeIntermediateState:
		buf = append(buf, "\x1b///"...)
	default:
		buf = append(buf, csi+"/0"...)
	}
	return buf
}
