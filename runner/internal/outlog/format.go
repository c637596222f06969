package outlog

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"time"
)

// A segment file is a header and then records. Numbers are little-endian.
//
//	header: magic[7] version[1] number[8] offset[8] cols[2] rows[2]
//	record: checksum[4] kind[1] length[3] unix-microseconds[8] payload[length]
//
// The header gives the output's offset and the terminal's size at the first
// record, so that a segment can be read after the older ones are gone. The
// checksum starts from the segment's number: what a recycled file still holds
// from its earlier life does not pass as a record.
const (
	magic         = "farhlog"
	version       = 1
	headerSize    = 28
	recordHeader  = 16
	segmentSuffix = ".log"

	// maxRecord is the most output that one record holds.
	maxRecord = 256 << 10
)

// Kind says what a record holds.
type Kind uint8

// A terminal's output is Stdout. Readers skip kinds that they do not know.
const (
	Stdout Kind = iota
	Stderr
	Resize
)

// Size is a terminal's size in cells.
type Size struct{ Cols, Rows uint16 }

// Record is a piece of output or a change of the terminal's size.
type Record struct {
	Time   time.Time
	Kind   Kind
	Offset uint64 // of Data; both streams share one run of offsets
	Data   []byte
	Size   Size // for Resize
}

type header struct {
	number uint64
	start  uint64
	size   Size
}

func (h header) fileName() string { return fmt.Sprintf("%010d%s", h.number, segmentSuffix) }

func (h header) encode() []byte {
	b := append(append(make([]byte, 0, headerSize), magic...), version)
	b = binary.LittleEndian.AppendUint64(b, h.number)
	b = binary.LittleEndian.AppendUint64(b, h.start)
	return h.size.appendTo(b)
}

func decodeHeader(b []byte) (header, error) {
	if len(b) < headerSize || string(b[:len(magic)]) != magic {
		return header{}, errDamaged
	}
	if v := b[len(magic)]; v != version {
		return header{}, fmt.Errorf("the log has format %d and this farhand-runner reads format %d: upgrade it", v, version)
	}
	return header{
		number: binary.LittleEndian.Uint64(b[8:]),
		start:  binary.LittleEndian.Uint64(b[16:]),
		size:   decodeSize(b[24:]),
	}, nil
}

func (s Size) appendTo(b []byte) []byte {
	return binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint16(b, s.Cols), s.Rows)
}

func decodeSize(b []byte) Size {
	return Size{binary.LittleEndian.Uint16(b), binary.LittleEndian.Uint16(b[2:])}
}

func putRecordHeader(head []byte, segment uint64, kind Kind, at time.Time, payload []byte) {
	binary.LittleEndian.PutUint32(head[4:], uint32(kind)|uint32(len(payload))<<8)
	binary.LittleEndian.PutUint64(head[8:], uint64(at.UnixMicro()))
	binary.LittleEndian.PutUint32(head, checksum(segment, head, payload))
}

func payloadLength(head []byte) int { return int(binary.LittleEndian.Uint32(head[4:]) >> 8) }

// decodeRecord reads one whole record, and reports whether it is intact.
func decodeRecord(b []byte, segment uint64) (Record, bool) {
	head, payload := b[:recordHeader], b[recordHeader:]
	if binary.LittleEndian.Uint32(head) != checksum(segment, head, payload) {
		return Record{}, false
	}
	rec := Record{Kind: Kind(head[4]), Time: time.UnixMicro(int64(binary.LittleEndian.Uint64(head[8:])))}
	if rec.Kind != Resize {
		rec.Data = payload
		return rec, true
	}
	if len(payload) < 4 {
		return Record{}, false
	}
	rec.Size = decodeSize(payload)
	return rec, true
}

func checksum(segment uint64, head, payload []byte) uint32 {
	sum := crc32.Update(uint32(segment), crc32.IEEETable, head[4:recordHeader])
	return crc32.Update(sum, crc32.IEEETable, payload)
}
