package transfer

import (
	"os"
	"path"
	"syscall"
)

// leftovers is what an earlier copy put in a new folder before it was cut, and
// whether each is a folder. That copy's source may have changed since, or been
// another one, so only what this copy names too may stay.
type leftovers map[string]bool

func findLeftovers(root *os.Root) (leftovers, error) {
	found := leftovers{}
	return found, walkRoot(root, ".", func(name string, isFolder bool) (bool, error) {
		found[name] = isFolder
		return isFolder, nil
	})
}

// claim keeps what is at e's path, unless it would be in e's way.
func (l leftovers) claim(root *os.Root, e entry) error {
	isFolder, found := l[e.Path]
	delete(l, e.Path)
	if found && isFolder != (e.Kind == kindFolder) {
		return root.RemoveAll(e.Path)
	}
	return nil
}

// remove deletes what was not claimed. It walks, since a path in l may by now
// lead through a link to something that was.
func (l leftovers) remove(root *os.Root) error {
	if len(l) == 0 {
		return nil
	}
	return walkRoot(root, ".", func(name string, isFolder bool) (bool, error) {
		if _, left := l[name]; left {
			return false, root.RemoveAll(name)
		}
		return isFolder, nil
	})
}

// walkRoot visits what is in dir, and descends where visit says so. Unlike
// fs.WalkDir, it takes names that are not UTF-8.
func walkRoot(root *os.Root, dir string, visit func(name string, isFolder bool) (descend bool, err error)) error {
	f, err := root.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	entries, err := f.ReadDir(-1)
	f.Close()
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		descend, err := visit(name, entry.IsDir())
		if err == nil && descend {
			err = walkRoot(root, name, visit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
