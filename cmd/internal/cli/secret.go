package cli

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"unicode/utf16"

	"golang.org/x/term"

	"github.com/farhand/farhand/protocol"
)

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
