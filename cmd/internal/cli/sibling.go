package cli

import (
	"os"
	"os/exec"
	"path/filepath"

	"github.com/farhand/farhand/protocol"
)

// Beside returns the path of another of Farhand's programs if it is in the
// same folder as this one, and so of the same release.
func Beside(name string) (path string, ok bool) {
	self, err := os.Executable()
	if err == nil {
		self, err = filepath.EvalSymlinks(self)
	}
	if err == nil {
		path, err = exec.LookPath(filepath.Join(filepath.Dir(self), name))
	}
	return path, err == nil
}

// Sibling finds another of Farhand's programs, beside this one or on PATH.
func Sibling(name string) (string, error) {
	if path, ok := Beside(name); ok {
		return path, nil
	}
	path, err := exec.LookPath(name)
	if err != nil {
		return "", protocol.Errorf(protocol.CodeNotFound, "%s is neither beside %s nor on PATH", name, program).
			WithHint("install all of Farhand's programs into one folder, as make install does")
	}
	return path, nil
}
