// Package transfer copies a file or a folder over a byte stream. A client and a
// machine run the same two halves, and neither trusts the other.
//
// A record is its type (one byte), its length (four, big-endian) and its body:
//
//	sender                              receiver
//	totals
//	entries               ->
//	                      <-            holdings
//	(start data...)...    ->            for each file that is not refused
//	                                    ... entries again, as often as needed
//	done                  ->
//	                      <-            done
//
// The sender may put a notice between files. Either side may send a failure in
// place of any record, and then stops.
package transfer

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/farhand/farhand/protocol"
)

type recordType byte

const (
	typeTotals   recordType = iota + 1 // totals
	typeEntries                        // []entry
	typeHoldings                       // holdings
	typeStart                          // start
	typeData                           // raw bytes of the current file
	typeNotice                         // notice
	typeDone                           // nothing
	typeFailure                        // protocol.Error
)

const (
	headerSize = 5
	maxRecord  = 1 << 20
	chunkSize  = 256 << 10
	// A batch costs one round trip. It ends at either bound.
	maxEntries    = 1000
	maxBatchBytes = 512 << 10
	maxPath       = 4096
)

type totals struct {
	Files int64 `msgpack:"files"`
	Bytes int64 `msgpack:"bytes"`
}

type kind string

const (
	kindFile   kind = "file"
	kindFolder kind = "folder"
	kindLink   kind = "link"
)

// entry is one thing to copy. The first has the path "."; the others are
// relative to it, and each follows its folder.
type entry struct {
	Path     string `msgpack:"path"`
	Kind     kind   `msgpack:"kind"`
	Mode     uint32 `msgpack:"mode"`     // permission bits
	Modified int64  `msgpack:"modified"` // Unix nanoseconds
	Size     int64  `msgpack:"size,omitempty"`
	Target   string `msgpack:"target,omitempty"`
}

type holdings struct {
	// Inside says that the copy goes into an existing folder, under its name.
	Inside bool      `msgpack:"inside,omitempty"`
	Files  []holding `msgpack:"files"` // one for each entry
}

// holding is the start of a file that the receiver has already.
type holding struct {
	Size    int64  `msgpack:"size,omitempty"`
	SHA256  []byte `msgpack:"sha256,omitempty"`
	Refused bool   `msgpack:"refused,omitempty"` // the sandbox hides this path
}

// start precedes a file's bytes from Offset, which is 0 or the holding's size.
type start struct {
	Offset  int64 `msgpack:"offset,omitempty"`
	Skipped bool  `msgpack:"skipped,omitempty"` // it cannot be read after all
}

type notice struct {
	Path   string `msgpack:"path"`
	Reason string `msgpack:"reason"`
	Failed bool   `msgpack:"failed,omitempty"` // the copy counts as incomplete
}

// ErrCut is wrapped by the error of a transfer whose stream broke. Running it
// again goes on where it stopped.
var ErrCut = errors.New("the copy was cut off")

// peerError is a failure that the other side reported.
type peerError struct{ error }

func (e peerError) Unwrap() error { return e.error }

func malformed(format string, args ...any) error {
	return fmt.Errorf("%w: %s", protocol.ErrMalformed, fmt.Sprintf(format, args...))
}

// wire reads and writes records, for one goroutine.
type wire struct {
	in   *bufio.Reader
	out  *bufio.Writer
	body []byte

	onNotice func(notice)
}

func newWire(stream io.ReadWriter) *wire {
	return &wire{in: bufio.NewReaderSize(stream, 64<<10), out: bufio.NewWriterSize(stream, chunkSize), onNotice: func(notice) {}}
}

func (w *wire) send(t recordType, v any) error {
	body, err := protocol.Marshal(v)
	if err != nil {
		return err
	}
	return w.sendRaw(t, body)
}

func (w *wire) sendRaw(t recordType, body []byte) error {
	header := binary.BigEndian.AppendUint32([]byte{byte(t)}, uint32(len(body)))
	_, _ = w.out.Write(header) // the error sticks
	_, err := w.out.Write(body)
	return w.writeFailure(err)
}

func (w *wire) flush() error { return w.writeFailure(w.out.Flush()) }

// writeFailure prefers the reason that the other side gave before it hung up.
func (w *wire) writeFailure(err error) error {
	if err == nil {
		return nil
	}
	if _, said := w.receiveRaw(typeFailure); errors.As(said, new(peerError)) {
		return said
	}
	return fmt.Errorf("%w: %w", ErrCut, err)
}

// next gives the next record that is not a notice. Its body lasts until the next call.
func (w *wire) next() (recordType, []byte, error) {
	for {
		var header [headerSize]byte
		if _, err := io.ReadFull(w.in, header[:]); err != nil {
			return 0, nil, fmt.Errorf("%w: %w", ErrCut, err)
		}
		size := binary.BigEndian.Uint32(header[1:])
		if size > maxRecord {
			return 0, nil, malformed("a record of %d bytes", size)
		}
		if int(size) > cap(w.body) {
			w.body = make([]byte, size)
		}
		body := w.body[:size]
		if _, err := io.ReadFull(w.in, body); err != nil {
			return 0, nil, fmt.Errorf("%w: %w", ErrCut, err)
		}
		switch t := recordType(header[0]); t {
		case typeNotice:
			var n notice
			if err := protocol.Unmarshal(body, &n); err != nil {
				return 0, nil, err
			}
			w.onNotice(n)
		case typeFailure:
			failure := new(protocol.Error)
			if err := protocol.Unmarshal(body, failure); err != nil {
				return 0, nil, err
			}
			return 0, nil, peerError{failure}
		default:
			return t, body, nil
		}
	}
}

func (w *wire) receiveRaw(want recordType) ([]byte, error) {
	t, body, err := w.next()
	if err == nil && t != want {
		err = malformed("a record of type %d in place of %d", t, want)
	}
	return body, err
}

func (w *wire) receive(want recordType, v any) error {
	body, err := w.receiveRaw(want)
	if err != nil {
		return err
	}
	return protocol.Unmarshal(body, v)
}

// report tells the other side of a failure that arose here, and returns it.
func (w *wire) report(err error) error {
	if err != nil && !errors.Is(err, ErrCut) && !errors.As(err, new(peerError)) && w.send(typeFailure, protocol.AsError(err)) == nil {
		_ = w.out.Flush()
	}
	return err
}
