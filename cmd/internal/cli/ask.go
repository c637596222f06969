package cli

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/farhand/farhand/protocol/text"
)

// maxAnswer bounds a pasted token or a typed answer.
const maxAnswer = 16 << 10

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

// Confirm asks a question whose answer is yes unless it begins with n.
// The caller has checked Interactive.
func Confirm(question string) (bool, error) {
	answer, err := Ask(question + " [Y/n]")
	return err == nil && !strings.HasPrefix(strings.ToLower(answer), "n"), err
}
