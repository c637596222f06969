package screen

// Resize changes the size, which is brought into the range 1 to 1000. The main
// screen and the scrollback are wrapped anew, so that a visit from a phone cuts
// no text off. The alternate screen is cropped: its program will redraw it.
func (s *Screen) Resize(cols, rows int) {
	cols, rows = clamp(cols, 1, maxSize), clamp(rows, 1, maxSize)
	if cols == s.cols && rows == s.rows {
		return
	}
	follow := &s.cursor
	if s.onAlt() {
		follow = &s.main.saved
		s.cropAlt(cols, rows)
	}
	s.reflow(cols, rows, follow)
	for _, saved := range []*cursor{&s.main.saved, &s.alt.saved} {
		saved.x, saved.y = min(saved.x, cols-1), min(saved.y, rows-1)
	}
	if cols != s.cols {
		s.tabs = nil
	}
	s.cols, s.rows = cols, rows
	s.top, s.bottom = 0, rows-1
}

func (s *Screen) cropAlt(cols, rows int) {
	above := max(s.y+1-rows, 0)
	grid := newGrid(rows)
	copy(grid, s.alt.grid[above:])
	for _, r := range grid {
		r.truncate(cols)
		r.wrapped = r.wrapped && cols == s.cols
	}
	s.alt.grid = grid
	s.x, s.y = min(s.x, cols-1), s.y-above
}

// reflow prints the scrollback and the main screen on a screen of the new size,
// takes over the result, and keeps c on the character that it was on.
func (s *Screen) reflow(cols, rows int, c *cursor) {
	next := New(cols, rows)
	used := len(s.main.grid)
	for used > c.y+1 && s.encode(nil, s.main.grid[used-1]).width == 0 {
		used--
	}

	var previous line
	printed := 0
	put := func(l line) {
		if previous.wrapped {
			next.Feed(s.padding(previous, l))
		} else if printed > 0 {
			next.Feed([]byte("\r\n"))
		}
		next.Feed(l.data)
		if l.fill != 0 {
			next.Feed(s.appendFill(nil, l.fill))
		}
		previous = l
		printed++
	}
	for l := range s.lines(true, s.main.grid[:c.y]) {
		put(l)
	}

	// The cursor's row goes in two parts, to see where the second one starts.
	r := s.main.grid[c.y]
	r.expand(max(c.x, 1))
	split := c.x
	if r.at(split).r == 0 {
		split--
	}
	whole := s.encode(nil, r)
	put(line{data: s.appendCells(nil, r.cells[:split]), startsWide: whole.startsWide})
	x, y := next.x, next.history.pushed+next.y
	if rest := r.cells[split:max(split, int(whole.width))]; len(rest) > 0 {
		if x == cols || x == cols-1 && rest[0].wide {
			x, y = 0, y+1
		}
		next.Feed(s.appendCells(nil, rest))
	}
	if whole.fill != 0 {
		next.Feed(s.appendFill(nil, whole.fill))
	}
	previous = whole

	// Rows below the cursor are dropped sooner than it is scrolled out of sight.
	for l := range s.lines(false, s.main.grid[c.y+1:used]) {
		if next.y == rows-1 && next.history.pushed >= y {
			break
		}
		put(l)
	}
	c.x, c.y = x, clamp(y-next.history.pushed, 0, rows-1)

	s.adopt(next)
}

// adopt takes over the main screen of other, and with it the tables that its
// cells refer to.
func (s *Screen) adopt(other *Screen) {
	link := s.links.get(s.pen.link)
	for _, r := range s.alt.grid {
		for x := range r.cells {
			c := &r.cells[x]
			c.marks = other.marks.addIfRoom(s.marks.get(c.marks))
			c.style.link = other.links.addIfRoom(s.links.get(c.style.link))
		}
	}
	s.main.grid, s.history = other.main.grid, other.history
	s.marks, s.links = other.marks, other.links
	s.pen.link = s.links.addIfRoom(link)
}
