package shim

import (
	"io/fs"
	"os"
	"strconv"
	"syscall"
)

// enterDir makes dir, which is relative to root, the working directory. No link
// that has been swapped in since the holder's check can lead out of root.
func enterDir(root, dir string) error {
	top, err := os.OpenRoot(root)
	if err != nil {
		return err
	}
	defer top.Close()
	f, err := top.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	return f.Chdir()
}

// RemoveTree removes dir, even if it holds read-only folders, as Go's module
// cache does.
func RemoveTree(dir string) {
	if dir == "" || os.RemoveAll(dir) == nil {
		return
	}
	if root, err := os.OpenRoot(dir); err == nil {
		_ = fs.WalkDir(root.FS(), ".", func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				_ = root.Chmod(path, 0o700)
			}
			return nil
		})
		root.Close()
	}
	_ = os.RemoveAll(dir)
}

// closeOnExecAll keeps every descriptor but stdio from the command. The folder
// dir lists them.
func closeOnExecAll(dir string) error {
	fds, err := numbersIn(dir)
	for _, fd := range fds {
		if fd >= ControlFD {
			syscall.CloseOnExec(fd)
		}
	}
	return err
}

// numbersIn lists the names in a folder that are numbers.
func numbersIn(dir string) (numbers []int, _ error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if n, err := strconv.Atoi(entry.Name()); err == nil {
			numbers = append(numbers, n)
		}
	}
	return numbers, err
}
