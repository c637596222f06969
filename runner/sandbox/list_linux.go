package sandbox

import (
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

var listBuffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// listFolder reads the kernel's records itself: os.ReadDir allocates twice for
// each name, which slows the search for masks in a large project.
func listFolder(dir string) (entries []entry, _ error) {
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	for errors.Is(err, unix.EINTR) {
		fd, err = unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	}
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	buffer := listBuffers.Get().(*[32 << 10]byte)
	defer listBuffers.Put(buffer)
	for {
		n, err := unix.Getdents(fd, buffer[:])
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil || n == 0 {
			return entries, err
		}
		entries = appendEntries(entries, dir, buffer[:n])
	}
}

func appendEntries(entries []entry, dir string, records []byte) []entry {
	var record unix.Dirent
	const sizeAt, typeAt, nameAt = int(unsafe.Offsetof(record.Reclen)), int(unsafe.Offsetof(record.Type)), int(unsafe.Offsetof(record.Name))
	text := string(records) // the names share this one copy
	entries = slices.Grow(entries, len(records)/32)
	for at := 0; at < len(records); at += int(binary.NativeEndian.Uint16(records[at+sizeAt:])) {
		name, _, _ := strings.Cut(text[at+nameAt:], "\x00")
		switch kind := records[at+typeAt]; {
		case name == "." || name == "..":
		case kind == unix.DT_UNKNOWN: // some file systems do not say
			info, err := os.Lstat(dir + "/" + name)
			entries = append(entries, entry{name, err != nil || info.IsDir()}) // listing it would meet the same error
		default:
			entries = append(entries, entry{name, kind == unix.DT_DIR})
		}
	}
	return entries
}
