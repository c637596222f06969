package sandbox

import (
	"encoding/binary"
	"fmt"
	"runtime"

	"golang.org/x/sys/unix"
)

// Offsets into the kernel's seccomp_data. Of an argument, the filter reads the
// low half, which is all that the kernel reads of those that matter here.
const (
	dataCall = 0
	dataArch = 4
	dataArg0 = 16
	dataArg1 = 24
	dataArg2 = 32

	firstX32Call   = 0x40000000
	socketTypeMask = 0xf
)

type filter []unix.SockFilter

func statement(code uint16, k uint32) filter { return filter{{Code: code, K: k}} }
func load(offset uint32) filter              { return statement(unix.BPF_LD|unix.BPF_W|unix.BPF_ABS, offset) }
func allow() filter                          { return statement(unix.BPF_RET, unix.SECCOMP_RET_ALLOW) }

func refuse(errno unix.Errno) filter {
	return statement(unix.BPF_RET, unix.SECCOMP_RET_ERRNO|uint32(errno))
}

func loadSocketType() filter {
	return sequence(load(dataArg1), statement(unix.BPF_ALU|unix.BPF_AND|unix.BPF_K, socketTypeMask))
}

func sequence(steps ...filter) filter {
	var all filter
	for _, step := range steps {
		all = append(all, step...)
	}
	return all
}

// when runs the steps, which must end in a verdict, if the loaded value equals k.
func when(k uint32, steps ...filter) filter {
	body := sequence(steps...)
	return sequence(filter{{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: k, Jf: uint8(len(body))}}, body)
}

func (b *box) seccompFilter(arch uint32) filter {
	denied := refuse(unix.EPERM)
	internet, local, pair := allow(), allow(), allow()
	switch {
	case b.noInternet:
		internet = denied
	case b.onlyTCP != nil:
		// Landlock's port rules see plain TCP only; MPTCP would pass them by.
		internet = sequence(loadSocketType(),
			when(unix.SOCK_STREAM, load(dataArg2), when(0, allow()), when(unix.IPPROTO_TCP, allow()), refuse(unix.EPROTONOSUPPORT)),
			denied)
	}
	if b.noUnixSockets {
		// One of a datagram pair can still send to any socket file.
		local, pair = denied, sequence(loadSocketType(), when(unix.SOCK_STREAM, allow()), when(unix.SOCK_SEQPACKET, allow()), denied)
	}
	// A mount protects a file from being renamed only within its own namespace,
	// so from a new one a mask, a denied path or .git could be moved away.
	noUserNamespace := sequence(load(dataArg0), statement(unix.BPF_ALU|unix.BPF_AND|unix.BPF_K, unix.CLONE_NEWUSER), when(0, allow()), denied)
	calls := sequence(
		load(dataCall),
		filter{{Code: unix.BPF_JMP | unix.BPF_JGE | unix.BPF_K, K: firstX32Call, Jf: 1}}, refuse(unix.ENOSYS),
		// io_uring opens sockets without the calls below. Programs take ENOSYS as a cue to do without.
		when(unix.SYS_IO_URING_SETUP, refuse(unix.ENOSYS)),
		when(unix.SYS_UNSHARE, noUserNamespace), when(unix.SYS_CLONE, noUserNamespace),
		when(unix.SYS_CLONE3, refuse(unix.ENOSYS)), // a filter cannot see its flags, and the C library falls back to clone
		when(unix.SYS_KEYCTL, denied), when(unix.SYS_ADD_KEY, denied), when(unix.SYS_REQUEST_KEY, denied),
		// A tool must not lift the descriptor on which its agent awaits an approval.
		when(unix.SYS_PIDFD_GETFD, denied),
		when(unix.SYS_IOCTL, load(dataArg1), when(unix.TIOCSTI, denied), when(unix.TIOCLINUX, denied), allow()),
		when(unix.SYS_SOCKETPAIR, pair),
		when(unix.SYS_SOCKET, load(dataArg0),
			when(unix.AF_INET, internet), when(unix.AF_INET6, internet), when(unix.AF_UNIX, local), when(unix.AF_NETLINK, allow()),
			refuse(unix.EAFNOSUPPORT)),
		allow(),
	)
	// Another architecture numbers its calls differently.
	return sequence(load(dataArch), when(arch, calls), statement(unix.BPF_RET, unix.SECCOMP_RET_KILL_PROCESS))
}

func (b *box) seccompProgram() (string, error) {
	arch, ok := map[string]uint32{
		"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64, "riscv64": unix.AUDIT_ARCH_RISCV64, "arm": unix.AUDIT_ARCH_ARM,
	}[runtime.GOARCH]
	if !ok {
		return "", fmt.Errorf("there is no system call filter for %s", runtime.GOARCH)
	}
	program, err := binary.Append(nil, binary.NativeEndian, []unix.SockFilter(b.seccompFilter(arch)))
	return string(program), err
}
