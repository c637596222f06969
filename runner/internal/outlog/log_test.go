package outlog

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// model is a log beside everything that was written to it.
type model struct {
	*Log
	all    []byte
	random *rand.ChaCha8
	noise  [10000]byte
}

func newModel(dir string, limit int64) *model {
	m := &model{Log: New(dir, limit, Size{}), random: rand.NewChaCha8([32]byte{1})}
	_, _ = m.random.Read(m.noise[:])
	m.freeSpace = func(string) int64 { return 1 << 40 }
	return m
}

func (m *model) add(total int) {
	for total > 0 {
		stream, data := Kind(m.random.Uint64()%2), make([]byte, 1+m.random.Uint64()%5000)
		copy(data, m.noise[m.random.Uint64()%5000:])
		m.Append(stream, data)
		m.all = append(m.all, data...)
		total -= len(data)
	}
}

// check reads c to its end, compares each record with what was written, and counts the bytes.
func (m *model) check(t *testing.T, c *Cursor) (read uint64) {
	t.Helper()
	for rec, ok := c.Next(); ok; rec, ok = c.Next() {
		require.True(t, bytes.Equal(m.all[rec.Offset:][:len(rec.Data)], rec.Data), "record at %d", rec.Offset)
		read += uint64(len(rec.Data))
	}
	return read
}

func filesSize(t *testing.T, dir string) (total int64) {
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	for _, entry := range entries {
		info, err := entry.Info()
		require.NoError(t, err)
		total += info.Size()
	}
	return total
}

func TestReadingResumesAtAnyOffset(t *testing.T) {
	m := newModel(t.TempDir(), 512<<10)
	m.add(300 << 10)
	end := m.End()
	for range 30 {
		from := m.random.Uint64() % end
		require.Equal(t, end-from, m.check(t, m.Seek(from)))
	}
}

func TestCursorFollowsAGrowingLog(t *testing.T) {
	m := newModel(t.TempDir(), 128<<10)
	c := m.Seek(0)
	var total uint64
	for range 100 {
		m.add(8 << 10)
		total += m.check(t, c)
	}
	require.Equal(t, m.End(), total)
}

func TestOldestOutputGoesAtTheLimit(t *testing.T) {
	dir := t.TempDir()
	m := newModel(dir, 256<<10)
	m.add(8 << 10)
	overtaken := m.Seek(0)
	m.check(t, overtaken)
	m.add(2 << 20)
	require.Less(t, filesSize(t, dir), int64(270<<10))
	read := m.check(t, overtaken)
	require.Greater(t, read, uint64(180<<10))
	require.NoError(t, m.Trouble())

	m.SetLimit(64 << 10)
	require.LessOrEqual(t, m.DiskUsage(), int64(64<<10))
}

func TestKeptOutputOutlastsTheLimit(t *testing.T) {
	m := newModel(t.TempDir(), 64<<10)
	m.Keep(0)
	m.add(1 << 20)
	require.Equal(t, m.End(), m.check(t, m.Seek(0)))
	m.Keep(m.End())
	require.LessOrEqual(t, m.DiskUsage(), int64(80<<10))
}

func TestRecycledFileShowsNoOldRecordsAfterACrash(t *testing.T) {
	dir := t.TempDir()
	m := newModel(dir, 64<<10)
	for i := range 203 { // records of one length, so that old ones line up with new ones
		data := bytes.Repeat([]byte{byte(i)}, 1000)
		m.Append(Stdout, data)
		m.all = append(m.all, data...)
	}
	require.Greater(t, filesSize(t, dir), m.DiskUsage(), "the last file is recycled and not yet cut")
	reopened, err := Open(dir)
	require.NoError(t, err)
	require.Equal(t, m.End(), reopened.End())
	m.check(t, reopened.Seek(0))
}

func TestUnwritableDiskKeepsTheNewestOutputInMemory(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "absent")
	m := newModel(dir, 64<<20)
	m.add(3 * memoryLimit)
	require.Error(t, m.Trouble())
	require.Less(t, m.usage(true), int64(memoryLimit*5/4))
	read := m.check(t, m.Seek(0))
	require.Greater(t, read, uint64(memoryLimit/2))

	require.NoError(t, os.Mkdir(dir, 0o700))
	m.Close()
	require.False(t, m.InMemory())
	reopened, err := Open(dir)
	require.NoError(t, err)
	require.Equal(t, read, m.check(t, reopened.Seek(0)))
}

func TestLogStopsGrowingWhenSpaceIsScarce(t *testing.T) {
	m := newModel(t.TempDir(), 1<<20)
	m.freeSpace = func(string) int64 { return diskReserve - 1 }
	m.add(900 << 10)
	require.Less(t, m.DiskUsage(), int64(300<<10))
	require.Error(t, m.Trouble())
}

func TestSizeSurvivesTheSegmentThatSetIt(t *testing.T) {
	l := New(t.TempDir(), 32<<10, Size{80, 24})
	l.Resize(Size{132, 50})
	for range 20 {
		l.Append(Stdout, make([]byte, 16<<10))
	}
	rec, ok := l.Seek(0).Next()
	require.True(t, ok)
	require.Equal(t, Record{Kind: Resize, Size: Size{132, 50}}, rec)
}

func FuzzOpen(f *testing.F) {
	l := New(f.TempDir(), 1<<20, Size{80, 24})
	l.Append(Stdout, []byte("hello"))
	l.Resize(Size{100, 30})
	l.Append(Stderr, []byte("world"))
	name := l.last().fileName()
	valid, err := os.ReadFile(l.path(l.last()))
	require.NoError(f, err)
	f.Add(valid)
	f.Add(valid[:len(valid)-3])
	f.Fuzz(func(t *testing.T, content []byte) {
		dir := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
		l, err := Open(dir)
		if err != nil {
			return
		}
		total := 0
		c := l.Seek(0)
		for rec, ok := c.Next(); ok; rec, ok = c.Next() {
			total += len(rec.Data)
		}
		require.LessOrEqual(t, total, len(content))
	})
}
