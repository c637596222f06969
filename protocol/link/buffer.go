package link

import "sync"

// MaxData is the most that one Data frame carries. Larger frames were no faster.
const MaxData = 256 << 10

// Buffers come in a few sizes, each a power of four with room to spare for
// headers. Nothing holds one while idle.
var (
	bufferSizes = [...]int{1 << 10, 5 << 10, 17 << 10, 66 << 10, MaxData + 4<<10, 1<<20 + 4<<10}
	bufferPools [len(bufferSizes)]sync.Pool
)

// Buffer is a reused slice.
type Buffer struct {
	Bytes []byte
	class int
}

// NewBuffer returns an empty buffer with room for size bytes, at most a frame's.
func NewBuffer(size int) *Buffer {
	class := 0
	for bufferSizes[class] < size {
		class++
	}
	if b, ok := bufferPools[class].Get().(*Buffer); ok {
		return b
	}
	return &Buffer{Bytes: make([]byte, 0, bufferSizes[class]), class: class}
}

// Free gives b back. A nil b is fine.
func (b *Buffer) Free() {
	if b != nil && cap(b.Bytes) == bufferSizes[b.class] {
		b.Bytes = b.Bytes[:0]
		bufferPools[b.class].Put(b)
	}
}

func (b *Buffer) spare() []byte { return b.Bytes[len(b.Bytes):cap(b.Bytes)] }

func (b *Buffer) extend(n int) { b.Bytes = b.Bytes[:len(b.Bytes)+n] }

// fill appends what fits of p, and returns the rest.
func (b *Buffer) fill(p []byte) []byte {
	n := copy(b.spare(), p)
	b.extend(n)
	return p[n:]
}
