package screen

// tableBytes bounds a table. It holds some 2,500 hyperlinks of ordinary length.
const tableBytes = 384 << 10

// entryOverhead is about what a table spends on an entry besides its text. It
// also keeps the number of entries within 16 bits.
const entryOverhead = 64

// table numbers the strings that cells refer to. The empty string is 0.
type table struct {
	values []string
	ids    map[string]uint16
	bytes  int
}

func (t *table) get(id uint16) string {
	if id == 0 {
		return ""
	}
	return t.values[id-1]
}

func (t *table) add(value string) uint16 {
	id, known := t.ids[value]
	if known || value == "" {
		return id
	}
	if t.ids == nil {
		t.ids = map[string]uint16{}
	}
	t.values = append(t.values, value)
	t.bytes += len(value) + entryOverhead
	id = uint16(len(t.values))
	t.ids[value] = id
	return id
}

// addIfRoom is add, but it returns 0 for a new value when the table is full.
func (t *table) addIfRoom(value string) uint16 {
	if t.bytes > tableBytes {
		return t.ids[value]
	}
	return t.add(value)
}

// intern returns the number of value. A full table is first rebuilt from the
// references that visit reports. Those that do not fit in half of it are
// cleared, so that no output can force a rebuild for each new value.
func (t *table) intern(value string, visit func(func(*uint16))) uint16 {
	if t.bytes > tableBytes {
		old := *t
		*t = table{}
		visit(func(id *uint16) {
			if t.bytes < tableBytes/2 {
				*id = t.add(old.get(*id))
			} else {
				*id = t.ids[old.get(*id)]
			}
		})
	}
	return t.add(value)
}

func (s *Screen) visitCells(visit func(*cell)) {
	for _, grid := range [][]*row{s.alt.grid, s.main.grid} {
		for _, r := range grid {
			for x := range r.cells {
				visit(&r.cells[x])
			}
		}
	}
}

func (s *Screen) visitMarks(visit func(*uint16)) {
	s.visitCells(func(c *cell) { visit(&c.marks) })
}

func (s *Screen) visitLinks(visit func(*uint16)) {
	s.visitCells(func(c *cell) { visit(&c.style.link) })
}
