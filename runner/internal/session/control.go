package session

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/link"
	"github.com/farhand/farhand/protocol/unixsocket"
	"github.com/farhand/farhand/runner/internal/journal"
	"github.com/farhand/farhand/runner/sandbox"
)

// The first byte on a holder's socket says what follows. A holder outlives
// upgrades of the runner, so these and the messages below may only grow.
const (
	// purposeChannel is followed by the frames of one channel, numbered Channel.
	purposeChannel = 'c'
	// purposeWatch is followed by orders to the holder and Updates from it.
	purposeWatch = 'w'
	// purposeRevise is followed by a Revision, and by an empty message in answer.
	purposeRevise = 'r'
)

// Channel is the number of the one channel on a link to a session.
const Channel = 1

// The descriptors that a holder inherits. Secrets reach it on the first, not in argv.
const (
	watchFD = 3 + iota
	listenerFD
	lockFD
)

const (
	holderCommand = "holder"
	maxMessage    = 8 << 20
)

// Launch is all that a new holder is told.
type Launch struct {
	Record Record
	Box    sandbox.Spec
	Path   string
	Argv   []string
	Env    []string

	NoInput          bool
	Light            bool // the background of the terminal that starts it
	Timeout          time.Duration
	KillOnDisconnect bool
	// Foreground names the writer for whom the command waits from its first byte.
	Foreground string

	LogLimit  int64
	Reconnect time.Duration
	Journal   journal.File
}

// Update is a holder's news. It comes when a watch begins, when the session's
// state changes, and as the log grows.
type Update struct {
	Record Record `msgpack:"record"`
	Usage  int64  `msgpack:"usage"` // of the disk, by the log
	// Saved says that the session has ended and its folder holds all of it.
	Saved bool `msgpack:"saved,omitempty"`
}

type order struct {
	LogLimit int64 `msgpack:"log_limit,omitempty"`
	Release  bool  `msgpack:"release,omitempty"`
}

// Watch is the runner's line to a holder. It ends when the holder does.
type Watch struct {
	conn  net.Conn
	child *exec.Cmd // if this process started the holder

	sendMu sync.Mutex
}

// Spawn makes the folder and starts a holder for it. Until the holder has saved
// its record, nothing has run.
func (f Folder) Spawn(launch Launch) (_ *Watch, err error) {
	if err := os.Mkdir(string(f), 0o700); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = os.RemoveAll(string(f))
		}
	}()
	conn, theirs, err := unixsocket.Pair()
	if err != nil {
		return nil, err
	}
	child, err := f.startHolder(theirs)
	theirs.Close()
	if err != nil {
		conn.Close()
		return nil, err
	}
	_ = writeMessage(conn, launch) // a holder that has died shows in Next
	return &Watch{conn: conn, child: child}, nil
}

func (f Folder) startHolder(watch *os.File) (*exec.Cmd, error) {
	lock, err := f.lock(unix.LOCK_EX) // it may have to wait a moment for a Held
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	listener, err := unixsocket.Listen(f.path(socketFile))
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	listenerFile, err := listener.File()
	if err != nil {
		return nil, err
	}
	defer listenerFile.Close()
	crash, err := os.OpenFile(f.path(crashFile), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	defer crash.Close()
	path, err := executable()
	if err != nil {
		return nil, err
	}
	child := &exec.Cmd{
		Path: path,
		Args: []string{"farhand-runner", holderCommand, string(f)},
		// One thread's worth of runtime keeps an idle holder small.
		Env:         append(os.Environ(), "GOMAXPROCS=1"),
		Dir:         "/",
		Stderr:      crash,
		ExtraFiles:  []*os.File{watch, listenerFile, lock},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	return child, child.Start()
}

// Watch connects to a holder that is already there.
func (f Folder) Watch() (*Watch, error) {
	conn, err := f.dial(purposeWatch)
	if err != nil {
		return nil, err
	}
	return &Watch{conn: conn}, nil
}

// Dial opens a link to the holder, on which an Open is due.
func (f Folder) Dial() (*link.Link, error) {
	conn, err := f.dial(purposeChannel)
	if err != nil {
		return nil, err
	}
	return link.Over(conn), nil
}

func (f Folder) dial(purpose byte) (net.Conn, error) {
	conn, err := unixsocket.Dial(f.path(socketFile))
	if err != nil {
		return nil, err
	}
	if _, err := conn.Write([]byte{purpose}); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// Next waits for news. It fails once the holder has exited, or after Close.
func (w *Watch) Next() (Update, error) {
	var update Update
	err := readMessage(w.conn, &update)
	if err != nil && w.child != nil && !errors.Is(err, net.ErrClosed) {
		_ = w.child.Wait() // the folder says how the session ended
	}
	return update, err
}

// LimitLog keeps the log below limit, and below the limit that it started with.
func (w *Watch) LimitLog(limit int64) { w.send(order{LogLimit: limit}) }

// Release lets the holder of an ended session exit, with whatever it could not save.
func (w *Watch) Release() { w.send(order{Release: true}) }

func (w *Watch) send(o order) {
	w.sendMu.Lock()
	defer w.sendMu.Unlock()
	// Only a holder that has long been stopped has a full socket, and it must not stop the runner.
	_ = w.conn.SetWriteDeadline(time.Now().Add(time.Minute))
	_ = writeMessage(w.conn, o)
}

// Close stops watching. The session goes on.
func (w *Watch) Close() { w.conn.Close() }

func writeMessage(w io.Writer, v any) error {
	body, err := protocol.Marshal(v)
	if err != nil {
		return err
	}
	_, err = w.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...))
	return err
}

func readMessage(r io.Reader, v any) error {
	var prefix [4]byte
	if _, err := io.ReadFull(r, prefix[:]); err != nil {
		return err
	}
	size := binary.BigEndian.Uint32(prefix[:])
	if size > maxMessage {
		return fmt.Errorf("a message of %d bytes, the limit is %d", size, maxMessage)
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(r, body); err != nil {
		return err
	}
	return protocol.Unmarshal(body, v)
}
