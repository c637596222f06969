package screen

import "slices"

// index moves down a row, scrolling at the bottom of the region.
func (s *Screen) index(bg color) {
	switch {
	case s.y == s.bottom:
		s.scrollUp(s.top, 1, bg, true)
	case s.y < s.rows-1:
		s.y++
	}
}

func (s *Screen) reverseIndex() {
	s.x = s.column()
	switch {
	case s.y == s.top:
		s.scrollDown(s.top, 1)
	case s.y > 0:
		s.y--
	}
}

// scrollUp removes n rows at top, and adds blank ones at the region's bottom.
// With keep, rows that leave the top of the main screen become scrollback.
func (s *Screen) scrollUp(top, n int, bg color, keep bool) {
	region := s.active.grid[top : s.bottom+1]
	n = min(n, len(region))
	keep = keep && top == 0 && !s.onAlt()
	for _, r := range region[:n] {
		if keep {
			s.remember(r)
		}
		r.clear(s.cols, bg)
	}
	rotate(region, n)
	s.unwrap(top - 1)
}

// scrollDown adds n blank rows at top, and drops as many at the region's bottom.
func (s *Screen) scrollDown(top, n int) {
	region := s.active.grid[top : s.bottom+1]
	n = min(n, len(region))
	rotate(region, len(region)-n)
	for _, r := range region[:n] {
		r.clear(s.cols, s.pen.bg)
	}
	s.unwrap(top - 1)
	s.unwrap(s.bottom)
}

// rotate moves the first n rows to the end.
func rotate(rows []*row, n int) {
	if n == 1 {
		first := rows[0]
		rows[copy(rows, rows[1:])] = first
		return
	}
	slices.Reverse(rows[:n])
	slices.Reverse(rows[n:])
	slices.Reverse(rows)
}

// unwrap ends the line at row y, whose continuation is gone.
func (s *Screen) unwrap(y int) {
	if y >= 0 {
		s.active.grid[y].wrapped = false
	}
}

func (s *Screen) clearRows(from, to int) {
	for y := from; y < to; y++ {
		s.active.grid[y].clear(s.cols, s.pen.bg)
		s.unwrap(y - 1)
	}
}

// eraseLine is EL.
func (s *Screen) eraseLine(part int) {
	switch {
	case part == 2, part == 0 && s.x == 0, part == 1 && s.x >= s.cols-1:
		s.clearRows(s.y, s.y+1)
	case part == 0 && s.x < s.cols:
		s.row().erase(s.x, s.cols, s.pen.bg)
		s.unwrap(s.y)
	case part == 1:
		s.row().erase(0, s.x+1, s.pen.bg)
	}
}

// eraseDisplay is ED.
func (s *Screen) eraseDisplay(part int) {
	switch part {
	case 0:
		s.eraseLine(0)
		s.clearRows(s.y+1, s.rows)
	case 1:
		s.clearRows(0, s.y)
		s.eraseLine(1)
	case 2:
		s.clearRows(0, s.rows)
	case 3:
		s.history = history{}
	}
}

// moveTo is CUP, counting from 0.
func (s *Screen) moveTo(x, y int) {
	s.x = clamp(x, 0, s.cols-1)
	if s.origin {
		s.y = clamp(s.top+y, s.top, s.bottom)
	} else {
		s.y = clamp(y, 0, s.rows-1)
	}
}

// line is the cursor's row as CUP counts it, from 0.
func (s *Screen) line() int {
	if s.origin {
		return s.y - s.top
	}
	return s.y
}

// moveDown moves n rows down, or up, and stops at a margin that it meets.
func (s *Screen) moveDown(n int) {
	top, bottom := 0, s.rows-1
	if s.y >= s.top {
		top = s.top
	}
	if s.y <= s.bottom {
		bottom = s.bottom
	}
	s.x, s.y = s.column(), clamp(s.y+n, top, bottom)
}

func (s *Screen) inRegion() bool { return s.y >= s.top && s.y <= s.bottom }

func (s *Screen) wholeRegion() bool { return s.top == 0 && s.bottom == s.rows-1 }

// setRegion is DECSTBM, counting from 1.
func (s *Screen) setRegion(top, bottom int) {
	if bottom = min(bottom, s.rows); top < bottom {
		s.top, s.bottom = top-1, bottom-1
		s.moveTo(0, 0)
	}
}

func (s *Screen) saveCursor() {
	s.active.saved = s.cursor
	s.active.saved.x = s.column()
	s.active.saved.pen.link = 0
}

func (s *Screen) restoreCursor() {
	link := s.pen.link
	s.cursor = s.active.saved
	s.pen.link = link
	s.moveTo(s.x, s.line())
}

func (s *Screen) isTabStop(x int) bool {
	if s.tabs == nil {
		return x%8 == 0
	}
	return s.tabs[x]
}

func (s *Screen) setTabStop(on bool) {
	if s.tabs == nil {
		s.tabs = make([]bool, s.cols)
		for x := 8; x < s.cols; x += 8 {
			s.tabs[x] = true
		}
	}
	s.tabs[s.column()] = on
}

func (s *Screen) tabForward(n int) {
	for n > 0 && s.x < s.cols-1 {
		if s.x++; s.isTabStop(s.x) {
			n--
		}
	}
}

func (s *Screen) tabBack(n int) {
	for s.x = s.column(); n > 0 && s.x > 0; {
		if s.x--; s.isTabStop(s.x) {
			n--
		}
	}
}

// fillWithE is DECALN, the alignment pattern.
func (s *Screen) fillWithE() {
	text := slices.Repeat([]byte{'E'}, s.cols)
	for _, r := range s.active.grid {
		r.clear(s.cols, 0)
		r.write(0, text, style{})
	}
	s.top, s.bottom = 0, s.rows-1
	s.moveTo(0, 0)
}
