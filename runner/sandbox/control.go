package sandbox

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"syscall"

	"github.com/farhand/farhand/protocol"
)

// The holder and the shim talk over a socket pair:
//
//	holder: launch       mounted                      signal | kill | dial | mounted ...
//	shim:          link...       listener... started          dialed | uncovered ...   exited
//	                                     (or failed)
//
// The shim takes the end of the stream as kill.
type kind uint32

const (
	kindLaunch    kind = iota + 1 // body: a launch; files: stdin, stdout, stderr
	kindSignal                    // value: the signal
	kindKill                      // nothing
	kindDial                      // value: a port
	kindListener                  // value: the port asked for, 0 for the proxy's; files: the listener
	kindStarted                   // value: the command's process id, as the shim sees it
	kindFailed                    // body: an error
	kindDialed                    // files: the connection; or body: an error
	kindExited                    // value: the wait status
	kindLink                      // body: one of the launch's Links; files: the mount namespace
	kindUncovered                 // body: one of the launch's Covered paths; files: the mount namespace
	kindMounted                   // nothing; it answers the last two
)

const (
	headerSize = 12
	maxBody    = 16 << 20
	maxFiles   = 3
)

type message struct {
	kind  kind
	value int
	body  []byte
	files []*os.File
}

// launch is what the shim needs to start the command.
type launch struct {
	Backend   Backend
	Path      string // empty for this program itself
	Args, Env []string
	Root, Dir string
	Terminal  bool
	Scratch   string // to remove at the end

	Proxy bool  // listen for the proxy, and name it in Env
	Ports []int // listen on these

	// On Linux:
	OwnNetwork    bool // the box has a network namespace
	NoInternet    bool
	OnlyTCP       []int // if set, the only ports that may be dialled
	NoUnixSockets bool
	Rules         []rule
	Covered       map[string]bool // the paths that a mount hides, and whether each is Farhand's own
	Links         []string        // to hold in place
}

// rule is one path that Landlock allows.
type rule struct {
	Path  string
	Right right
}

type right int

const (
	mayList right = iota
	mayRead
	mayWrite
	mayConnect
)

// Versions of Landlock, by what they added.
const (
	abiTruncate    = 3
	abiTCP         = 4
	abiIoctl       = 5
	abiScopes      = 6
	abiSocketFiles = 9
)

func failure(k kind, err error) message {
	body, _ := json.Marshal(protocol.AsError(err))
	return message{kind: k, body: body}
}

func (m message) err() error {
	var e protocol.Error
	if err := json.Unmarshal(m.body, &e); err != nil {
		return fmt.Errorf("unexpected message %d from the sandbox", m.kind)
	}
	return &e
}

// control is one end of the pair. Any goroutine may send; one receives.
type control struct {
	conn    *net.UnixConn
	sending sync.Mutex
}

// newControlPair gives the holder's end, and the file for the shim.
func newControlPair() (*control, *os.File, error) {
	syscall.ForkLock.RLock() // macOS cannot make the pair close-on-exec in one step
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	theirs := os.NewFile(uintptr(fds[1]), "control")
	ours, err := newControl(os.NewFile(uintptr(fds[0]), "control"))
	if err != nil {
		theirs.Close()
		return nil, nil, err
	}
	return ours, theirs, nil
}

// newControl consumes f.
func newControl(f *os.File) (*control, error) {
	defer f.Close()
	conn, err := net.FileConn(f)
	if err != nil {
		return nil, err
	}
	unixConn, ok := conn.(*net.UnixConn)
	if !ok {
		conn.Close()
		return nil, errors.New("not a unix socket")
	}
	return &control{conn: unixConn}, nil
}

func (c *control) send(m message) error {
	packet := make([]byte, headerSize, headerSize+len(m.body))
	binary.BigEndian.PutUint32(packet, uint32(m.kind))
	binary.BigEndian.PutUint32(packet[4:], uint32(m.value))
	binary.BigEndian.PutUint32(packet[8:], uint32(len(m.body)))
	packet = append(packet, m.body...)
	var rights []byte
	if len(m.files) > 0 {
		var fds []int
		for _, f := range m.files {
			fds = append(fds, int(f.Fd()))
		}
		rights = syscall.UnixRights(fds...)
	}
	c.sending.Lock()
	defer c.sending.Unlock()
	n, _, err := c.conn.WriteMsgUnix(packet, rights, nil)
	if err == nil && n < len(packet) {
		_, err = c.conn.Write(packet[n:])
	}
	return err
}

func (c *control) receive() (message, error) {
	var header [headerSize]byte
	rights := make([]byte, syscall.CmsgSpace(4*maxFiles))
	n, rightsLen, _, _, err := c.conn.ReadMsgUnix(header[:], rights)
	if err != nil {
		return message{}, err
	}
	m := message{files: receivedFiles(rights[:rightsLen])}
	if _, err = io.ReadFull(c.conn, header[n:]); err == nil {
		m.kind, m.value = kind(binary.BigEndian.Uint32(header[:])), int(binary.BigEndian.Uint32(header[4:]))
		if size := binary.BigEndian.Uint32(header[8:]); size > maxBody {
			err = fmt.Errorf("a control message of %d bytes", size)
		} else {
			m.body = make([]byte, size)
			_, err = io.ReadFull(c.conn, m.body)
		}
	}
	if err != nil {
		closeAll(m.files)
		return message{}, err
	}
	return m, nil
}

func receivedFiles(rights []byte) []*os.File {
	var files []*os.File
	messages, _ := syscall.ParseSocketControlMessage(rights)
	for _, m := range messages {
		fds, _ := syscall.ParseUnixRights(&m)
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "received"))
		}
	}
	return files
}
