package outlog

import (
	"os"
	"syscall"
	"unsafe"
)

// writeAt does not tell the Go scheduler, for the reason that package nonblock
// gives. A slow disk then holds up the whole holder, as the session's lock would anyway.
func writeAt(f *os.File, head, tail []byte, offset int64) (int, error) {
	parts := [2]syscall.Iovec{{Base: unsafe.SliceData(head)}, {Base: unsafe.SliceData(tail)}}
	parts[0].SetLen(len(head))
	parts[1].SetLen(len(tail))
	for {
		n, _, errno := syscall.RawSyscall6(syscall.SYS_PWRITEV, f.Fd(), uintptr(unsafe.Pointer(&parts)), uintptr(len(parts)), uintptr(offset), 0, 0)
		if errno == 0 {
			return int(n), nil
		}
		if errno != syscall.EINTR {
			return 0, errno
		}
	}
}
