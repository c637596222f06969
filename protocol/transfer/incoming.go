package transfer

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
	"time"

	"github.com/farhand/farhand/protocol"
)

const partPrefix, partSuffix = ".farhand-", ".part"

// partName is what name is called until it is whole. A hash keeps it short
// enough, however long name is.
func partName(name string) string {
	dir, base := path.Split(name)
	sum := sha256.Sum256([]byte(base))
	return fmt.Sprintf("%s%s%x%s", dir, partPrefix, sum[:8], partSuffix)
}

func isPartName(base string) bool {
	return strings.HasPrefix(base, partPrefix) && strings.HasSuffix(base, partSuffix)
}

// incoming is a file on its way.
type incoming struct {
	*receiver
	entry entry
	name  string // in root

	offered fs.FileInfo // of the file whose bytes were offered
	whole   bool        // that file has the final name already
}

// offer looks for bytes that need not be sent: a part left by a cut, or a file
// that looks finished. The sender compares the hash, so a wrong guess is harmless.
func (in *incoming) offer() (holding, error) {
	name := partName(in.name)
	info, err := in.root.Lstat(name)
	if err == nil && !info.Mode().IsRegular() {
		return holding{}, in.root.RemoveAll(name)
	}
	if err != nil {
		name, in.whole = in.name, true
		if info, err = in.root.Lstat(name); err != nil || info.Size() != in.entry.Size || info.ModTime().Unix() != time.Unix(0, in.entry.Modified).Unix() {
			return holding{}, nil
		}
	}
	if !info.Mode().IsRegular() || info.Size() > in.entry.Size {
		return holding{}, nil
	}
	f, info, err := openRegular(in.root, name, os.O_RDONLY)
	if err != nil {
		return holding{}, nil
	}
	defer f.Close()
	in.offered = info
	return holding{Size: info.Size(), SHA256: digest(f, info.Size())}, nil
}

func (in *incoming) fetch() error {
	var from start
	if err := in.receive(typeStart, &from); err != nil || from.Skipped {
		return err
	}
	if from.Offset != 0 && (in.offered == nil || from.Offset != in.offered.Size()) {
		return malformed("%.200q resumes at byte %d, which was not offered", in.entry.Path, from.Offset)
	}
	in.result.Reused += from.Offset
	if in.whole && from.Offset > 0 {
		in.advance(from.Offset, 1)
		return in.fail(errors.Join(in.root.Chmod(in.name, fs.FileMode(in.entry.Mode).Perm()), in.root.Chtimes(in.name, time.Time{}, time.Unix(0, in.entry.Modified))))
	}
	in.advance(from.Offset, 0)
	part, err := in.openPart(from.Offset)
	if err != nil {
		return err
	}
	defer part.Close()
	for offset := from.Offset; offset < in.entry.Size; {
		chunk, err := in.receiveRaw(typeData)
		if err != nil {
			return err
		}
		if len(chunk) == 0 || int64(len(chunk)) > in.entry.Size-offset {
			return malformed("%.200q does not have the size announced", in.entry.Path)
		}
		if _, err := part.WriteAt(chunk, offset); err != nil {
			return in.fail(err)
		}
		offset += int64(len(chunk))
		in.advance(int64(len(chunk)), 0)
	}
	name := partName(in.name)
	err = errors.Join(part.Chmod(fs.FileMode(in.entry.Mode).Perm()), in.root.Chtimes(name, time.Time{}, time.Unix(0, in.entry.Modified)))
	if err == nil {
		err = in.root.Rename(name, in.name)
	}
	if err != nil {
		_ = in.root.Remove(name)
		return in.fail(err)
	}
	in.advance(0, 1)
	return nil
}

// openPart opens the part for this copy alone, holding just the first offset bytes.
func (in *incoming) openPart(offset int64) (*os.File, error) {
	name := partName(in.name)
	part, _, err := openRegular(in.root, name, os.O_WRONLY|os.O_CREATE)
	if err != nil {
		return nil, in.fail(err)
	}
	busy := errors.Is(syscall.Flock(int(part.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK)
	opened, _ := part.Stat()
	named, _ := in.root.Lstat(name)
	if busy || !os.SameFile(opened, named) || (offset > 0 && (opened.Size() != offset || !opened.ModTime().Equal(in.offered.ModTime()))) {
		part.Close()
		return nil, protocol.Errorf(protocol.CodeUnavailable, "another copy is writing %s", path.Join(in.shown, in.entry.Path))
	}
	if opened.Size() > offset {
		if err := part.Truncate(offset); err != nil {
			part.Close()
			return nil, in.fail(err)
		}
	}
	return part, nil
}

func (in *incoming) fail(err error) error { return fileError(path.Join(in.shown, in.entry.Path), err) }
