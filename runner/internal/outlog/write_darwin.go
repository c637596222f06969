package outlog

import (
	"os"

	"golang.org/x/sys/unix"
)

func writeAt(f *os.File, head, tail []byte, offset int64) (int, error) {
	return unix.Pwritev(int(f.Fd()), [][]byte{head, tail}, offset)
}
