package up

import "syscall"

// childAttributes keep the terminal's Ctrl-C from a child. One that outlives a
// killed up is found and used by the next.
func childAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }
