package transfer

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/protocol"
)

var recursive = Options{Recursive: true}

func tempDir(t testing.TB) string {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	return dir
}

func write(t testing.TB, path string, content []byte) {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, content, 0o644))
}

// snapshot describes all under dir.
func snapshot(t testing.TB, dir string) map[string]string {
	all := map[string]string{}
	require.NoError(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		require.NoError(t, err)
		info, err := os.Lstat(path)
		require.NoError(t, err)
		text, _ := os.Readlink(path)
		if text == "" {
			content, _ := os.ReadFile(path)
			text = fmt.Sprintf("%v %d %x", info.Mode(), info.ModTime().UnixNano(), sha256.Sum256(content))
		}
		all[strings.TrimPrefix(path, dir)] = text
		return nil
	}))
	return all
}

func socketPair(t testing.TB) (a, b net.Conn) {
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	require.NoError(t, err)
	var conns [2]net.Conn
	for i, fd := range fds {
		f := os.NewFile(uintptr(fd), "pair")
		conns[i], err = net.FileConn(f)
		require.NoError(t, err)
		f.Close()
	}
	return conns[0], conns[1]
}

type duplex struct {
	io.Reader
	io.Writer
}

// job is one transfer, which is cut after limit bytes if that is set.
type job struct {
	from, to, name string
	send, receive  Options
	limit          int64
}

func (j job) run(t testing.TB) (sent Result, sendErr, receiveErr error) {
	a, b := socketPair(t)
	received := make(chan error)
	go func() {
		_, err := Receive(duplex{io.LimitReader(b, cmp.Or(j.limit, 1<<40)), b}, j.to, j.name, j.receive)
		b.Close()
		received <- err
	}()
	sent, sendErr = Send(a, j.from, j.send)
	a.Close()
	return sent, sendErr, <-received
}

func (j job) must(t testing.TB) Result {
	t.Helper()
	result, sendErr, receiveErr := j.run(t)
	require.NoError(t, sendErr)
	require.NoError(t, receiveErr)
	return result
}

func randomBytes(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}

func TestTreeArrivesWithModesTimesAndLinks(t *testing.T) {
	from, to := tempDir(t), tempDir(t)
	for _, name := range []string{"a/b/deep", "sp ace\n", "ünï", "-dash", strings.Repeat("n", 255)} {
		write(t, filepath.Join(from, name), []byte(name))
	}
	for i := range maxEntries { // so that it takes two batches
		write(t, fmt.Sprintf("%s/many/%d", from, i), nil)
	}
	write(t, from+"/big", randomBytes(2*chunkSize+1))
	require.NoError(t, errors.Join(
		os.Mkdir(from+"/empty", 0o710), os.Symlink("/nowhere", from+"/link"), os.Chmod(from+"/big", 0o511),
		os.Chtimes(from+"/a/b/deep", time.Time{}, time.Unix(1e9, 123456789)),
	))
	j := job{from: from, to: to + "/copy", name: "unused", send: recursive, receive: recursive}
	result := j.must(t)
	require.Equal(t, snapshot(t, from), snapshot(t, j.to))
	require.Equal(t, result.TotalBytes, result.Bytes)
	require.True(t, result.Exact)

	j.to, j.name = to, "copy"
	result = j.must(t)
	require.Equal(t, result.Bytes, result.Reused, "what is there already is not sent again")
	require.Equal(t, snapshot(t, from), snapshot(t, to+"/copy"))
}

func TestCutCopyResumesAndShowsNothingHalfWritten(t *testing.T) {
	from, to := tempDir(t), tempDir(t)
	content := randomBytes(4 * chunkSize)
	write(t, from+"/tree/big", content)
	for _, name := range []string{"tree", "tree/big"} {
		j := job{from: filepath.Join(from, name), to: filepath.Join(to, filepath.Base(name)), send: recursive, receive: recursive}
		for _, j.limit = range []int64{3, 60, chunkSize + 500, chunkSize + 500} {
			_, sendErr, receiveErr := j.run(t)
			require.ErrorIs(t, sendErr, ErrCut)
			require.ErrorIs(t, receiveErr, ErrCut)
			_, err := os.Lstat(j.to)
			require.ErrorIs(t, err, fs.ErrNotExist)
		}
		j.limit = 0
		require.EqualValues(t, 2*chunkSize, j.must(t).Reused)
		require.Equal(t, snapshot(t, j.from), snapshot(t, j.to))
	}
	require.Len(t, snapshot(t, to), 4, "no part is left")
}

func TestAbandonedCopyLeavesNothingInTheNext(t *testing.T) {
	first, second, to := tempDir(t), tempDir(t), tempDir(t)+"/copy"
	for _, name := range []string{"a/gone", "a/kept", "b/kept", "c", "d/file", "e"} {
		write(t, filepath.Join(first, name), []byte(name))
	}
	write(t, first+"/z", randomBytes(2*chunkSize))
	_, _, err := job{from: first, to: to, send: recursive, receive: recursive, limit: chunkSize + 5000}.run(t)
	require.ErrorIs(t, err, ErrCut)

	for _, name := range []string{"a/kept", "c/file", "d"} {
		write(t, filepath.Join(second, name), []byte(name))
	}
	require.NoError(t, os.Symlink("a", second+"/b"))
	job{from: second, to: to, send: recursive, receive: recursive}.must(t)
	require.Equal(t, snapshot(t, second), snapshot(t, to))
}

func TestSourceThatChangedIsSentAfresh(t *testing.T) {
	dir := tempDir(t)
	content := randomBytes(2 * chunkSize)
	write(t, dir+"/from", content)
	write(t, dir+"/to", []byte("old"))
	j := job{from: dir + "/from", to: dir + "/to", limit: chunkSize + 500}
	_, _, err := j.run(t)
	require.ErrorIs(t, err, ErrCut)
	old, _ := os.ReadFile(j.to)
	require.Equal(t, "old", string(old))

	j.limit = 0
	for range 2 { // against a part, then against a file of the same size and time
		content[0]++
		write(t, j.from, content)
		require.NoError(t, os.Chtimes(j.from, time.Time{}, time.Unix(1e9, 0)))
		require.Zero(t, j.must(t).Reused)
		require.Equal(t, snapshot(t, j.from), snapshot(t, j.to))
	}
}

func TestTwoCopiesDoNotShareAPart(t *testing.T) {
	dir := tempDir(t)
	write(t, dir+"/from", []byte("content"))
	part, err := os.Create(partName(dir + "/to"))
	require.NoError(t, err)
	require.NoError(t, syscall.Flock(int(part.Fd()), syscall.LOCK_EX))
	j := job{from: dir + "/from", to: dir + "/to"}
	_, err, _ = j.run(t)
	require.True(t, protocol.AsError(err).Temporary(), err)
	part.Close()
	j.must(t)
}

func TestRefusalsReachBothSides(t *testing.T) {
	top := tempDir(t)
	project := top + "/project"
	for _, name := range []string{"project/file", "project/dir/.env", "project/dir/plain", "project-two/file", "local/.env"} {
		write(t, filepath.Join(top, name), []byte(name))
	}
	require.NoError(t, errors.Join(os.Symlink("../project-two", project+"/out"), os.Symlink("dir/.env", project+"/alias"), syscall.Mkfifo(project+"/dir/pipe", 0o600)))
	inside := Options{Recursive: true, Within: project, Hidden: []string{project + "/dir/.env"}}
	local := top + "/local/.env"
	before := snapshot(t, project+"-two")
	for _, c := range []struct {
		job
		want string
	}{
		{job{from: "../project-two/file", send: inside}, "leads out"},
		{job{from: project + "-two/file", send: inside}, "leads out"},
		{job{from: "out/file", send: inside}, "leads out"},
		{job{from: local, to: "out/new", receive: inside}, "leads out"},
		{job{from: "alias", send: inside}, "hides it"},
		{job{from: local, to: "dir", name: ".env", receive: inside}, "hides it"},
		{job{from: "missing", send: inside}, "missing: no such file"},
		{job{from: "dir/pipe", send: inside}, "neither a file nor a folder"},
		{job{from: local, to: "dir/pipe", receive: inside}, "not a regular file"},
		{job{from: project}, "is a folder"},
		{job{from: project, to: top + "/new", send: recursive}, "is a folder"},
		{job{from: project, to: local, send: recursive, receive: recursive}, "not a folder"},
		{job{from: local, to: top + "/none/"}, "no folder"},
		{job{from: local, to: top + "/none", receive: Options{Into: true}}, "no folder"},
		{job{from: local, to: project, name: "../escape"}, "not a file's name"},
	} {
		_, sendErr, receiveErr := c.run(t)
		require.ErrorContains(t, sendErr, c.want, "%+v", c.job)
		require.ErrorContains(t, receiveErr, c.want, "%+v", c.job)
	}
	require.Equal(t, before, snapshot(t, project+"-two"))

	var skipped []string
	noting := Options{Recursive: true, OnSkip: func(path, _ string) { skipped = append(skipped, path) }}
	job{from: "dir", to: top + "/local", send: inside, receive: noting}.must(t)
	job{from: top + "/local", to: "dir", send: noting, receive: inside}.must(t)
	require.Equal(t, []string{"dir/.env", "dir/pipe", local}, skipped)
	for _, name := range []string{"local/.env", "project/dir/.env"} {
		content, _ := os.ReadFile(filepath.Join(top, name))
		require.Equal(t, name, string(content))
	}
}

// script is what a sender would send for these entries, whatever they are.
func script(entries ...entry) []byte {
	var out bytes.Buffer
	w := newWire(&out)
	_ = w.send(typeTotals, totals{})
	for _, e := range entries {
		_ = w.send(typeEntries, []entry{e})
		if e.Kind == kindFile {
			_ = w.send(typeStart, start{})
			_ = w.sendRaw(typeData, []byte("evil"))
		}
	}
	_ = w.sendRaw(typeDone, nil)
	_ = w.flush()
	return out.Bytes()
}

func file(path string) entry   { return entry{Path: path, Kind: kindFile, Size: 4, Mode: 0o6777} }
func folder(path string) entry { return entry{Path: path, Kind: kindFolder, Mode: 0o777} }

func symlink(path, target string) entry { return entry{Path: path, Kind: kindLink, Target: target} }

// receiveBeside receives into dest/copy, and requires that all beside it stays as it was.
func receiveBeside(t *testing.T, stream func(sibling string) []byte) (copied string, err error) {
	dest := tempDir(t)
	write(t, dest+"/sibling/canary", []byte("canary"))
	require.NoError(t, os.Mkdir(dest+"/copy", 0o755))
	before := snapshot(t, dest+"/sibling")
	_, err = Receive(duplex{bytes.NewReader(stream(dest + "/sibling")), io.Discard}, dest, "copy", recursive)
	_ = filepath.WalkDir(dest+"/copy", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700) // for the clean-up
		}
		return nil
	})
	require.Equal(t, before, snapshot(t, dest+"/sibling"))
	entries, _ := os.ReadDir(dest)
	require.Len(t, entries, 2)
	return dest + "/copy", err
}

func hostileScripts(sibling string) [][]byte {
	return [][]byte{
		script(folder("."), file("../sibling/canary")),
		script(folder("."), file(sibling+"/canary")),
		script(folder("."), symlink("l", "../sibling"), file("l/canary")),
		script(folder("."), symlink("l", sibling), folder("l")),
		script(folder("."), symlink("l", sibling), symlink("l/canary", "x")),
		script(symlink(".", sibling)),
		script(file("sibling")),
		script(folder("."), folder(".")),
		script(folder("."), entry{Path: "short", Kind: kindFile, Size: 3}),
		script(),
		{byte(typeTotals), 0xff, 0xff, 0xff, 0xff},
	}
}

func TestSenderCannotWriteOutsideTheCopy(t *testing.T) {
	for i := range hostileScripts("") {
		_, err := receiveBeside(t, func(sibling string) []byte { return hostileScripts(sibling)[i] })
		require.Error(t, err, "script %d", i)
	}
	// A link at a file's name, or at that of its part, is replaced and not followed.
	copied, err := receiveBeside(t, func(sibling string) []byte {
		return script(folder("."), symlink("f", sibling+"/canary"), symlink(partName("f"), sibling+"/canary"), file("f"))
	})
	require.NoError(t, err)
	info, err := os.Lstat(copied + "/f")
	require.NoError(t, err)
	require.Equal(t, fs.FileMode(0o777), info.Mode(), "and no set-id bit arrives")
}

func TestLinkAtTheCopysNameIsNotFollowed(t *testing.T) {
	dest := tempDir(t)
	require.NoError(t, errors.Join(os.Mkdir(dest+"/sibling", 0o755), os.Symlink("sibling", dest+"/copy")))
	_, err := Receive(duplex{bytes.NewReader(script(folder("."), file("f"))), io.Discard}, dest, "copy", recursive)
	require.ErrorContains(t, err, "is not a folder")
	require.NoFileExists(t, dest+"/sibling/f")
}

func FuzzReceive(f *testing.F) {
	f.Add(script(folder("."), folder("a"), file("a/b"), symlink("c", "a")))
	f.Add(script(folder("."), symlink("l", "../sibling"), file("l/canary")))
	f.Fuzz(func(t *testing.T, stream []byte) {
		_, _ = receiveBeside(t, func(string) []byte { return stream })
	})
}
