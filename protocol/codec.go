package protocol

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
)

// headerSize is the size of [type, channel, as we write it. The channel has a
// fixed width, so that a switch can renumber a frame in place.
const headerSize = 7

// Frame is a frame whose body has not been decoded. It points into the bytes
// that it was parsed from.
type Frame struct {
	Type    Type // 0 for a number that no release uses
	Channel uint32
	whole   []byte
	body    []byte
}

// ParseFrame checks that b is one well-formed frame, and reads its header.
func ParseFrame(b []byte) (Frame, error) {
	if len(b) > MaxFrame {
		return Frame{}, errFrameSize(len(b))
	}
	r := reader{rest: b}
	if r.fields(3) != 0 {
		r.fail("a frame has three parts")
	}
	kind, channel := r.expect(familyUint), r.expect(familyUint)
	if channel > math.MaxUint32 {
		r.fail("the channel number passes 32 bits")
	}
	if kind > math.MaxInt8 {
		kind = 0
	}
	body := r.rest
	r.skip(0)
	if err := r.finish(); err != nil {
		return Frame{}, err
	}
	return Frame{Type: Type(kind), Channel: uint32(channel), whole: b, body: body}, nil
}

func errFrameSize(size int) error {
	return Errorf(CodeLimit, "a frame of %d bytes passes the limit of 1 MiB", size)
}

// Decode decodes the body into v, which shares no bytes with f afterwards.
// Data and Ack have methods of their own.
func (f Frame) Decode(v Message) error {
	if v.Type() != f.Type {
		return fmt.Errorf("%w: a frame of type %d where %T is expected", ErrMalformed, f.Type, v)
	}
	return Unmarshal(f.body, v)
}

// Data decodes a Data frame without copying its bytes.
func (f Frame) Data() (Data, error) {
	r := reader{rest: f.body}
	added := r.fields(4)
	stream, offset, ack := r.expect(familyUint), r.expect(familyUint), r.expect(familyBool)
	payload := r.take(r.expect(familyBytes))
	r.skipItems(added, 1, 1)
	if stream > math.MaxUint8 || offset > math.MaxInt64 {
		r.fail("stream or offset out of range")
	}
	return Data{Stream: Stream(stream), Offset: offset, Ack: ack == 1, Bytes: payload}, r.finish()
}

// Ack decodes an Ack frame.
func (f Frame) Ack() (Ack, error) {
	r := reader{rest: f.body}
	added := r.fields(2)
	ack := Ack{Bytes: r.expect(familyUint), Offset: r.expect(familyUint)}
	r.skipItems(added, 1, 1)
	return ack, r.finish()
}

// Size is the frame's size on the wire.
func (f Frame) Size() int { return len(f.whole) }

// Clone returns f in bytes of its own.
func (f Frame) Clone() Frame {
	f.whole = bytes.Clone(f.whole)
	f.body = f.whole[len(f.whole)-len(f.body):]
	return f
}

// Renumbered returns the frame's bytes for another channel. Where it can, it
// overwrites the bytes that f was parsed from.
func (f Frame) Renumbered(channel uint32) []byte {
	if spare := len(f.whole) - len(f.body) - headerSize; spare >= 0 {
		appendHeader(f.whole[spare:spare], f.Type, channel)
		return f.whole[spare:]
	}
	return append(appendHeader(nil, f.Type, channel), f.body...)
}

func appendHeader(b []byte, kind Type, channel uint32) []byte {
	return binary.BigEndian.AppendUint32(append(b, 0x93, byte(kind), 0xce), channel)
}

func appendUint(b []byte, n uint64) []byte {
	if n <= math.MaxUint32 {
		return binary.BigEndian.AppendUint32(append(b, 0xce), uint32(n))
	}
	return binary.BigEndian.AppendUint64(append(b, 0xcf), n)
}

// AppendDataHead appends all of a Data frame but d.Bytes, which must follow.
func AppendDataHead(b []byte, channel uint32, d Data) []byte {
	b = appendUint(append(appendHeader(b, TypeData, channel), 0x94, byte(d.Stream)), d.Offset)
	ack := byte(0xc2)
	if d.Ack {
		ack = 0xc3
	}
	return binary.BigEndian.AppendUint32(append(b, ack, 0xc6), uint32(len(d.Bytes)))
}

// AppendFrame appends m as a frame.
func AppendFrame(b []byte, channel uint32, m Message) (_ []byte, err error) {
	start := len(b)
	switch m := m.(type) {
	case *Data:
		return AppendFrame(b, channel, *m)
	case *Ack:
		return AppendFrame(b, channel, *m)
	case Data:
		b = append(AppendDataHead(b, channel, m), m.Bytes...)
	case Ack:
		b = appendUint(appendUint(append(appendHeader(b, TypeAck, channel), 0x92), m.Bytes), m.Offset)
	default:
		b, err = appendValue(appendHeader(b, m.Type(), channel), m)
	}
	if err == nil && len(b)-start > MaxFrame {
		err = errFrameSize(len(b) - start)
	}
	return b, err
}
