// Package screen is the terminal emulator inside a session's holder. It follows
// a program's output so that a terminal which attaches later can be drawn as if
// it had watched all along, and it answers the program's terminal queries.
//
// It shows nothing itself, and it stays bounded on any input. Where terminals
// differ, it does what xterm.js and tmux agree on, and otherwise what xterm does.
package screen

// maxSize is the most columns or rows that a screen has.
const maxSize = 1000

// Screen is the state of one terminal. It is not safe for concurrent use.
type Screen struct {
	cols, rows int

	main, alt buffer
	active    *buffer
	altMode   int // the private mode that switched to alt
	history   history
	marks     table // combining characters
	links     table // the parameters and address of each hyperlink

	cursor
	top, bottom int    // the scroll region, both rows included
	tabs        []bool // nil until the program changes the stops
	last        rune   // what REP repeats; 0 after anything but text
	settings

	light   bool // the background of the user's terminal
	aligned bool // see alignment

	input
}

// buffer is the main or the alternate screen.
type buffer struct {
	grid     []*row
	saved    cursor
	keyFlags int   // kitty keyboard protocol
	keyStack []int // the flags that a pop returns to
}

// cursor is all that DECSC saves.
type cursor struct {
	x, y     int // x equals the width while a wrap is pending
	pen      style
	origin   bool
	graphics [2]bool // whether G0 and G1 are the line-drawing set
	shift    int     // which of the two is in use
}

// New returns an empty screen. Sizes are brought into the range 1 to 1000.
func New(cols, rows int) *Screen {
	s := &Screen{cols: clamp(cols, 1, maxSize), rows: clamp(rows, 1, maxSize)}
	s.reset()
	return s
}

// Size returns the number of columns and rows.
func (s *Screen) Size() (cols, rows int) { return s.cols, s.rows }

// reset is RIS. Like xterm's, it keeps the scrollback and the title.
func (s *Screen) reset() {
	s.main, s.alt = buffer{grid: newGrid(s.rows)}, buffer{}
	s.active = &s.main
	s.cursor = cursor{}
	s.top, s.bottom = 0, s.rows-1
	s.tabs = nil
	s.settings = settings{title: s.title, titles: s.titles}
}

func (s *Screen) onAlt() bool { return s.active == &s.alt }

func (s *Screen) row() *row { return s.active.grid[s.y] }

// column is the cursor's column, the last one while a wrap is pending.
func (s *Screen) column() int { return min(s.x, s.cols-1) }

func clamp(n, low, high int) int { return max(low, min(n, high)) }
