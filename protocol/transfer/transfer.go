package transfer

import (
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/farhand/farhand/protocol"
)

// Options adjusts one side of a transfer. The zero value copies a single file.
type Options struct {
	// Recursive allows a folder.
	Recursive bool
	// Into makes Receive refuse a destination that is not an existing folder.
	Into bool
	// Within, if set, is the real path of a folder that the transfer cannot
	// leave. A relative path starts there.
	Within string
	// Hidden lists real paths that are neither sent nor replaced.
	Hidden []string
	// OnProgress is called often, from the transfer's own goroutine.
	OnProgress func(Progress)
	// OnSkip is told of each thing that is left out.
	OnSkip func(path, reason string)
}

// Progress counts what a transfer has done, and what the sender announced.
type Progress struct {
	Files, TotalFiles int64
	Bytes, TotalBytes int64
	// Reused is the part of Bytes that was there already.
	Reused int64
}

// Result is what is known of a transfer, also of one that failed.
type Result struct {
	Progress
	// Failed counts the files and folders that could not be read.
	Failed int
	// Exact says that the copy goes to the destination itself, not into it. A
	// retry must then name no Name, since the destination may exist by now.
	Exact bool
}

// side is what the two halves share.
type side struct {
	*wire
	Options
	result Result
}

func (s *side) advance(bytes, files int64) {
	s.result.Bytes += bytes
	s.result.Files += files
	if s.OnProgress != nil {
		s.OnProgress(s.result.Progress)
	}
}

func (s *side) noticed(n notice) {
	if n.Failed {
		s.result.Failed++
	}
	if s.OnSkip != nil {
		s.OnSkip(n.Path, n.Reason)
	}
}

const hiddenReason = "the sandbox hides it"

func (o *Options) hides(path string) bool {
	for _, hidden := range o.Hidden {
		if rest, err := filepath.Rel(hidden, path); err == nil && filepath.IsLocal(rest) {
			return true
		}
	}
	return false
}

// locate gives the real path of something that may not exist yet.
func (o *Options) locate(path string) (string, error) {
	const relative = "a path on a machine is relative to the project's root; choose the project with --project"
	outside := protocol.Errorf(protocol.CodeForbidden, "%s leads out of the project", path).WithHint(relative)
	full := path
	if o.Within != "" && !filepath.IsAbs(path) {
		full = filepath.Join(o.Within, path)
	}
	full, err := filepath.Abs(full)
	if err != nil {
		return "", err
	}
	found, err := filepath.EvalSymlinks(full)
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Lstat(full); err == nil && o.Within != "" {
			return "", outside // in a box, a link that leads out leads nowhere
		}
		if found, err = filepath.EvalSymlinks(filepath.Dir(full)); err == nil {
			found = filepath.Join(found, filepath.Base(full))
		}
	}
	if err != nil {
		found = full
	}
	if rest, _ := filepath.Rel(o.Within, found); o.Within != "" && !filepath.IsLocal(rest) {
		return "", outside
	}
	if o.hides(found) {
		return "", errHidden(path)
	}
	if o.Within != "" && errors.Is(err, fs.ErrNotExist) {
		return "", protocol.AsError(fileError(path, err)).WithHint(relative)
	}
	return found, fileError(path, err)
}

func errHidden(path string) error {
	return protocol.Errorf(protocol.CodeForbidden, "%s: %s", path, hiddenReason).
		WithHint("the machine's policy masks or denies it; `farhand-runner check` there shows which")
}

// openRoot opens a folder that locate has found, by a way that a link swapped
// in since cannot lead out of Within.
func (o *Options) openRoot(dir string) (*os.Root, error) {
	if o.Within == "" {
		return os.OpenRoot(dir)
	}
	top, err := os.OpenRoot(o.Within)
	if err != nil {
		return nil, err
	}
	defer top.Close()
	rest, err := filepath.Rel(o.Within, dir)
	if err != nil {
		return nil, err
	}
	return top.OpenRoot(rest)
}

// fileError words a failure of the file system, under the path that the user knows.
func fileError(path string, err error) error {
	if err == nil {
		return nil
	}
	failure := protocol.Errorf(protocol.CodeInternal, "%s: %v", path, bare(err))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		failure.Code = protocol.CodeNotFound
	case errors.Is(err, fs.ErrPermission):
		failure.Code = protocol.CodeForbidden
	case errors.Is(err, syscall.EROFS):
		failure.Code, failure.Hint = protocol.CodeForbidden, "a sandbox keeps .git read-only; send commits with git"
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		failure.Code, failure.Hint = protocol.CodeLimit, "make room and run the same command again; it goes on where it stopped"
	}
	return failure
}

func bare(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	return err
}

// digest hashes the first size bytes of f.
func digest(f *os.File, size int64) []byte {
	hash := sha256.New()
	if n, err := io.Copy(hash, io.NewSectionReader(f, 0, size)); err != nil || n != size {
		return nil
	}
	return hash.Sum(nil)
}

// openRegular opens a file without hanging on a pipe that took its place.
func openRegular(root *os.Root, name string, flags int) (*os.File, fs.FileInfo, error) {
	f, err := root.OpenFile(name, flags|syscall.O_NONBLOCK, 0o600)
	if err != nil {
		return nil, nil, err
	}
	info, err := f.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = errors.New("not a regular file")
	}
	if err != nil {
		f.Close()
		return nil, nil, err
	}
	return f, info, nil
}
