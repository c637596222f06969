package harness

import (
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/e2e/testkit"
	"github.com/farhand/farhand/runner/screen"
)

// Terminal is a process on a pty of its own. Stdout holds the raw bytes.
type Terminal struct {
	*Process
	// TTY is the process's side of the pty.
	TTY    *os.File
	master *os.File
	read   chan struct{}

	mu     sync.Mutex
	screen *screen.Screen
}

// StartTerminal starts cmd on a terminal.
func StartTerminal(t testing.TB, cmd *exec.Cmd, cols, rows int) *Terminal {
	t.Helper()
	master, tty, err := pty.Open()
	require.NoError(t, err)
	require.NoError(t, pty.Setsize(tty, &pty.Winsize{Cols: uint16(cols), Rows: uint16(rows)}))
	term := &Terminal{TTY: tty, master: pollable(t, master), read: make(chan struct{}), screen: screen.New(cols, rows)}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = tty, tty, tty
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	term.Process = Start(t, cmd)
	go term.show()
	t.Cleanup(func() {
		term.HangUp()
		_ = tty.Close()
		if t.Failed() {
			t.Logf("screen of %.200q:\n%s", cmd.Args, term.Screen())
		}
	})
	return term
}

// pollable swaps master for a copy whose Close wakes a Read.
func pollable(t testing.TB, master *os.File) *os.File {
	defer master.Close()
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := syscall.Dup(int(master.Fd()))
	require.NoError(t, err)
	syscall.CloseOnExec(fd)
	require.NoError(t, syscall.SetNonblock(fd, true))
	return os.NewFile(uintptr(fd), "pty")
}

func (term *Terminal) show() {
	defer close(term.read)
	for buffer := make([]byte, 32<<10); ; {
		n, err := term.master.Read(buffer)
		if err != nil {
			return
		}
		term.mu.Lock()
		_, _ = term.Stdout.Write(buffer[:n])
		term.screen.Feed(buffer[:n])
		term.mu.Unlock()
	}
}

// Type types keys.
func (term *Terminal) Type(t testing.TB, keys string) {
	t.Helper()
	_, err := term.master.WriteString(keys)
	require.NoError(t, err)
}

// Screen is what the terminal shows, after its scrollback.
func (term *Terminal) Screen() string {
	term.mu.Lock()
	defer term.mu.Unlock()
	return term.screen.Text(true)
}

// See waits until Screen holds text.
func (term *Terminal) See(t testing.TB, text string) {
	t.Helper()
	testkit.Eventually(t, "the screen to show "+text, func() bool { return strings.Contains(term.Screen(), text) })
}

// Expect waits until the raw output matches a regular expression, and returns its groups.
func (term *Terminal) Expect(t testing.TB, pattern string) []string {
	t.Helper()
	return term.expect(t, pattern, func() bool { return false })
}

// Wait waits for the process to end, and for all that it wrote.
func (term *Terminal) Wait(t testing.TB) Result {
	t.Helper()
	const mark = "\x1b_end\x1b\\" // an application command, which shows nothing
	result := term.Process.Wait(t)
	if _, err := term.TTY.WriteString(mark); err != nil { // the kernel has hung the terminal up
		testkit.Receive(t, term.read)
	} else {
		testkit.Eventually(t, "the last output", func() bool { return strings.Contains(term.Stdout.String(), mark) })
	}
	result.Stdout = strings.ReplaceAll(term.Stdout.String(), mark, "")
	return result
}

// Resize resizes the terminal.
func (term *Terminal) Resize(t testing.TB, cols, rows int) {
	t.Helper()
	term.mu.Lock()
	defer term.mu.Unlock()
	term.screen.Resize(cols, rows)
	require.NoError(t, pty.Setsize(term.TTY, &pty.Winsize{Cols: uint16(cols), Rows: uint16(rows)}))
}

// HangUp closes the terminal, as closing its window would.
func (term *Terminal) HangUp() {
	_ = term.master.Close()
	<-term.read
}
