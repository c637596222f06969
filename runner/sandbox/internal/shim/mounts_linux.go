package shim

import (
	"os"
	"syscall"
	"time"
	"unsafe"
)

const (
	mountTable = "/proc/self/mountinfo"
	// firstReport tells of what changed before the watch began. A short command has ended by then.
	firstReport = 20 * time.Millisecond

	pollIn       = 1
	pollPriority = 2
)

func openMounts() ([]*os.File, error) {
	var m Message
	for _, path := range []string{"/proc/self/ns/mnt", mountTable} {
		fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
		if err != nil {
			m.CloseFiles()
			return nil, err
		}
		m.Files = append(m.Files, os.NewFile(uintptr(fd), path))
	}
	return m.Files, nil
}

// watchMounts returns a function that waits for the holder's next message, and
// meanwhile tells the holder of each change to the box's mounts.
func (s *shim) watchMounts() func() error {
	table, err := syscall.Open(mountTable, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	timeout := new(syscall.NsecToTimespec(int64(firstReport))) // the kernel counts it down
	return func() error {
		for err == nil {
			fds := [2]struct {
				fd            int32
				wanted, found int16
			}{{fd: ControlFD, wanted: pollIn}, {fd: int32(table), wanted: pollPriority}}
			n, _, errno := syscall.Syscall6(syscall.SYS_PPOLL, uintptr(unsafe.Pointer(&fds)), uintptr(len(fds)), uintptr(unsafe.Pointer(timeout)), 0, 0, 0)
			switch {
			case errno == syscall.EINTR:
			case errno != 0:
				err = errno
			case n == 0 || fds[1].found != 0:
				timeout = nil
				s.answer(Message{Kind: KindMounts})
			default:
				return nil
			}
		}
		return err
	}
}
