package sandbox

import (
	"errors"
	"io/fs"
	"os"

	"github.com/farhand/farhand/protocol"
)

// Under bubblewrap, the shim asks the holder for the mounts that bubblewrap cannot
// make: one on a link, and one in place of a mount that a running box has lost.

// The blanks lie in a read-only folder of the box, ready to cover a path.
const (
	blankFile   = "/file"
	blankFolder = "/folder"
)

// askForMount sends a request with the box's mount namespace.
func (s *shim) askForMount(k kind, path string) error {
	namespace, err := os.Open("/proc/self/ns/mnt")
	if err != nil {
		return err
	}
	defer namespace.Close()
	return s.holder.send(message{kind: k, body: []byte(path), files: []*os.File{namespace}})
}

// mount carries out a request of the shim's.
func (p *Process) mount(m message, source string) error {
	if len(m.files) != 1 {
		return errors.New("the mount namespace was lost on its way out of the sandbox")
	}
	return bindInside(m.files[0], source, string(m.body))
}

// holdLink mounts a link on itself. Were it removed, the next box would show what it leads to.
func (p *Process) holdLink(m message) error {
	defer closeAll(m.files)
	path := string(m.body)
	if err := p.mount(m, path); err != nil {
		return protocol.Errorf(protocol.CodeForbidden, "the sandbox cannot keep the link %s from being removed: %v", path, err).
			WithHint("name %s itself in mask or deny with `farhand-runner policy edit`", resolve(path).path)
	}
	return p.shim.send(message{kind: kindMounted})
}

// coverAgain hides a path that has lost its mount, and reports whether there was
// anything to hide. If not, the shim asks again. After an error the box must end.
func (p *Process) coverAgain(m message) (covered bool, _ error) {
	defer closeAll(m.files)
	path := string(m.body)
	if place := p.box.places[path]; place == nil || place.why == hiddenOwn {
		// A moment is enough to read a credential, or to put a policy in place.
		return false, protocol.Errorf(protocol.CodeForbidden, "the session was ended: the machine replaced or removed Farhand's own %s, which the sandbox could then no longer hide", path).
			WithHint("start it again; to prevent this, keep Farhand's files outside the project")
	}
	info, err := os.Lstat(path)
	if err == nil && info.IsDir() {
		err = p.mount(m, p.box.blanks+blankFolder)
	} else if err == nil {
		err = p.mount(m, p.box.blanks+blankFile)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, protocol.Errorf(protocol.CodeForbidden, "the session was ended: the machine replaced %s, and the sandbox cannot hide the new one: %v", path, cause(err)).
			WithHint("start it again")
	}
	_ = p.shim.send(message{kind: kindMounted}) // watch notices a shim that is gone
	return err == nil, nil
}
