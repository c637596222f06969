package cli

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"unicode/utf16"

	"golang.org/x/term"

	"github.com/farhand/farhand/protocol"
)

// ReadToken takes a token from the variable if that is set, else as [ReadSecret] does.
func ReadToken(variable, prompt string, kind protocol.TokenKind) (string, error) {
	if token := os.Getenv(variable); token != "" {
		return token, nil
	}
	token, err := ReadSecret(prompt)
	if strings.TrimSpace(token) == "" {
		return "", protocol.Errorf(protocol.CodeInvalid, "no token was given").
			WithHint("paste it at the prompt, pipe it in, or set %s", variable)
	}
	// Mail and pagers break a long token over lines. Unread, those would go to the shell and its history.
	for err == nil && IsTerminal(os.Stdin) && len(token) < maxAnswer && isPartOfToken(token, kind) {
		var line string
		if line, err = promptHidden("the rest of it, or Enter"); strings.TrimSpace(line) == "" {
			break
		}
		if _, err := protocol.ParseToken(line, kind); err == nil {
			return line, nil
		}
		token += line
	}
	return token, err
}

func isPartOfToken(pasted string, kind protocol.TokenKind) bool {
	_, err := protocol.ParseToken(pasted, kind)
	return err != nil && strings.Contains(pasted, string(kind)+"_")
}

// ReadSecret takes a secret from an unechoed prompt in a terminal, else from all of stdin.
func ReadSecret(prompt string) (secret string, err error) {
	if !IsTerminal(os.Stdin) {
		piped, err := io.ReadAll(io.LimitReader(os.Stdin, maxAnswer))
		return fromUTF16(piped), err
	}
	// A paste may begin with a line break.
	for tries := 0; tries < 3 && err == nil && strings.TrimSpace(secret) == ""; tries++ {
		secret, err = promptHidden(prompt)
	}
	return secret, err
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

// promptHidden reads one line, and gives the terminal its echo back on Ctrl-C.
func promptHidden(prompt string) (string, error) {
	state, err := term.GetState(syscall.Stdin)
	if err != nil {
		return "", err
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
	fmt.Fprintf(os.Stderr, "%s (not shown): ", prompt)
	line, err := term.ReadPassword(syscall.Stdin)
	fmt.Fprintln(os.Stderr)
	return string(line), err
}
