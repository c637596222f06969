package screen

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/e2e/testkit"
)

// describe spells out all state that a snapshot has to carry.
func describe(s *Screen) string {
	var b strings.Builder
	for _, buffer := range []*buffer{&s.main, &s.alt} {
		fmt.Fprintln(&b, "buffer", buffer.saved, buffer.keyFlags, buffer.keyStack)
		for _, r := range buffer.grid {
			cells := make([]cell, s.cols)
			for x := range cells {
				cells[x] = r.at(x)
			}
			fmt.Fprintf(&b, "%q %v\n", s.appendCells(nil, cells), r.wrapped && r != buffer.grid[s.rows-1])
		}
	}
	for l := range s.lines(true, nil) {
		fmt.Fprintf(&b, "%q %v\n", strings.TrimRight(string(l.appendText(nil)), " "), l.wrapped)
	}
	c := s.cursor
	c.pen.link = 0
	fmt.Fprintln(&b, c, s.links.get(s.pen.link), s.top, s.bottom, s.tabs)
	fmt.Fprintln(&b, s.insert, s.newline, s.noWrap, s.keypad, s.mouse, s.cursorShape, s.otherKeys, s.title, s.titles, s.colors)
	for _, mode := range inertModes {
		on, _ := s.mode(mode)
		fmt.Fprint(&b, on, " ")
	}
	return b.String()
}

// generator writes seeded random output.
type generator struct {
	*rand.Rand
	cols, rows int
}

func newGenerator(seed int) generator {
	r := rand.New(rand.NewPCG(uint64(seed), 0))
	return generator{r, 12 + r.IntN(20), 4 + r.IntN(6)}
}

func (g generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g generator) text(words ...string) string {
	var b strings.Builder
	for range 1 + g.IntN(12) {
		b.WriteString(g.pick(words...))
	}
	return b.String()
}

func (g generator) position() string {
	return fmt.Sprintf(csi+"%d;%dH", 1+g.IntN(g.rows), 1+g.IntN(g.cols))
}

func (g generator) sgr() string {
	return csi + g.pick("", "0", "1", "2", "3", "4", "4:3", "5", "7", "8", "9", "53", "22", "24", "27", "31", "94", "42", "103",
		"39", "49", "38;5;200", "48;5;17", "38;2;1;2;3", "48:2::9:8:7", "58;5;9", "58:2::4:5:6") + "m"
}

func (g generator) setting() string {
	return g.pick(
		csi+"?"+g.pick("1", "25", "1000", "1002", "1003", "1004", "1005", "1006", "2004")+g.pick("h", "l"),
		g.pick("\x1b=", "\x1b>", csi+"4 q", csi+">4;2m"),
		"\x1b]2;"+g.text("title ", "✳", "é")+g.pick("\a", st),
		g.pick(csi+"c", csi+"6n", "\x1b]11;?\a"),
	)
}

// anything returns a piece of output, well formed or not.
func (g generator) anything() string {
	switch g.IntN(12) {
	case 0, 1, 2:
		return g.text("a", "word ", "0123456789", "日本", "e\u0301", "😀", "\t", "\xff", "\xe6\x97")
	case 3:
		return g.pick("\r", "\n", "\r\n", "\r\n", "\b", "\x0e", "\x0f", "\x18")
	case 4:
		return g.position()
	case 5:
		return g.sgr()
	case 6:
		return g.setting()
	case 7, 8:
		return csi + g.pick("", "0", "1", "2", "3", "7", "999") + string("@ABCDEFGIJKLMPSTXZbdgsu"[g.IntN(23)])
	case 9:
		return g.pick("\x1b7", "\x1b8", "\x1bD", "\x1bE", "\x1bH", "\x1bM", "\x1b(0", "\x1b(B", "\x1b)0",
			fmt.Sprintf(csi+"%d;%dr", g.IntN(g.rows), g.IntN(g.rows+1)))
	case 10:
		return csi + g.pick("?6", "?7", "?47", "?1047", "?1048", "?1049", "4", "20") + g.pick("h", "l")
	}
	return g.pick("\x1b", csi+"3", csi+"6\rn", csi+"1 2", "\x1b]2;open", "\x1b]11;?", "\x1bPq#0", st, csi+"!p", "\x1bc", "\x1b#8",
		csi+">3u", csi+"<u", csi+"=8;2u", csi+"22t", csi+"23t", "\x1b]4;1;#102030;2;?\a", "\x1b]104\a",
		"\x1b]8;id=1;http://a\a", "\x1b]8;;\a", "\x1b]52;c;"+strings.Repeat("A", maxSequence))
}

func (g generator) output(pieces int, piece func() string) []byte {
	var output []byte
	for range pieces {
		output = append(output, piece()...)
	}
	return output
}

// checkAttach has one terminal watch all output and another attach at cut.
func checkAttach(t *testing.T, s *Screen, output []byte, cut int) {
	t.Helper()
	watched, attached := New(s.Size()), New(s.Size())
	show := func(terminal *Screen, out []byte) {
		_, answer := terminal.Feed(out)
		require.Empty(t, string(answer), "a query reached a terminal")
	}
	show(watched, s.Snapshot(true))
	out, _ := s.Feed(output[:cut])
	show(watched, out)
	// The one that attaches has been left in a mess by something else.
	show(attached, []byte("junk\x1b[>1u\x1b[?1049;6;1003h\x1b[2;3r\x1b[4h\x1b[41m\x1b(0\x1b[?7l\x1b]0"))
	attached.history = history{}
	show(attached, s.Snapshot(true))
	if !s.holding() || !s.interrupts { // or the watcher has yet to see the ESC that ends a string
		require.Equal(t, describe(watched), describe(attached), "at the attach after %q", output[:cut])
	}

	out, _ = s.Feed(append(output[cut:len(output):len(output)], st...))
	show(watched, out)
	show(attached, out)
	require.Equal(t, describe(s), describe(watched), "what was passed on of %q", output)
	require.Equal(t, describe(s), describe(attached), "after %q and then %q", output[:cut], output[cut:])
}

func TestAttachAtAnyByte(t *testing.T) {
	seeds := 120
	if testkit.Soak() {
		seeds = 30000
	}
	for seed := range seeds {
		g := newGenerator(seed)
		s := New(g.cols, g.rows)
		if seed%3 == 0 {
			s.Feed(append(g.output(40, g.anything), st...))
			s.Resize(1+g.IntN(30), 1+g.IntN(10))
		}
		output := g.output(5+seed%80, g.anything)
		checkAttach(t, s, output, g.IntN(len(output)+1))
	}
}

func FuzzAttach(f *testing.F) {
	for seed := range 8 {
		g := newGenerator(seed)
		f.Add(g.output(20, g.anything), uint(seed*11), uint8(g.cols), uint8(g.rows))
	}
	f.Fuzz(func(t *testing.T, output []byte, cut uint, cols, rows uint8) {
		s := New(int(cols%40), int(rows%12))
		checkAttach(t, s, output, int(cut%uint(len(output)+1)))
		s.Resize(int(rows%40), int(cols%12))
		s.Feed(output)
		require.NotContains(t, s.Text(true), "\x1b")
		require.LessOrEqual(t, len(s.seq), maxSequence)
	})
}
