package screen

import (
	"bytes"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func fed(cols, rows int, output ...string) *Screen {
	s := New(cols, rows)
	for _, part := range output {
		s.Feed([]byte(part))
	}
	return s
}

func TestText(t *testing.T) {
	for name, c := range map[string]struct{ output, want string }{
		"nothing":             {"", ""},
		"wrap and scroll":     {"abcdefgh\r\n1\r\n2", "abcde\nfgh\n1\n2\n"},
		"a full row":          {"abcde\r\nf", "abcde\nf\n"},
		"styles and links":    {"\x1b[1;31ma\x1b]8;;http://m\x1b\\b\x1b]8;;\ac", "abc\n"},
		"wide at the edge":    {"abcd日本", "abcd\n日本\n"},
		"half of a wide":      {"日本\x1b[2Gx", " x本\n"},
		"combining":           {"abcde\u0301f", "abcde\u0301\nf\n"},
		"invalid UTF-8":       {"a\xffb\xe6\x97c", "a\ufffdb\ufffdc\n"},
		"line drawing":        {"\x1b(0lqk\x1b(Bq", "┌─┐q\n"},
		"repeat":              {"a\x1b[3b", "aaaa\n"},
		"0x9c inside a title": {"\x1b]0;✳ title\ax", "x\n"},
		"alternate screen":    {"1\r\n2\r\n3\r\n4\x1b[?1049h\x1b[Halt", "alt\n"},
		"erased scrollback":   {"1\r\n2\r\n3\r\n4\x1b[3J", "2\n3\n4\n"},
	} {
		assert.Equal(t, c.want, fed(5, 3, c.output).Text(true), name)
	}
	assert.Equal(t, "2\n3\n4\n", fed(5, 3, "1\r\n2\r\n3\r\n4").Text(false))
}

func TestEachQueryIsAnsweredOnceAndReachesNoTerminal(t *testing.T) {
	for query, want := range map[string]string{
		"\x1b[c":                   "\x1b[?62;22c",
		"\x1bZ":                    "\x1b[?62;22c",
		"\x1b[>c":                  "\x1b[>1;10;0c",
		"\x1b[5n":                  "\x1b[0n",
		"\x1b[6n":                  "\x1b[24;3R",
		"\x1b[?6n":                 "\x1b[?24;3;1R",
		"\x1b[18t":                 "\x1b[8;24;80t",
		"\x1b[21t":                 "",
		"\x1b[>q":                  "\x1bP>|farhand\x1b\\",
		"\x1b[?u":                  "\x1b[?5u",
		"\x1b[?2004$p":             "\x1b[?2004;1$y",
		"\x1b[?1000$p":             "\x1b[?1000;2$y",
		"\x1b[?69$p":               "\x1b[?69;0$y",
		"\x1b[?996n":               "\x1b[?997;2n",
		"\x1b]10;?\a":              "\x1b]10;rgb:0000/0000/0000\a",
		"\x1b]11;?\x1b\\":          "\x1b]11;rgb:ffff/ffff/ffff\x1b\\",
		"\x1b]4;1;?;196;?\a":       "\x1b]4;1;rgb:cdcd/0000/0000\a\x1b]4;196;rgb:ffff/0000/0000\a",
		"\x1b]52;c;?\a":            "\x1b]52;c;\a",
		"\x1bP$qm\x1b\\":           "\x1bP1$r0;1;31m\x1b\\",
		"\x1bP+q544e\x1b\\":        "\x1bP0+r\x1b\\",
		"\x1b_Gi=1,a=q;AAAA\x1b\\": "",
	} {
		output := "ab" + query + "cd"
		for split := range len(output) {
			s := fed(80, 24, "\x1b[24H\x1b[?2004h\x1b[>5u\x1b[1;31m")
			s.SetLight()
			var shown, answers string
			for _, part := range []string{output[:split], output[split:]} {
				out, answer := s.Feed([]byte(part))
				shown, answers = shown+string(out), answers+string(answer)
			}
			require.Equal(t, "abcd", shown, "%q split at %d", query, split)
			require.Equal(t, want, answers, "%q split at %d", query, split)
			_, again := New(80, 24).Feed(s.Snapshot(true))
			require.Empty(t, again, "a snapshot asks nothing")
		}
		// A terminal in cooked mode echoes the answer. That must not start a loop.
		_, again := New(80, 24).Feed([]byte(want))
		assert.Empty(t, again, "the answer to %q", query)
	}
}

func TestAllElsePassesUnchanged(t *testing.T) {
	image := "\x1bPq" + strings.Repeat("#0~", 2*maxSequence) + st
	output := "a\x1b[1m日\xff\x1b[3\n1m\x1b]52;c;aGk=\a" + image + "\x1b[?2026h\x1b[1"
	for _, size := range []int{1, 7, len(output)} {
		s := New(80, 24)
		var shown []byte
		for rest := []byte(output); len(rest) > 0; rest = rest[min(size, len(rest)):] {
			out, _ := s.Feed(rest[:min(size, len(rest))])
			shown = append(shown, out...)
		}
		require.Equal(t, output, string(shown)+string(s.Flush()))
	}
}

func TestFirstCursorReportIsTrueOfATerminalThatStartedLower(t *testing.T) {
	local := fed(20, 6, "one\r\ntwo\r\n$ farhand run\r\n")
	out, answer := New(20, 6).Feed([]byte("hello\r\n> \x1b[6n"))
	local.Feed(out)
	_, truth := local.Feed([]byte("\x1b[6n"))
	assert.Equal(t, string(truth), string(answer))
	assert.Equal(t, "one\ntwo\n$ farhand run\nhello\n>\n", local.Text(true))
}

func TestResizeWrapsAnew(t *testing.T) {
	s := fed(10, 3, "0123456789abc\r\n\x1b[31m日本語日本語\x1b[m\r\n$ ls\b\b")
	before := describe(s)
	s.Resize(5, 2)
	assert.Equal(t, "01234\n56789\nabc\n日本\n語日\n本語\n$ ls\n", s.Text(true))
	assert.Equal(t, [2]int{2, 1}, [2]int{s.x, s.y})
	s.Resize(20, 5)
	assert.Equal(t, "0123456789abc\n日本語日本語\n$ ls\n", s.Text(false))
	s.Resize(10, 3)
	assert.Equal(t, before, describe(s))
}

func TestResizeUnderTheAlternateScreen(t *testing.T) {
	s := fed(10, 3, "$ vim file\r\n\x1b[?1049h\x1b[He\u0301diting it")
	s.Resize(4, 5)
	assert.Equal(t, "e\u0301dit\n", s.Text(false))
	s.Feed([]byte("\x1b[?1049l$"))
	assert.Equal(t, "$ vi\nm fi\nle\n$\n", s.Text(false))
}

func TestSizesAreBroughtIntoRange(t *testing.T) {
	s := New(0, -1)
	s.Resize(1<<20, 0)
	cols, rows := s.Size()
	assert.Equal(t, [2]int{1000, 1}, [2]int{cols, rows})
}

// retained returns the heap that the screen which build returns keeps alive.
func retained(build func() *Screen) int {
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	s := build()
	runtime.GC()
	runtime.ReadMemStats(&after)
	runtime.KeepAlive(s)
	return int(after.HeapAlloc) - int(before.HeapAlloc)
}

func TestMemory(t *testing.T) {
	for _, c := range []struct {
		name   string
		chunks int
		chunk  func(i int) string
		limit  int
	}{
		{"full scrollback", 2200, func(i int) string {
			return fmt.Sprintf("\x1b[32m%6d\x1b[m %s\r\n", i, strings.Repeat("text ", 22))
		}, 1 << 20},
		{"a string that never ends", 400, func(i int) string {
			return "\x1b]0;"[min(i*4, 4):] + strings.Repeat("x", 1000)
		}, 64 << 10},
		{"marks without end", 50, func(i int) string {
			return "e"[min(i, 1):] + strings.Repeat("\u0301", 1000)
		}, 64 << 10},
		{"a long link in each cell", 2000, func(i int) string {
			return fmt.Sprintf("\x1b]8;;http://%d/%s\ax", i, strings.Repeat("y", 1000))
		}, 1 << 20},
		{"stacks", 200, func(i int) string {
			return fmt.Sprintf("\x1b]2;%0900d\a\x1b[22t\x1b[>1u\x1b[?%dh", i, i+3000)
		}, 64 << 10},
	} {
		heap := retained(func() *Screen {
			s := New(120, 40)
			for i := range c.chunks {
				s.Feed([]byte(c.chunk(i)))
			}
			return s
		})
		t.Logf("%s: %d KiB", c.name, heap>>10)
		assert.Less(t, heap, c.limit, c.name)
	}
}

func TestScrollbackKeepsTheNewestLines(t *testing.T) {
	s := New(20, 2)
	for i := range 3 * historyLines {
		s.Feed(fmt.Appendf(nil, "\r\n%d", i))
	}
	lines := strings.Fields(s.Text(true))
	require.Len(t, lines, historyLines+2)
	assert.Equal(t, fmt.Sprint(2*historyLines-2), lines[0])
}

func TestLinksOnScreenOutliveAFullTable(t *testing.T) {
	s := fed(20, 2, "\x1b]8;;http://kept\aa\r\n")
	for i := range 2 * tableBytes / 1000 {
		s.Feed(fmt.Appendf(nil, "\x1b]8;;http://%01000d\ab\r", i))
	}
	assert.Contains(t, string(s.Snapshot(false)), "\x1b]8;;http://kept\x1b\\a")
}

var (
	plainLines   = bytes.Repeat([]byte("The quick brown fox jumps over the lazy dog, and then does it again.\r\n"), 900)
	shortLines   = bytes.Repeat([]byte("1234567\r\n"), 7000)
	colouredText = bytes.Repeat([]byte("\x1b[1;32m   Compiling\x1b[0m some-package v1.2.3 (\x1b[4m/src/some-package\x1b[0m)\r\n"), 800)
	wideText     = bytes.Repeat([]byte("端末の画面をそのまま復元します。 ─── déjà vu\r\n"), 900)
)

func TestPlainTextAllocatesNothing(t *testing.T) {
	s := fed(80, 24, strings.Repeat(string(plainLines), 3))
	assert.Zero(t, testing.AllocsPerRun(3, func() { s.Feed(plainLines) }))
}

func BenchmarkFeed(b *testing.B) {
	for _, c := range []struct {
		name   string
		output []byte
	}{{"plain", plainLines}, {"short", shortLines}, {"coloured", colouredText}, {"wide", wideText}} {
		b.Run(c.name, func(b *testing.B) {
			s := New(120, 40)
			b.SetBytes(int64(len(c.output)))
			for b.Loop() {
				s.Feed(c.output)
			}
		})
	}
}

func BenchmarkSnapshot(b *testing.B) {
	s := fed(120, 40, strings.Repeat(string(colouredText), 3))
	for b.Loop() {
		s.Snapshot(true)
	}
}

func BenchmarkResize(b *testing.B) {
	s := fed(120, 40, strings.Repeat(string(colouredText), 3))
	for i := 0; b.Loop(); i++ {
		s.Resize(100+i%2, 40)
	}
}
