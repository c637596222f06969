//go:build !linux

package nonblock

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"
)

// Only Linux promises stable system call numbers, so these go through libc.

func read(fd uintptr, p []byte) (int, syscall.Errno) {
	n, err := syscall.Read(int(fd), p)
	errno, _ := errors.AsType[syscall.Errno](err)
	return n, errno
}

func write(fd uintptr, head, tail []byte) (int, syscall.Errno) {
	n, err := unix.Writev(int(fd), [][]byte{head, tail})
	errno, _ := errors.AsType[syscall.Errno](err)
	return n, errno
}
