// Package outlog stores a session's output as a capped series of segment files.
//
// Writing never fails. When the disk is full the log gives up its oldest
// history, and when that does not help it keeps the newest output in memory.
// A Log and its cursors are not safe for concurrent use.
package outlog

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// A log is cut into about this many segments, so that dropping one loses little.
	segmentsPerLog = 8
	minSegment     = 16 << 10
	// maxSegment bounds the scan that finds an offset.
	maxSegment = 4 << 20
	// memoryLimit is the history kept while the disk takes nothing.
	memoryLimit = 2 << 20
	// diskReserve is the free space that logs leave to others, such as a relay's store.
	diskReserve = 64 << 20
)

// KeepNothing is the offset for Keep that protects no output.
const KeepNothing = math.MaxUint64

var errDamaged = errors.New("not a log segment")

type segment struct {
	header
	end    uint64
	length int64  // bytes in use, with the header
	memory []byte // the content, if it is not on disk
}

// Log is one session's output.
type Log struct {
	dir      string
	limit    int64
	segments []*segment // oldest first
	file     *os.File   // of the last segment, while that is on disk and being written
	next     uint64     // the next segment's number
	end      uint64
	size     Size
	keep     uint64
	trouble  error
	head     [recordHeader]byte

	freeSpace func(dir string) int64
}

// New returns an empty log that keeps about limit bytes in dir. It makes no file before the first output.
func New(dir string, limit int64, size Size) *Log {
	return &Log{dir: dir, limit: limit, size: size, next: 1, keep: KeepNothing, freeSpace: freeSpace}
}

// Open reads the log that a session left in dir. What a crash cut short or damaged is left out.
func Open(dir string) (*Log, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	l := &Log{dir: dir, limit: math.MaxInt64 - maxSegment} // its writer has applied the limit
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), segmentSuffix) {
			continue
		}
		seg, err := readSegment(filepath.Join(dir, entry.Name()))
		if errors.Is(err, errDamaged) {
			continue
		}
		if err != nil {
			return nil, err
		}
		if n := len(l.segments); n > 0 {
			l.segments[n-1].end = seg.start
		}
		l.segments = append(l.segments, seg)
	}
	if last := l.last(); last != nil {
		c := &Cursor{log: l}
		c.enter(last)
		for ok := true; ok; {
			_, ok = c.read(last)
		}
		last.end, last.length, l.end = c.at, c.offset, c.at
	}
	return l, nil
}

func readSegment(path string) (*segment, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	b := make([]byte, headerSize)
	if _, err := io.ReadFull(f, b); err != nil {
		return nil, errDamaged
	}
	h, err := decodeHeader(b)
	if err != nil {
		return nil, err
	}
	if h.fileName() != filepath.Base(path) {
		return nil, errDamaged // a crash came between renaming a recycled file and rewriting it
	}
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	return &segment{header: h, length: info.Size()}, nil
}

// End is the offset after the last output.
func (l *Log) End() uint64 { return l.end }

// Trouble says why the log has kept less than its limit, or is nil.
func (l *Log) Trouble() error { return l.trouble }

// SetLimit changes how much is kept, and drops what is now too much.
func (l *Log) SetLimit(limit int64) {
	l.limit = limit
	l.trim(limit)
}

func (l *Log) trim(limit int64) {
	for l.canDropOldest() && l.DiskUsage() > limit {
		l.drop(0)
	}
}

// Keep protects the output from offset on against the limit, in place of what it protected before.
func (l *Log) Keep(offset uint64) {
	l.keep = offset
	l.trim(l.limit + l.segmentSize(false)) // the slack leaves the next roll a file to recycle
}

// DiskUsage is the size of the log's files.
func (l *Log) DiskUsage() int64 { return l.usage(false) }

// InMemory reports whether some output would be lost with the process.
func (l *Log) InMemory() bool { return l.usage(true) > 0 }

func (l *Log) usage(memory bool) (total int64) {
	for _, seg := range l.segments {
		if (seg.memory != nil) == memory {
			total += seg.length
		}
	}
	return total
}

// Append adds output to Stdout or Stderr, and reports whether that began a new segment.
func (l *Log) Append(stream Kind, data []byte) (rolled bool) {
	before := l.next
	for chunk := range slices.Chunk(data, int(min(maxRecord, l.segmentSize(false)))) {
		l.write(stream, chunk)
		l.end += uint64(len(chunk))
		l.last().end = l.end
	}
	return l.next != before
}

// Resize records the terminal's new size.
func (l *Log) Resize(size Size) {
	l.write(Resize, size.appendTo(nil))
	l.size = size
}

// Close ends the writing, after a last try to save what is in memory. The log can still be read.
func (l *Log) Close() {
	l.seal()
	for _, seg := range slices.Backward(l.segments) {
		if seg.memory == nil {
			continue
		}
		if err := os.WriteFile(l.path(seg), seg.memory, 0o600); err != nil {
			_ = os.Remove(l.path(seg))
			return
		}
		seg.memory = nil
	}
}

func (l *Log) write(kind Kind, payload []byte) {
	if last := l.last(); last == nil || last.length >= l.segmentSize(last.memory != nil) {
		l.roll()
	}
	for {
		seg := l.last()
		putRecordHeader(l.head[:], seg.number, kind, time.Now(), payload)
		if seg.memory != nil {
			seg.memory = append(append(seg.memory, l.head[:]...), payload...)
		} else if err := l.writeFile(seg, payload); err != nil {
			l.trouble = err
			if errors.Is(err, unix.ENOSPC) && l.canDropOldest() {
				l.drop(0)
			} else {
				l.seal()
				l.begin(l.newSegment(), true)
			}
			continue
		}
		seg.length += int64(recordHeader + len(payload))
		return
	}
}

func (l *Log) writeFile(seg *segment, payload []byte) error {
	n, err := writeAt(l.file, l.head[:], payload, seg.length)
	if err == nil && n < recordHeader+len(payload) {
		return unix.ENOSPC
	}
	return err
}

func (l *Log) segmentSize(inMemory bool) int64 {
	limit := l.limit
	if inMemory {
		limit = memoryLimit
	}
	return min(max(limit/segmentsPerLog, minSegment), maxSegment)
}

// roll begins a segment. Where an old one must go its file is used again,
// because filling fresh page-cache pages costs a fifth of a bulk transfer.
func (l *Log) roll() {
	l.seal()
	seg := l.newSegment()
	scarce := len(l.segments) > 0 && l.freeSpace(l.dir) < diskReserve
	recycled := false
	for l.canDropOldest() {
		if l.DiskUsage()+l.segmentSize(false) <= l.limit {
			if !scarce || recycled {
				break
			}
			l.trouble = unix.ENOSPC
		}
		if oldest := l.segments[0]; !recycled && oldest.memory == nil {
			recycled = os.Rename(l.path(oldest), l.path(seg)) == nil
		}
		l.drop(0)
	}
	err := l.create(seg)
	if err != nil {
		l.trouble = err
	}
	l.begin(seg, err != nil)
}

func (l *Log) newSegment() *segment {
	l.next++
	return &segment{header: header{number: l.next - 1, start: l.end, size: l.size}, end: l.end, length: headerSize}
}

func (l *Log) create(seg *segment) error {
	f, err := os.OpenFile(l.path(seg), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if _, err := f.Write(seg.encode()); err != nil {
		f.Close()
		_ = os.Remove(f.Name())
		return err
	}
	l.file = f
	return nil
}

func (l *Log) begin(seg *segment, inMemory bool) {
	if inMemory {
		seg.memory = seg.encode()
	}
	l.segments = append(l.segments, seg)
	for l.usage(true) > memoryLimit {
		i := slices.IndexFunc(l.segments, func(s *segment) bool { return s.memory != nil })
		if !l.canDrop(i) {
			break
		}
		l.drop(i)
	}
}

// seal closes the file being written, and cuts off what is left of its earlier life or of a failed write.
func (l *Log) seal() {
	if l.file == nil {
		return
	}
	_ = l.file.Truncate(l.last().length) // if it fails, the checksums still tell where the records end
	l.file.Close()
	l.file = nil
}

func (l *Log) canDropOldest() bool { return l.canDrop(0) }

func (l *Log) canDrop(i int) bool {
	return i < len(l.segments)-1 && l.segments[i].end <= l.keep
}

func (l *Log) drop(i int) {
	if seg := l.segments[i]; seg.memory == nil {
		_ = os.Remove(l.path(seg)) // gone already if it was recycled
	}
	l.segments = slices.Delete(l.segments, i, i+1)
}

func (l *Log) last() *segment {
	if len(l.segments) == 0 {
		return nil
	}
	return l.segments[len(l.segments)-1]
}

func (l *Log) path(seg *segment) string { return filepath.Join(l.dir, seg.fileName()) }

func (l *Log) readAt(seg *segment, p []byte, offset int64) error {
	if seg.memory != nil {
		copy(p, seg.memory[offset:])
		return nil
	}
	f, err := os.Open(l.path(seg))
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err := f.ReadAt(p, offset); err != nil {
		return fmt.Errorf("read %s: %w", f.Name(), err)
	}
	return nil
}

func freeSpace(dir string) int64 {
	var fs unix.Statfs_t
	if unix.Statfs(dir, &fs) != nil {
		return diskReserve
	}
	return int64(fs.Bavail * uint64(fs.Bsize))
}

// Usage is the size of the log files in dir.
func Usage(dir string) (total int64) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), segmentSuffix) {
			continue
		}
		if info, err := entry.Info(); err == nil {
			total += info.Size()
		}
	}
	return total
}
