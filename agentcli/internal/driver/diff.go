package driver

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/rogpeppe/go-internal/diff"
)

// Diff is the unified diff between two versions of a file. One of the names may be /dev/null.
func Diff(oldName, before, newName, after string) string {
	unified := string(diff.Diff(oldName, []byte(before), newName, []byte(after)))
	return strings.TrimPrefix(unified, fmt.Sprintf("diff %s %s\n", oldName, newName))
}

// WriteDiff shows content replacing whatever is at path. Only a file that is known not to exist
// is shown as new.
func WriteDiff(dir, path, content string) string {
	name := Relative(dir, path)
	before, err := ReadBeneath(dir, name, MaxFile)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return Diff("/dev/null", "", name, content)
	case err != nil:
		return Diff(name+" (what it holds now is not shown)", "", name, content)
	}
	return Diff(name, string(before), name, content)
}
