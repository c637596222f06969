package agent

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// ErrLineTooLong means that one line was skipped. The lines after it can still be read.
var ErrLineTooLong = errors.New("line too long")

// LineReader reads lines of a bounded length, and holds no large buffer between them.
type LineReader struct {
	r     *bufio.Reader
	limit int
}

// NewLineReader reads lines of at most limit bytes from r.
func NewLineReader(r io.Reader, limit int) *LineReader {
	return &LineReader{r: bufio.NewReaderSize(r, 16<<10), limit: limit}
}

// Next returns the next line without its newline. The last line needs none.
func (l *LineReader) Next() ([]byte, error) {
	var line []byte
	size := 0
	for {
		part, err := l.r.ReadSlice('\n')
		part = bytes.TrimSuffix(part, []byte("\n"))
		if size += len(part); size <= l.limit {
			line = append(line, part...)
		}
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
		case err != nil && (size == 0 || !errors.Is(err, io.EOF)):
			return nil, err
		case size > l.limit:
			return nil, fmt.Errorf("%w: %d bytes, and the limit is %d", ErrLineTooLong, size, l.limit)
		default:
			return line, nil
		}
	}
}

// ParseEvent reads one line of output. It reports false for a line that is no event, such as the
// tail of one after a gap in the log.
func ParseEvent(line []byte) (Event, bool) {
	var e Event
	if json.Unmarshal(line, &e) != nil || e.Type == "" {
		return Event{}, false
	}
	return e, true
}

// Line encodes the input, with its newline.
func (in Input) Line() []byte {
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(in) // no field of Input can fail to encode
	return buf.Bytes()
}
