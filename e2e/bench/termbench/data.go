package main

import (
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
)

// Both ends derive the same test data from a fixed seed and repeat one block
// of it. The block is far larger than deflate's window, so it does not
// compress, and its odd length keeps it out of step with power-of-two frames,
// so a repeated or reordered frame changes the checksum.
const blockSize = 1<<20 + 1

// chunkSize is the size of the reads and writes at both ends.
const chunkSize = 128 << 10

func randomBlock() []byte {
	b := make([]byte, blockSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}

// textBlock returns lines of 79 printable characters.
func textBlock() []byte {
	b := randomBlock()
	for i := range b {
		b[i] = ' ' + b[i]%95
		if i%80 == 79 {
			b[i] = '\n'
		}
	}
	return b
}

// repeat writes the first n bytes of block repeated endlessly.
func repeat(w io.Writer, block []byte, n int64) error {
	for off := 0; n > 0; {
		size := int(min(n, chunkSize, int64(len(block)-off)))
		if _, err := w.Write(block[off : off+size]); err != nil {
			return err
		}
		n -= int64(size)
		off = (off + size) % len(block)
	}
	return nil
}

// A digest is the length and CRC-32C of the bytes written to it. The CRC runs
// in hardware, so verifying costs little next to the transfer.
type digest struct {
	n   int64
	crc uint32
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func (d *digest) Write(p []byte) (int, error) {
	d.n += int64(len(p))
	d.crc = crc32.Update(d.crc, castagnoli, p)
	return len(p), nil
}

func (d digest) String() string { return fmt.Sprintf("%d:%08x", d.n, d.crc) }

// digestOf digests the next n bytes of r.
func digestOf(r io.Reader, n int64) (d digest, err error) {
	_, err = io.CopyBuffer(&d, io.LimitReader(r, n), make([]byte, chunkSize))
	if err == nil && d.n < n {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		err = fmt.Errorf("after %d of %d bytes: %w", d.n, n, err)
	}
	return d, err
}
