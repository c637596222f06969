package sandbox

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// bindInside mounts source on target in a running box, whose mount namespace is
// given. Both paths are the box's, and neither is followed if it is a link.
//
// Nothing in a box may mount, but the holder may: its user owns the box's user
// namespace. Only a process with one thread can enter that, so a bare fork does it.
func bindInside(namespace *os.File, source, target string) error {
	owner, err := unix.IoctlRetInt(int(namespace.Fd()), unix.NS_GET_USERNS)
	if err != nil {
		return fmt.Errorf("find the sandbox's user namespace: %w", err)
	}
	defer unix.Close(owner)
	pid, err := forkQuietly(&binding{
		users: uintptr(owner), mounts: namespace.Fd(), source: append([]byte(source), 0), target: append([]byte(target), 0),
	})
	runtime.KeepAlive(namespace)
	if err != nil {
		return err
	}
	var status syscall.WaitStatus
	for err = syscall.EINTR; errors.Is(err, syscall.EINTR); {
		_, err = syscall.Wait4(pid, &status, 0, nil)
	}
	switch {
	case err != nil:
		return err
	case status.Signaled():
		return errors.New(status.Signal().String())
	case status.ExitStatus() != 0:
		return syscall.Errno(status.ExitStatus())
	}
	return nil
}

// forkQuietly blocks all signals for the child, which has no runtime to handle them.
func forkQuietly(b *binding) (int, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var all, before unix.Sigset_t
	for i := range all.Val {
		all.Val[i] = ^all.Val[i]
	}
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &all, &before); err != nil {
		return 0, err
	}
	pid, errno := b.fork()
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil) // it has just worked
	if errno != 0 {
		return 0, os.NewSyscallError("fork", errno)
	}
	return int(pid), nil
}

// binding is the child's work. The paths end in a zero byte.
type binding struct {
	users, mounts  uintptr
	source, target []byte
}

// fork starts a child that mounts, and exits with the number of its error. The
// child must not allocate, grow its stack or otherwise call the runtime.
//
//go:nosplit
//go:norace
func (b *binding) fork() (pid uintptr, errno syscall.Errno) {
	if pid, _, errno = syscall.RawSyscall6(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0, 0, 0, 0); pid != 0 {
		return pid, errno
	}
	var tree uintptr
	here, empty := unix.AT_FDCWD, &b.source[len(b.source)-1]
	_, _, errno = syscall.RawSyscall6(unix.SYS_SETNS, b.users, unix.CLONE_NEWUSER, 0, 0, 0, 0)
	if errno == 0 {
		_, _, errno = syscall.RawSyscall6(unix.SYS_SETNS, b.mounts, unix.CLONE_NEWNS, 0, 0, 0, 0)
	}
	if errno == 0 {
		tree, _, errno = syscall.RawSyscall6(unix.SYS_OPEN_TREE,
			uintptr(here), uintptr(unsafe.Pointer(&b.source[0])), unix.OPEN_TREE_CLONE|unix.AT_RECURSIVE|unix.AT_SYMLINK_NOFOLLOW, 0, 0, 0)
	}
	if errno == 0 {
		_, _, errno = syscall.RawSyscall6(unix.SYS_MOVE_MOUNT,
			tree, uintptr(unsafe.Pointer(empty)), uintptr(here), uintptr(unsafe.Pointer(&b.target[0])), unix.MOVE_MOUNT_F_EMPTY_PATH, 0)
	}
	for {
		_, _, _ = syscall.RawSyscall6(unix.SYS_EXIT_GROUP, uintptr(errno), 0, 0, 0, 0, 0)
	}
}
