package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"unicode/utf16"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
	"rsc.io/qr"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/text"
)

// IsTerminal reports whether f is a terminal.
func IsTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// Interactive reports whether a question can be asked.
func Interactive() bool { return IsTerminal(os.Stdin) && IsTerminal(os.Stderr) }

// Colorful reports whether what goes to f may have colour.
func Colorful(f *os.File) bool {
	return os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" && IsTerminal(f)
}

func isRaw(f *os.File) bool {
	modes, err := unix.IoctlGetTermios(int(f.Fd()), getTermios)
	return err == nil && modes.Oflag&unix.OPOST == 0
}

// maxAnswer bounds a pasted token or a typed answer.
const maxAnswer = 16 << 10

// ReadSecret takes a secret from the variable if that is set, else from an
// unechoed prompt in a terminal, else from all of stdin.
func ReadSecret(variable, prompt string) (string, error) {
	if secret := os.Getenv(variable); secret != "" {
		return secret, nil
	}
	var secret []byte
	var err error
	if IsTerminal(os.Stdin) {
		secret, err = promptHidden(prompt)
	} else {
		secret, err = io.ReadAll(io.LimitReader(os.Stdin, maxAnswer))
	}
	if len(bytes.TrimSpace(secret)) == 0 {
		return "", protocol.Errorf(protocol.CodeInvalid, "no token was given").
			WithHint("paste it at the prompt, pipe it in, or set %s", variable)
	}
	return fromUTF16(secret), err
}

// fromUTF16 undoes what PowerShell's > does to a file.
func fromUTF16(b []byte) string {
	rest, marked := bytes.CutPrefix(b, []byte{0xff, 0xfe})
	if !marked {
		return string(b)
	}
	var units []uint16
	for ; len(rest) >= 2; rest = rest[2:] {
		units = append(units, uint16(rest[0])|uint16(rest[1])<<8)
	}
	return string(utf16.Decode(units))
}

// promptHidden skips blank lines, and gives the terminal its echo back on Ctrl-C.
func promptHidden(prompt string) (secret []byte, err error) {
	state, err := term.GetState(syscall.Stdin)
	if err != nil {
		return nil, err
	}
	interrupted := make(chan os.Signal, 1)
	signal.Notify(interrupted, os.Interrupt)
	defer close(interrupted)
	defer signal.Stop(interrupted)
	go func() {
		if _, ok := <-interrupted; ok {
			_ = term.Restore(syscall.Stdin, state)
			fmt.Fprintln(os.Stderr)
			os.Exit(128 + int(syscall.SIGINT))
		}
	}()
	for tries := 0; tries < 3 && err == nil && len(bytes.TrimSpace(secret)) == 0; tries++ {
		fmt.Fprintf(os.Stderr, "%s (not shown): ", prompt)
		secret, err = term.ReadPassword(syscall.Stdin)
		fmt.Fprintln(os.Stderr)
	}
	return secret, err
}

// Ask asks for one line, and reads no further. The caller has checked Interactive.
func Ask(question string) (string, error) {
	fmt.Fprintf(os.Stderr, "%s ", text.Line(question))
	var line []byte
	for b := make([]byte, 1); len(line) < maxAnswer; line = append(line, b[0]) {
		if _, err := os.Stdin.Read(b); err != nil {
			fmt.Fprintln(os.Stderr)
			return "", errors.New("no answer was given")
		}
		if b[0] == '\n' {
			break
		}
	}
	return strings.TrimSpace(string(line)), nil
}

// Pick asks for one of choices, and returns its index. Enter takes the first.
// The caller has checked Interactive.
func Pick(question string, choices []string) (int, error) {
	for i, choice := range choices {
		fmt.Fprintf(os.Stderr, "%3d  %s\n", i+1, text.Line(choice))
	}
	for {
		answer, err := Ask(question + " [1]")
		if err != nil || answer == "" {
			return 0, err
		}
		if n, err := strconv.Atoi(answer); err == nil && n >= 1 && n <= len(choices) {
			return n - 1, nil
		}
		Noticef("type a number from 1 to %d", len(choices))
	}
}

// ShowQR draws content as a QR code on stderr, if that is a terminal.
func ShowQR(content string) {
	code, err := qr.Encode(content, qr.L)
	if err != nil || !IsTerminal(os.Stderr) {
		return
	}
	// Light modules are drawn. With colour that is right on any background.
	start, end := "", "\n"
	if Colorful(os.Stderr) {
		start, end = "\x1b[97;40m", "\x1b[m\n"
	}
	const margin = 2
	var picture strings.Builder
	for y := -margin; y < code.Size+margin; y += 2 {
		picture.WriteString(start)
		for x := -margin; x < code.Size+margin; x++ {
			switch upper, lower := code.Black(x, y), code.Black(x, y+1); {
			case upper && lower:
				picture.WriteString(" ")
			case upper:
				picture.WriteString("▄")
			case lower:
				picture.WriteString("▀")
			default:
				picture.WriteString("█")
			}
		}
		picture.WriteString(end)
	}
	_, _ = os.Stderr.WriteString(picture.String())
}
