package screen

import (
	"bytes"
	"slices"
	"unicode/utf8"
)

// cell is one position of the grid. It holds no pointer, so that the garbage
// collector never scans a grid.
type cell struct {
	r     rune   // 0 in the right half of a wide character
	marks uint16 // in Screen.marks
	wide  bool
	style style
}

// set writes field by field, which is several times faster than copying a cell
// that has only just been put together.
func (c *cell) set(r rune, pen style) {
	c.r, c.marks, c.wide, c.style = r, 0, false, pen
}

var blank = cell{r: ' '}

// row is one line of the grid; what lies beyond its end is blank. Most rows only
// ever hold unstyled ASCII. They keep it in text, where writing and scrolling are
// plain copies, and anything else first expands them into cells.
type row struct {
	text    []byte
	cells   []cell
	wrapped bool // the text goes on in the next row
}

func newGrid(rows int) []*row {
	grid := make([]*row, rows)
	for y := range grid {
		grid[y] = new(row)
	}
	return grid
}

func (r *row) plain() bool { return len(r.cells) == 0 }

func (r *row) width() int { return len(r.text) + len(r.cells) }

func (r *row) at(x int) cell {
	switch {
	case x < len(r.cells):
		return r.cells[x]
	case x < len(r.text):
		return cell{r: rune(r.text[x])}
	}
	return blank
}

// expand turns the row into at least n cells.
func (r *row) expand(n int) {
	if len(r.cells) >= max(n, 1) {
		return
	}
	r.cells = slices.Grow(r.cells, max(n, len(r.text))-len(r.cells))
	for _, b := range r.text {
		r.cells = append(r.cells, cell{r: rune(b)})
	}
	r.text = r.text[:0]
	for len(r.cells) < n {
		r.cells = append(r.cells, blank)
	}
}

// split blanks a wide character that lies across the left edge of column x.
func (r *row) split(x int) {
	if x > 0 && x < len(r.cells) && r.cells[x].r == 0 {
		r.cells[x-1], r.cells[x] = blank, blank
	}
}

// span returns the cells from one column up to another, which the caller must
// overwrite or remove.
func (r *row) span(from, to int) []cell {
	r.expand(from)
	r.split(from)
	r.split(to)
	if n := len(r.cells); n < to {
		r.cells = slices.Grow(r.cells, to-n)[:to]
	}
	return r.cells[from:to]
}

// write puts printable ASCII at column x.
func (r *row) write(x int, text []byte, pen style) {
	if !r.plain() || pen != (style{}) {
		cells := r.span(x, x+len(text))
		for i, b := range text {
			cells[i].set(rune(b), pen)
		}
		return
	}
	for len(r.text) < x {
		r.text = append(r.text, ' ')
	}
	if x < len(r.text) {
		text = text[copy(r.text[x:], text):]
	}
	r.text = append(r.text, text...)
}

// truncate drops everything from column x on.
func (r *row) truncate(x int) {
	r.split(x)
	r.text = r.text[:min(x, len(r.text))]
	r.cells = r.cells[:min(x, len(r.cells))]
}

// erase blanks the cells from one column up to another.
func (r *row) erase(from, to int, bg color) {
	if bg == 0 && to >= r.width() {
		r.truncate(from)
		return
	}
	cells := r.span(from, to)
	for i := range cells {
		cells[i] = cell{r: ' ', style: style{bg: bg}}
	}
}

func (r *row) clear(cols int, bg color) {
	r.text, r.cells, r.wrapped = r.text[:0], r.cells[:0], false
	if bg != 0 {
		r.erase(0, cols, bg)
	}
}

// insert opens n blank cells at column x.
func (r *row) insert(x, n, cols int, bg color) {
	n = min(n, cols-x)
	r.truncate(cols - n)
	r.split(x)
	end := max(r.width(), x)
	r.expand(end + n)
	copy(r.cells[x+n:], r.cells[x:end])
	for i := range n {
		r.cells[x+i] = cell{r: ' ', style: style{bg: bg}}
	}
}

// remove closes n cells at column x.
func (r *row) remove(x, n, cols int, bg color) {
	n = min(n, cols-x)
	r.span(x, x+n)
	r.cells = slices.Delete(r.cells, x, x+n)
	r.erase(cols-n, cols, bg)
}

// line is a row as the bytes that draw it, starting and ending with the default
// pen. It is several times smaller than cells, and it needs no table.
type line struct {
	data       []byte
	width      int16 // columns that data moves the cursor by
	wrapped    bool
	startsWide bool
	fill       color // the background from there to the right edge
}

// encode returns r as a line whose data is appended to buf.
func (s *Screen) encode(buf []byte, r *row) line {
	if r.plain() {
		text := r.text
		if !r.wrapped {
			for len(text) > 0 && text[len(text)-1] == ' ' {
				text = text[:len(text)-1]
			}
		}
		return line{data: append(buf, text...), width: int16(len(text)), wrapped: r.wrapped}
	}
	cells, fill := r.cells, color(0)
	if !r.wrapped {
		fill = r.at(s.cols - 1).style.bg
		for len(cells) > 0 && cells[len(cells)-1] == (cell{r: ' ', style: style{bg: fill}}) {
			cells = cells[:len(cells)-1]
		}
		if len(cells) == s.cols {
			fill = 0
		}
	}
	return line{
		data:       s.appendCells(buf, cells),
		width:      int16(len(cells)),
		wrapped:    r.wrapped,
		startsWide: r.cells[0].wide,
		fill:       fill,
	}
}

func (s *Screen) appendCells(buf []byte, cells []cell) []byte {
	var pen style
	for i := range cells {
		c := &cells[i]
		if c.r == 0 {
			continue
		}
		if c.style != pen {
			buf = s.appendPen(buf, pen, c.style)
			pen = c.style
		}
		buf = utf8.AppendRune(buf, c.r)
		if c.marks != 0 {
			buf = append(buf, s.marks.get(c.marks)...)
		}
	}
	return s.appendPen(buf, pen, style{})
}

// appendText appends the line without its escape sequences, which are only ever
// SGR and OSC 8.
func (l line) appendText(buf []byte) []byte {
	for data := l.data; ; {
		text, rest, found := bytes.Cut(data, []byte{esc})
		buf = append(buf, text...)
		if !found {
			return buf
		}
		end := "m"
		if rest[0] == ']' {
			end = st
		}
		_, data, _ = bytes.Cut(rest, []byte(end))
	}
}
