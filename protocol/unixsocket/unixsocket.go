// Package unixsocket makes unix sockets: in pairs, and at paths of any length.
package unixsocket

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
)

// maxPath is what a socket address holds on macOS, the shorter of the two.
const maxPath = 103

// Listen listens at path, in place of any file there. Closing leaves the file.
func Listen(path string) (*net.UnixListener, error) {
	_ = os.Remove(path)
	l, err := shortened(path, func(addr *net.UnixAddr) (*net.UnixListener, error) { return net.ListenUnix("unix", addr) })
	if err == nil {
		l.SetUnlinkOnClose(false)
	}
	return l, err
}

// Dial connects to path. It does not wait for the listener to accept.
func Dial(path string) (*net.UnixConn, error) {
	return shortened(path, func(addr *net.UnixAddr) (*net.UnixConn, error) { return net.DialUnix("unix", nil, addr) })
}

// Pair returns the two ends of a new connection, one of them as a file for a child.
func Pair() (*net.UnixConn, *os.File, error) {
	syscall.ForkLock.RLock() // macOS has no SOCK_CLOEXEC
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	far := os.NewFile(uintptr(fds[1]), "socket")
	near, err := Conn(os.NewFile(uintptr(fds[0]), "socket"))
	if err != nil {
		far.Close()
		return nil, nil, err
	}
	return near.(*net.UnixConn), far, nil
}

// Conn turns f into a connection, and closes f.
func Conn(f *os.File) (net.Conn, error) {
	defer f.Close()
	return net.FileConn(f)
}

// shortened calls use with an address for path that fits.
func shortened[T any](path string, use func(*net.UnixAddr) (T, error)) (none T, _ error) {
	at := func(dir string) (T, error) {
		return use(&net.UnixAddr{Net: "unix", Name: filepath.Join(dir, filepath.Base(path))})
	}
	dir := filepath.Dir(path)
	if len(path) <= maxPath {
		return at(dir)
	}
	if runtime.GOOS == "linux" {
		f, err := os.Open(dir)
		if err != nil {
			return none, err
		}
		defer f.Close()
		return at(fmt.Sprintf("/proc/self/fd/%d", f.Fd()))
	}
	temp, err := os.MkdirTemp("/tmp", "farhand")
	if err != nil {
		return none, err
	}
	defer os.RemoveAll(temp)
	alias := filepath.Join(temp, "dir")
	if err := os.Symlink(dir, alias); err != nil {
		return none, err
	}
	return at(alias)
}
