package driver

import (
	"errors"
	"io"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/farhand/farhand/protocol/agent"
	"github.com/farhand/farhand/protocol/text"
)

const (
	historyMessages = 20
	historyText     = 4000
	titleLength     = 120

	// A transcript can run to hundreds of megabytes, so only its ends are read.
	headBytes = 32 << 20 // the first prompt may carry images
	tailBytes = 512 << 10
)

// ScanHead calls visit with the first lines of a transcript until it returns false.
func ScanHead(path string, visit func(line []byte) bool) (modified time.Time, err error) {
	return scan(path, false, visit)
}

// ScanTail calls visit with the last lines of a transcript. The first may be cut.
func ScanTail(path string, visit func(line []byte)) error {
	_, err := scan(path, true, func(line []byte) bool { visit(line); return true })
	return err
}

func scan(path string, tail bool, visit func([]byte) bool) (time.Time, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return time.Time{}, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return time.Time{}, err
	}
	section := io.NewSectionReader(file, 0, min(info.Size(), headBytes))
	if tail {
		section = io.NewSectionReader(file, max(0, info.Size()-tailBytes), min(info.Size(), tailBytes))
	}
	for lines := agent.NewLineReader(section, headBytes); ; {
		line, err := lines.Next()
		if errors.Is(err, io.EOF) || err == nil && !visit(line) {
			return info.ModTime().UTC(), nil
		}
		if err != nil {
			return time.Time{}, err
		}
	}
}

// Remember adds a message to the transcript's history, which keeps the last few.
func (t *Transcript) Remember(role, message string) {
	if message == "" {
		return
	}
	event := agent.Event{Type: agent.TypeHistory, Role: role, Text: text.Shorten(message, historyText)}
	t.History = append(t.History[max(0, len(t.History)-historyMessages+1):], event)
}

// Title makes one short line of a prompt.
func Title(prompt string) string {
	return text.Shorten(strings.Join(strings.Fields(text.Shorten(prompt, 8*titleLength)), " "), titleLength)
}
