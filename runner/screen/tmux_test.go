package screen

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/e2e/testkit"
)

// tmux is a private tmux server, the independent terminal that restored screens
// are compared in.
type tmux struct {
	t         *testing.T
	path, dir string
	panes     int
}

const tmuxConfig = `set -g exit-empty off
set -g status off
set -g scroll-on-clear off
set -g default-shell /bin/sh
`

// tmuxState is what tmux tells of a pane besides its cells.
const tmuxState = "cursor #{cursor_x},#{cursor_y} visible #{cursor_flag} alternate #{alternate_on} " +
	"region #{scroll_region_upper}-#{scroll_region_lower} origin #{origin_flag} wrap #{wrap_flag} insert #{insert_flag} " +
	"keys #{keypad_flag}#{keypad_cursor_flag} mouse #{mouse_standard_flag}#{mouse_button_flag}#{mouse_all_flag}" +
	"#{mouse_utf8_flag}#{mouse_sgr_flag} tabs #{pane_tabs} title #{pane_title}"

func startTmux(t *testing.T) *tmux {
	m := &tmux{t: t, path: testkit.Need(t, "tmux"), dir: t.TempDir()}
	require.NoError(t, os.WriteFile(filepath.Join(m.dir, "config"), []byte(tmuxConfig), 0o600))
	m.run("start-server")
	t.Cleanup(func() { require.NoError(t, m.prepare(exec.Command(m.path, "-S", "socket", "kill-server")).Run()) })
	return m
}

func (m *tmux) prepare(cmd *exec.Cmd) *exec.Cmd {
	cmd.Dir = m.dir // keeps the socket's path short
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + m.dir, "LC_ALL=C.UTF-8"}
	return cmd
}

func (m *tmux) run(args ...string) string {
	args = append([]string{"-u", "-S", "socket", "-f", "config"}, args...)
	out, err := m.prepare(exec.CommandContext(testkit.Context(m.t), m.path, args...)).CombinedOutput()
	require.NoError(m.t, err, "%s", out)
	return string(out)
}

// view is a pane as tmux has it.
type view struct {
	state, screen, underAlt, scrollback, joined string
}

// show plays output in a new pane. The pane then asks tmux for its status, and
// the answer proves that all before it has been taken in.
func (m *tmux) show(cols, rows int, output string) view {
	m.panes++
	name := fmt.Sprint("pane", m.panes)
	require.NoError(m.t, os.WriteFile(filepath.Join(m.dir, name), []byte(output+st+csi+"5n"), 0o600))
	script := fmt.Sprintf("stty raw -echo; cat %s; head -c 4 >/dev/null; '%s' -S socket wait-for -S %[1]s; read _", name, m.path)
	const separator = "=== next ==="
	args := []string{"new-session", "-d", "-s", name, "-x", fmt.Sprint(cols), "-y", fmt.Sprint(rows), script,
		";", "wait-for", name, ";", "display", "-p", "-t", name, tmuxState}
	for _, capture := range []string{"-e -N", "-e -N -a -q", "-e -N -S -", "-J -S -"} {
		args = append(append(args, ";", "display", "-p", separator, ";", "capture-pane", "-p", "-t", name), strings.Fields(capture)...)
	}
	parts := strings.Split(m.run(append(args, ";", "kill-session", "-t", name)...), separator+"\n")
	require.Len(m.t, parts, 5)
	joined := strings.Split(parts[4], "\n")
	for i := range joined {
		joined[i] = strings.TrimRight(joined[i], " ")
	}
	return view{parts[0], normalize(parts[1]), normalize(parts[2]), normalize(parts[3]), strings.Join(joined, "\n")}
}

// normalize rewrites a capture so that equal cells give equal text. tmux tells a
// space from an empty cell and a line-drawing "q" from "─"; no user can.
func normalize(capture string) string {
	s := fed(maxSize, 1, "\x1b)0")
	var b strings.Builder
	for row := range strings.Lines(capture) {
		s.row().clear(s.cols, 0)
		s.Feed([]byte("\r" + strings.TrimSuffix(row, "\n")))
		b.WriteString(styledText(s, s.row()))
	}
	return strings.TrimRight(b.String(), "\n")
}

// styledText leaves out blanks at the end, whose colour a capture does not hold.
func styledText(s *Screen, r *row) string {
	r.expand(1)
	cells := r.cells
	for x := range cells {
		if cells[x].style.attrs&underline == 0 {
			cells[x].style.underlineColor = 0 // tmux keeps it only at times
		}
	}
	for len(cells) > 0 && cells[len(cells)-1].r == ' ' && cells[len(cells)-1].marks == 0 {
		cells = cells[:len(cells)-1]
	}
	return strings.ReplaceAll(string(s.appendCells(nil, cells)), "\x1b", "␛") + "\n"
}

// probe is output that makes hidden state visible: the pen, a pending wrap, the
// character set, and the background of blanks at the ends of rows.
func probe(cols, rows int) string {
	output := st + "qx" + csi + "?6l" + csi + "4l" + csi + "m"
	for y := range rows {
		output += fmt.Sprintf(csi+"%d;%dH|", y+1, cols)
	}
	return output
}

// compare attaches at cut, and holds the pane that gets the snapshot against one
// that watched all along: then, and after the rest of the output and a probe.
// tmux also keeps lines that leave a scroll region, and keeps wraps that are
// erased, so scrollback is compared only for output that just flows.
func (m *tmux) compare(cols, rows int, output []byte, cut int, flows bool) {
	s := New(cols, rows)
	out, _ := s.Feed(output[:cut])
	before, snapshot := string(out), string(s.Snapshot(true))
	out, _ = s.Feed(output[cut:])
	for _, further := range []string{"", string(out) + probe(cols, rows)} {
		watched, attached := m.show(cols, rows, before+further), m.show(cols, rows, snapshot+further)
		if !flows {
			watched.scrollback, watched.joined = attached.scrollback, attached.joined
		}
		require.Equal(m.t, watched, attached, "%dx%d after %q and then %q", cols, rows, tail(before), tail(further))
	}
}

func tail(output string) string { return output[max(len(output)-3000, 0):] }

// flowing returns a piece of output such as a build or a shell prints.
func (g generator) flowing() string {
	switch g.IntN(6) {
	case 0:
		return g.sgr()
	case 1:
		return g.setting()
	case 2:
		return csi + "49m\r\n"
	}
	return g.text("a", "word ", "0123456789", "日本", "e\u0301", "😀")
}

// drawing returns a piece of output such as a full-screen program prints. It
// keeps clear of what terminals disagree on, such as editing while a wrap is
// pending or in the middle of a wide character.
func (g generator) drawing() string {
	switch g.IntN(10) {
	case 0, 1:
		return g.position() + g.text("a", "word ", "0123456789", "e\u0301", "qx")
	case 2:
		return g.sgr()
	case 3:
		return g.setting()
	case 4:
		return g.position() + csi + g.pick("", "1", "2") + g.pick("A", "B", "C", "D", "E", "F", "G", "J", "K", "P", "S", "T", "X", "d")
	case 5:
		return g.position() + g.pick("\n", "\x1bD", "\x1bE", "\x1bM", "\x1bH", "\t", csi+"Z", csi+"g", "\r"+csi+"2@", "\r-"+csi+"4b")
	case 6:
		top := 1 + g.IntN(g.rows-2)
		return fmt.Sprintf(csi+"%d;%dr"+csi+"%[1]dH", top, top+2+g.IntN(g.rows-top-1)) + g.pick("", csi+"L", csi+"M")
	case 7:
		return g.pick("\x1b(0", "\x1b(B", "\x1b(B", "\x1b)0\x0e", "\x0f")
	case 8:
		return g.position() + g.pick("\x1b7", "\x1b8")
	}
	return g.pick("\r"+csi+"4hins"+csi+"4l", "\r"+csi+"?7l"+strings.Repeat("no wrap ", 5)+"\r"+csi+"?7h", csi+"r"+csi+"?6h"+csi+"2;2H*"+csi+"?6l")
}

func TestRestoreMatchesTmuxOnRandomOutput(t *testing.T) {
	t.Parallel()
	m := startTmux(t)
	seeds := 24
	if testkit.Soak() {
		seeds = 600
	}
	for seed := range seeds {
		g := newGenerator(seed)
		output := g.output(40, g.flowing)
		switch seed % 3 {
		case 1:
			output = append(output, csi+"2J"...)
			output = append(output, g.output(80, g.drawing)...)
		case 2:
			output = append(output, "\r"+csi+"?1049h\x1b7"...)
			output = append(output, g.output(80, g.drawing)...)
			output = append(output, g.pick("", csi+"r"+plainText+csi+"?1049l")...)
		}
		m.compare(g.cols, g.rows, output, g.IntN(len(output)+1), seed%3 == 0)
	}
}

func TestRestoreMatchesTmuxOnHiddenState(t *testing.T) {
	t.Parallel()
	m := startTmux(t)
	for _, c := range [][2]string{
		{"0123456789", "next"},
		{"01234567日", "next"},
		{"\x1b[2;4r\x1b[?6h\x1b[2;3H", "a\x1b[9Bb\nc"},
		{"\x1b[3;3H\x1b[1;35m\x1b(0\x1b7\x1b(B\x1b[m\x1b[H", "\x1b8lqk"},
		{"main\x1b[33m\x1b[?1049h\x1b[malt", "\x1b[?1049l again"},
		{"\x1b[4habc\r\x1b[?7l", "0123"},
		{"ab-", "\x1b[3b"},
		{"ab\x1b[3\r", "1mred"},
		{"ab\xe6\x97", "\xa5"},
		{"\x1b]52;c;" + strings.Repeat("A", 2*maxSequence), "AAAA\aafter"},
	} {
		m.compare(10, 5, []byte(c[0]+c[1]), len(c[0]), false)
	}
}
