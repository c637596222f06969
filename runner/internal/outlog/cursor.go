package outlog

import (
	"cmp"
	"slices"
)

// Cursor reads a log's records in order, and follows the log as it grows.
// Output that has been dropped or damaged shows as a jump in Record.Offset.
type Cursor struct {
	log  *Log
	from uint64 // output before this is passed over

	number uint64 // the segment being read; 0 before the first
	offset int64  // of the next record in it
	at     uint64 // of that record
	size   Size   // the size last reported

	block       []byte // read ahead from the segment
	blockOffset int64
}

// Seek returns a cursor at from. Its first record on a terminal is the size at that place.
func (l *Log) Seek(from uint64) *Cursor {
	c := &Cursor{log: l, from: from}
	for _, seg := range l.segments[:max(len(l.segments)-1, 0)] {
		if from == 0 || seg.end > from {
			break
		}
		c.number, c.offset = seg.number, seg.length
	}
	return c
}

// Tail is Seek without the search, for an offset at or past the present end.
func (l *Log) Tail(from uint64) *Cursor {
	c := &Cursor{log: l, from: from, at: l.end, size: l.size}
	if last := l.last(); last != nil {
		c.number, c.offset = last.number, last.length
	}
	return c
}

// Next returns the next record, or false at the present end. Data is valid until the next call.
func (c *Cursor) Next() (Record, bool) {
	for {
		segments := c.log.segments
		i, found := slices.BinarySearchFunc(segments, c.number, func(s *segment, n uint64) int { return cmp.Compare(s.number, n) })
		if found {
			if rec, ok := c.nextIn(segments[i]); ok {
				return rec, true
			}
			i++
		}
		if i == len(segments) {
			return Record{}, false
		}
		c.enter(segments[i])
		if size := segments[i].size; size != c.size {
			c.size = size
			return Record{Kind: Resize, Size: size}, true
		}
	}
}

func (c *Cursor) enter(seg *segment) {
	c.number, c.offset, c.at, c.block = seg.number, headerSize, seg.start, c.block[:0]
}

func (c *Cursor) nextIn(seg *segment) (Record, bool) {
	for {
		rec, ok := c.read(seg)
		switch {
		case !ok:
			return Record{}, false
		case rec.Kind == Resize:
			c.size = rec.Size
			return rec, true
		case rec.Kind <= Stderr && c.at > c.from:
			if c.from > rec.Offset {
				rec.Data, rec.Offset = rec.Data[c.from-rec.Offset:], c.from
			}
			return rec, true
		}
	}
}

// read takes one record from seg. A record that cannot be read ends the segment.
func (c *Cursor) read(seg *segment) (Record, bool) {
	head := c.peek(seg, recordHeader)
	if head == nil {
		return Record{}, false
	}
	whole := c.peek(seg, recordHeader+payloadLength(head))
	if whole == nil {
		return Record{}, false
	}
	rec, ok := decodeRecord(whole, seg.number)
	if !ok {
		return Record{}, false
	}
	c.offset += int64(len(whole))
	if rec.Kind <= Stderr {
		rec.Offset = c.at
		c.at += uint64(len(rec.Data))
	}
	return rec, true
}

// peek returns the n bytes at the cursor, or nil if the segment does not have them.
func (c *Cursor) peek(seg *segment, n int) []byte {
	const readAhead = 32 << 10
	left := seg.length - c.offset
	if int64(n) > left || n > recordHeader+maxRecord {
		return nil
	}
	if start := int(c.offset - c.blockOffset); start >= 0 && start+n <= len(c.block) {
		return c.block[start : start+n]
	}
	size := int(min(left, int64(max(n+recordHeader, readAhead))))
	c.block, c.blockOffset = slices.Grow(c.block[:0], size)[:size], c.offset
	if c.log.readAt(seg, c.block, c.offset) != nil {
		c.block = c.block[:0]
		return nil
	}
	return c.block[:n]
}
