package session

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"time"
	"unicode/utf8"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/text"
	"github.com/farhand/farhand/runner/internal/outlog"
)

// export writes the log so far as an asciicast, version 2.
func (s *session) export(w io.Writer) error {
	s.mu.Lock()
	info, cursor, stop := s.record.Session, s.log.Seek(0), s.log.End()
	s.mu.Unlock()

	buffered := bufio.NewWriterSize(w, 64<<10)
	c := &cast{encoder: json.NewEncoder(buffered), info: info, size: protocol.Size{Cols: 80, Rows: 24}}
	c.encoder.SetEscapeHTML(false)
	if info.Size != nil {
		c.size = *info.Size
	}
	for c.offset < stop && c.err == nil {
		s.mu.Lock()
		rec, more := cursor.Next()
		s.mu.Unlock()
		if !more {
			break
		}
		c.add(rec)
	}
	c.finish()
	if c.err != nil {
		return c.err
	}
	return buffered.Flush()
}

// cast turns records into asciicast events.
type cast struct {
	encoder *json.Encoder
	info    protocol.Session
	size    protocol.Size
	begun   bool
	start   time.Time
	elapsed time.Duration
	offset  uint64
	partial [outlog.Stderr + 1][]byte // of each stream, the start of a character
	err     error
}

func (c *cast) add(rec outlog.Record) {
	if rec.Kind == outlog.Resize {
		if c.size = wireSize(rec.Size); c.begun {
			c.event(rec.Time, "r", fmt.Sprintf("%dx%d", c.size.Cols, c.size.Rows))
		}
		return
	}
	if rec.Offset > c.offset {
		if !c.begun {
			c.start = rec.Time
		}
		c.event(rec.Time, "m", fmt.Sprintf("%d bytes are gone from the log", rec.Offset-c.offset))
	}
	c.offset = rec.Offset + uint64(len(rec.Data))

	out := append(c.partial[rec.Kind], rec.Data...)
	whole := wholeCharacters(out)
	c.partial[rec.Kind] = bytes.Clone(out[whole:])
	if out = out[:whole]; c.info.Mode == protocol.ModePipes {
		out = bytes.ReplaceAll(out, []byte("\n"), []byte("\r\n")) // as a terminal's driver would
	}
	if len(out) > 0 {
		c.event(rec.Time, "o", string(out))
	}
}

func (c *cast) finish() {
	c.begin()
	for _, partial := range c.partial {
		if len(partial) > 0 {
			c.event(time.Time{}, "o", string(partial))
		}
	}
}

func (c *cast) begin() {
	if c.begun {
		return
	}
	if c.begun = true; c.start.IsZero() {
		c.start = time.UnixMilli(c.info.StartedAt)
	}
	c.encode(struct {
		Version   int    `json:"version"`
		Width     int    `json:"width"`
		Height    int    `json:"height"`
		Timestamp int64  `json:"timestamp"`
		Command   string `json:"command"`
		Title     string `json:"title,omitempty"`
	}{2, c.size.Cols, c.size.Rows, c.start.Unix(), text.Command(c.info.Command...), c.info.Name})
}

func (c *cast) event(at time.Time, code, data string) {
	c.begin()
	c.elapsed = max(c.elapsed, at.Sub(c.start)) // the clock may have been set back
	c.encode([]any{json.Number(fmt.Sprintf("%.6f", c.elapsed.Seconds())), code, data})
}

func (c *cast) encode(v any) {
	if c.err == nil {
		c.err = c.encoder.Encode(v)
	}
}

// wholeCharacters is the length of b without a character that is cut off at its end.
func wholeCharacters(b []byte) int {
	for i := len(b) - 1; i >= max(len(b)-utf8.UTFMax, 0); i-- {
		if utf8.RuneStart(b[i]) {
			if utf8.FullRune(b[i:]) {
				break
			}
			return i
		}
	}
	return len(b)
}
