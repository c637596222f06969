package transfer

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/farhand/farhand/protocol"
)

// Send sends the file or folder at source to a peer that runs Receive. It
// follows source if that is a link, and sends the links within it as links.
func Send(stream io.ReadWriter, source string, options Options) (Result, error) {
	s := &sender{side: side{wire: newWire(stream), Options: options}, source: source}
	err := s.report(s.run())
	return s.result, err
}

type sender struct {
	side
	source string // as the user wrote it
	real   string
	root   *os.Root
	top    string // the source's name in root

	batch      []entry
	batchBytes int
	chunk      []byte
}

func (s *sender) run() (err error) {
	if s.real, err = s.locate(s.source); err != nil {
		return err
	}
	info, err := os.Stat(s.real)
	dir := s.real
	switch {
	case err != nil:
		return fileError(s.source, err)
	case info.Mode().IsRegular():
		dir, s.top = filepath.Split(s.real)
	case !info.IsDir():
		return protocol.Errorf(protocol.CodeInvalid, "%s is neither a file nor a folder", s.source).WithHint("pipe a stream through farhand run")
	case !s.Recursive:
		return errFolder(s.source)
	}
	if s.root, err = s.openRoot(dir); err != nil {
		return fileError(s.source, err)
	}
	defer s.root.Close()

	var sum totals
	count := func(e entry) error {
		if e.Kind == kindFile {
			sum.Files++
			sum.Bytes += e.Size
		}
		return nil
	}
	if err := s.walk(".", count, func(notice) error { return nil }); err != nil {
		return err
	}
	s.result.TotalFiles, s.result.TotalBytes = sum.Files, sum.Bytes
	s.chunk = make([]byte, chunkSize)
	if err := s.send(typeTotals, sum); err != nil {
		return err
	}
	if err := s.walk(".", s.add, s.skip); err != nil {
		return err
	}
	if err := s.sendBatch(); err != nil {
		return err
	}
	if err := s.sendRaw(typeDone, nil); err != nil {
		return err
	}
	if err := s.flush(); err != nil {
		return err
	}
	_, err = s.receiveRaw(typeDone)
	return err
}

func errFolder(path string) error {
	return protocol.Errorf(protocol.CodeInvalid, "%s is a folder", path).WithHint("copy it with -r")
}

// walk visits name and all beneath it, in order.
func (s *sender) walk(name string, visit func(entry) error, skip func(notice) error) error {
	if s.hides(filepath.Join(s.real, name)) {
		return skip(notice{Path: name, Reason: hiddenReason})
	}
	e, children, err := s.describe(name)
	switch {
	case err != nil && name == ".":
		return fileError(s.source, err)
	case err != nil:
		return skip(notice{Path: name, Reason: bare(err).Error(), Failed: true})
	case e.Kind == "":
		return skip(notice{Path: name, Reason: "it is not a file, folder or link"})
	}
	if err := visit(e); err != nil {
		return err
	}
	for _, child := range children {
		if isPartName(child) {
			continue
		}
		if err := s.walk(path.Join(name, child), visit, skip); err != nil {
			return err
		}
	}
	return nil
}

func (s *sender) describe(name string) (e entry, children []string, err error) {
	if len(name) > maxPath {
		return e, nil, syscall.ENAMETOOLONG
	}
	info, err := s.root.Lstat(path.Join(s.top, name))
	if err != nil {
		return e, nil, err
	}
	e = entry{Path: name, Mode: uint32(info.Mode().Perm()), Modified: info.ModTime().UnixNano()}
	switch info.Mode().Type() {
	case 0:
		e.Kind, e.Size = kindFile, info.Size()
	case fs.ModeSymlink:
		e.Kind = kindLink
		e.Target, err = s.root.Readlink(name)
	case fs.ModeDir:
		e.Kind = kindFolder
		var dir *os.File
		if dir, err = s.root.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY, 0); err == nil {
			defer dir.Close()
			children, err = dir.Readdirnames(-1)
			slices.Sort(children)
		}
	}
	return e, children, err
}

func (s *sender) skip(n notice) error {
	n.Path = path.Join(s.source, n.Path)
	s.noticed(n)
	return s.send(typeNotice, n)
}

func (s *sender) add(e entry) error {
	s.batch = append(s.batch, e)
	s.batchBytes += len(e.Path) + len(e.Target)
	if len(s.batch) < maxEntries && s.batchBytes < maxBatchBytes {
		return nil
	}
	return s.sendBatch()
}

func (s *sender) sendBatch() error {
	if len(s.batch) == 0 {
		return nil
	}
	if err := s.send(typeEntries, s.batch); err != nil {
		return err
	}
	if err := s.flush(); err != nil {
		return err
	}
	var held holdings
	if err := s.receive(typeHoldings, &held); err != nil {
		return err
	}
	if len(held.Files) != len(s.batch) {
		return malformed("%d answers to %d entries", len(held.Files), len(s.batch))
	}
	s.result.Exact = !held.Inside
	for i, e := range s.batch {
		switch {
		case held.Files[i].Refused:
			s.noticed(notice{Path: path.Join(s.source, e.Path), Reason: hiddenReason})
		case e.Kind == kindFile:
			if err := s.sendFile(e, held.Files[i]); err != nil {
				return err
			}
		}
	}
	s.batch, s.batchBytes = s.batch[:0], 0
	return nil
}

func (s *sender) sendFile(e entry, held holding) error {
	shown := path.Join(s.source, e.Path)
	f, _, err := openRegular(s.root, path.Join(s.top, e.Path), os.O_RDONLY)
	if err != nil && e.Path == "." {
		return fileError(shown, err)
	}
	if err != nil {
		if err := s.skip(notice{Path: e.Path, Reason: bare(err).Error(), Failed: true}); err != nil {
			return err
		}
		return s.send(typeStart, start{Skipped: true})
	}
	defer f.Close()
	var offset int64
	if held.Size > 0 && held.Size <= e.Size && len(held.SHA256) > 0 && bytes.Equal(digest(f, held.Size), held.SHA256) {
		offset = held.Size
	}
	if err := s.send(typeStart, start{Offset: offset}); err != nil {
		return err
	}
	s.result.Reused += offset
	s.advance(offset, 0)
	for offset < e.Size {
		chunk := s.chunk[:min(chunkSize, e.Size-offset)]
		if _, err := f.ReadAt(chunk, offset); errors.Is(err, io.EOF) {
			return protocol.Errorf(protocol.CodeConflict, "%s shrank while it was being copied", shown).WithHint("run the same command again")
		} else if err != nil {
			return fileError(shown, err)
		}
		if err := s.sendRaw(typeData, chunk); err != nil {
			return err
		}
		offset += int64(len(chunk))
		s.advance(int64(len(chunk)), 0)
	}
	s.advance(0, 1)
	return nil
}
