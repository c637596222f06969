package nonblock

import (
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

func read(fd uintptr, p []byte, socket bool) (int, syscall.Errno) {
	if socket {
		return transfer(unix.SYS_RECVFROM, fd, p)
	}
	return transfer(unix.SYS_READ, fd, p)
}

func write(fd uintptr, head, tail []byte, socket bool) (int, syscall.Errno) {
	switch {
	case len(head) > 0:
		return writeBoth(fd, head, tail)
	case socket:
		return transfer(unix.SYS_SENDTO, fd, tail)
	}
	return transfer(unix.SYS_WRITE, fd, tail)
}

func transfer(call, fd uintptr, p []byte) (int, syscall.Errno) {
	n, _, errno := syscall.RawSyscall6(call, fd, uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)), 0, 0, 0)
	return int(n), errno
}

func writeBoth(fd uintptr, head, tail []byte) (int, syscall.Errno) {
	parts := [2]syscall.Iovec{{Base: unsafe.SliceData(head)}, {Base: unsafe.SliceData(tail)}}
	parts[0].SetLen(len(head))
	parts[1].SetLen(len(tail))
	n, _, errno := syscall.RawSyscall(syscall.SYS_WRITEV, fd, uintptr(unsafe.Pointer(&parts)), uintptr(len(parts)))
	return int(n), errno
}

// Readable waits for fd to have bytes or an end. It holds up the thread, so patience must be short.
func Readable(fd uintptr, patience time.Duration) bool {
	polled, timeout := unix.PollFd{Fd: int32(fd), Events: unix.POLLIN}, unix.NsecToTimespec(int64(patience))
	n, _, errno := syscall.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&polled)), 1, uintptr(unsafe.Pointer(&timeout)), 0, 0, 0)
	return errno == 0 && n > 0
}
