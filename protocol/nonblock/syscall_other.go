//go:build !linux

package nonblock

import (
	"errors"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Only Linux promises stable system call numbers, so these go through libc.

func read(fd uintptr, p []byte, _ bool) (int, syscall.Errno) {
	n, err := syscall.Read(int(fd), p)
	errno, _ := errors.AsType[syscall.Errno](err)
	return n, errno
}

func write(fd uintptr, head, tail []byte, _ bool) (int, syscall.Errno) {
	n, err := unix.Writev(int(fd), [][]byte{head, tail})
	errno, _ := errors.AsType[syscall.Errno](err)
	return n, errno
}

// Readable waits for fd to have bytes or an end. It holds up the thread, so patience must be short.
func Readable(fd uintptr, patience time.Duration) bool {
	n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, int(patience.Milliseconds()))
	return n > 0
}
