package protocol

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/vmihailenco/msgpack/v5"
)

// ErrMalformed is wrapped by every failure to decode.
var ErrMalformed = errors.New("malformed msgpack")

// Unmarshal decodes untrusted msgpack into v, a pointer to a struct that holds
// no interface values. It is the only way in which Farhand decodes msgpack:
// the library alone allocates whatever a length claims, and recurses freely.
func Unmarshal(b []byte, v any) error {
	r := reader{rest: b}
	r.skip(0)
	if err := r.finish(); err != nil {
		return err
	}
	if err := msgpack.NewDecoder(bytes.NewReader(b)).Decode(v); err != nil {
		return fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	return nil
}

// Marshal encodes v as msgpack.
func Marshal(v any) ([]byte, error) { return appendValue(nil, v) }

func appendValue(b []byte, v any) ([]byte, error) {
	buf := bytes.NewBuffer(b)
	enc := msgpack.GetEncoder()
	defer msgpack.PutEncoder(enc)
	enc.Reset(buf)
	enc.UseCompactInts(true)
	enc.SetSortMapKeys(true)
	err := enc.Encode(v)
	return buf.Bytes(), err
}

// reader walks msgpack without allocating. After its first failure it yields zeros.
type reader struct {
	rest    []byte
	failure string
}

// family groups the msgpack formats that differ only in width.
type family uint8

const (
	familyOther family = iota // nil, floats and negative numbers
	familyUint
	familyBool
	familyBytes // str and bin
	familyArray
	familyMap
)

func (r *reader) fail(reason string) {
	if r.failure == "" {
		r.failure = reason
	}
	r.rest = nil
}

func (r *reader) finish() error {
	if len(r.rest) > 0 {
		r.fail("bytes after the end")
	}
	if r.failure != "" {
		return fmt.Errorf("%w: %s", ErrMalformed, r.failure)
	}
	return nil
}

func (r *reader) take(n uint64) []byte {
	if n > uint64(len(r.rest)) {
		r.fail("a length runs past the end")
		return nil
	}
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}

func (r *reader) bigEndian(width uint64) (n uint64) {
	for _, b := range r.take(width) {
		n = n<<8 | uint64(b)
	}
	return n
}

// head reads the start of a value: its family, and its value, length or count.
func (r *reader) head() (family, uint64) {
	switch c := r.bigEndian(1); {
	case c <= 0x7f:
		return familyUint, c
	case c <= 0x8f:
		return familyMap, c & 0x0f
	case c <= 0x9f:
		return familyArray, c & 0x0f
	case c <= 0xbf:
		return familyBytes, c & 0x1f
	case c == 0xc0, c >= 0xe0:
		return familyOther, 0
	case c == 0xc2, c == 0xc3:
		return familyBool, c & 1
	case c >= 0xc4 && c <= 0xc6:
		return familyBytes, r.bigEndian(1 << (c - 0xc4))
	case c == 0xca, c == 0xcb:
		return familyOther, r.bigEndian(4 << (c - 0xca))
	case c >= 0xcc && c <= 0xcf:
		return familyUint, r.bigEndian(1 << (c - 0xcc))
	case c >= 0xd0 && c <= 0xd3:
		return familyOther, r.bigEndian(1 << (c - 0xd0))
	case c >= 0xd9 && c <= 0xdb:
		return familyBytes, r.bigEndian(1 << (c - 0xd9))
	case c == 0xdc, c == 0xdd:
		return familyArray, r.bigEndian(2 << (c - 0xdc))
	case c == 0xde, c == 0xdf:
		return familyMap, r.bigEndian(2 << (c - 0xde))
	}
	r.fail("an extension or reserved type")
	return familyOther, 0
}

func (r *reader) expect(want family) uint64 {
	got, n := r.head()
	if got != want {
		r.fail("a value of the wrong type")
		return 0
	}
	return n
}

// skip passes one whole value, checking every length against the bytes left.
func (r *reader) skip(depth int) {
	switch kind, n := r.head(); kind {
	case familyBytes:
		r.take(n)
	case familyArray:
		r.skipItems(n, 1, depth+1)
	case familyMap:
		r.skipItems(n, 2, depth+1)
	}
}

func (r *reader) skipItems(count, valuesEach uint64, depth int) {
	if depth > maxDepth {
		r.fail("nested too deeply")
	}
	if count > maxItems {
		r.fail("too many items")
	}
	for i := uint64(0); i < count*valuesEach && r.failure == ""; i++ {
		r.skip(depth)
	}
}

// fields reads the head of an array of at least known values, and returns how
// many more a later release has added.
func (r *reader) fields(known uint64) (added uint64) {
	n := r.expect(familyArray)
	if n < known {
		r.fail("too few fields")
		return 0
	}
	return n - known
}
