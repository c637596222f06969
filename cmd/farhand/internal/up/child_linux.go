package up

import "syscall"

// childAttributes keep the terminal's Ctrl-C from a child, and end it even if up is killed.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGTERM}
}
