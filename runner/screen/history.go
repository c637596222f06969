package screen

import "iter"

const (
	historyLines = 2000
	// historyBytes is reached first only when lines average over 1 KiB, as
	// they do when every cell has a colour of its own.
	historyBytes = 2 << 20
)

// history is the scrollback: a ring of the lines that left the main screen.
type history struct {
	ring         []line // grows on demand, up to historyLines
	first, count int
	bytes        int // capacity held by the lines' data
	pushed       int // lines ever added
}

// spare makes room for a line, and returns a buffer to encode it into.
func (h *history) spare() []byte {
	if h.count < historyLines {
		return nil
	}
	return h.dropOldest()[:0]
}

// push adds a line. A call of spare comes first.
func (h *history) push(l line) {
	if i := (h.first + h.count) % historyLines; i < len(h.ring) {
		h.ring[i] = l
	} else {
		h.ring = append(h.ring, l)
	}
	h.count++
	h.pushed++
	h.bytes += cap(l.data)
	for h.bytes > historyBytes {
		h.dropOldest()
	}
}

func (h *history) dropOldest() []byte {
	data := h.ring[h.first].data
	h.ring[h.first].data = nil
	h.first = (h.first + 1) % historyLines
	h.count--
	h.bytes -= cap(data)
	return data
}

// remember adds a row of the main screen to the scrollback.
func (s *Screen) remember(r *row) {
	buf := s.history.spare()
	if cap(buf) > 2*s.cols+64 && r.plain() {
		buf = nil // or a few long lines would crowd out the short ones that reuse them
	}
	s.history.push(s.encode(buf, r))
}

// lines yields the scrollback, if asked for, and then the rows of grid. A line's
// data is valid until the next is yielded.
func (s *Screen) lines(scrollback bool, grid []*row) iter.Seq[line] {
	h := s.history
	return func(yield func(line) bool) {
		for i := 0; scrollback && i < h.count; i++ {
			if !yield(h.ring[(h.first+i)%historyLines]) {
				return
			}
		}
		var l line
		for _, r := range grid {
			if l = s.encode(l.data[:0], r); !yield(l) {
				return
			}
		}
	}
}
