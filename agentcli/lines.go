package agentcli

import (
	"errors"
	"io"

	"github.com/farhand/farhand/protocol/agent"
)

// line is one line of input, or why one was skipped.
type line struct {
	data []byte
	err  error
}

// readLines passes on the lines of r until it ends or done is closed.
func readLines(r io.Reader, limit int, to chan<- line, done <-chan struct{}) {
	for lines := agent.NewLineReader(r, limit); ; {
		data, err := lines.Next()
		if err != nil && !errors.Is(err, agent.ErrLineTooLong) {
			return
		}
		select {
		case to <- line{data, err}:
		case <-done:
			return
		}
	}
}
