package shim

import (
	"errors"
	"io"
	"os"
	"sync"
	"syscall"
)

// On the stream, a message is its kind, its value and the size of the rest; then
// each field after its size. Every number takes four bytes.
const (
	headerSize = 12
	maxBody    = 16 << 20
	maxFiles   = 4
)

var errMalformed = errors.New("a malformed message between the holder and the shim")

// Message is what the holder and the shim send each other.
type Message struct {
	Kind   Kind
	Value  int
	Fields []string
	Files  []*os.File
}

// CloseFiles closes the files that came with m.
func (m Message) CloseFiles() {
	for _, f := range m.Files {
		f.Close()
	}
}

// Socket is one end of a unix socket pair: a connection of package net, or a file.
type Socket interface {
	io.ReadWriter
	syscall.Conn
}

// Conn carries messages. Any goroutine may send; one receives.
type Conn struct {
	socket  Socket
	sending sync.Mutex
}

// NewConn leaves it to the caller to close socket.
func NewConn(socket Socket) *Conn { return &Conn{socket: socket} }

// Send leaves the message's files open.
func (c *Conn) Send(m Message) error {
	size := 0
	for _, field := range m.Fields {
		size += 4 + len(field)
	}
	packet := appendNumbers(make([]byte, 0, headerSize+size), int(m.Kind), m.Value, size)
	for _, field := range m.Fields {
		packet = append(appendNumbers(packet, len(field)), field...)
	}
	var rights []byte
	if len(m.Files) > 0 {
		var fds []int
		for _, f := range m.Files {
			fds = append(fds, int(f.Fd()))
		}
		rights = syscall.UnixRights(fds...)
	}
	c.sending.Lock()
	defer c.sending.Unlock()
	n := 0
	err := c.call(syscall.RawConn.Write, func(fd int) (err error) {
		n, err = syscall.SendmsgN(fd, packet, rights, nil, 0)
		return err
	})
	if err == nil && n < len(packet) {
		_, err = c.socket.Write(packet[n:])
	}
	return err
}

// Receive waits for the next message, whose files are then the caller's.
func (c *Conn) Receive() (m Message, _ error) {
	var header [headerSize]byte
	rights := make([]byte, syscall.CmsgSpace(4*maxFiles))
	var n, rightsSize int
	err := c.call(syscall.RawConn.Read, func(fd int) (err error) {
		n, rightsSize, _, _, err = syscall.Recvmsg(fd, header[:], rights, receiveFlags)
		return err
	})
	if err != nil {
		return Message{}, err
	}
	m.Files = receivedFiles(rights[:rightsSize])
	if _, err = io.ReadFull(c.socket, header[n:]); err == nil {
		m.Kind, m.Value = Kind(number(header[:])), number(header[4:])
		m.Fields, err = c.readFields(number(header[8:]))
	}
	if err != nil {
		m.CloseFiles()
		return Message{}, err
	}
	return m, nil
}

func (c *Conn) readFields(size int) (fields []string, _ error) {
	if uint(size) > maxBody {
		return nil, errMalformed
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(c.socket, body); err != nil {
		return nil, err
	}
	for len(body) > 0 {
		if len(body) < 4 || uint(number(body)) > uint(len(body)-4) {
			return nil, errMalformed
		}
		end := 4 + number(body)
		fields, body = append(fields, string(body[4:end])), body[end:]
	}
	return fields, nil
}

// call repeats a system call until the socket is ready for it.
func (c *Conn) call(when func(syscall.RawConn, func(uintptr) bool) error, try func(fd int) error) error {
	raw, err := c.socket.SyscallConn()
	if err != nil {
		return err
	}
	closed := when(raw, func(fd uintptr) bool {
		for err = syscall.EINTR; errors.Is(err, syscall.EINTR); {
			err = try(int(fd))
		}
		return !errors.Is(err, syscall.EAGAIN)
	})
	if closed != nil {
		return closed
	}
	return err
}

func receivedFiles(rights []byte) []*os.File {
	var files []*os.File
	messages, _ := syscall.ParseSocketControlMessage(rights)
	for _, m := range messages {
		fds, _ := syscall.ParseUnixRights(&m)
		for _, fd := range fds {
			syscall.CloseOnExec(fd) // macOS has no flag for it
			files = append(files, os.NewFile(uintptr(fd), "received"))
		}
	}
	return files
}

func appendNumbers(b []byte, numbers ...int) []byte {
	for _, n := range numbers {
		b = append(b, byte(n), byte(n>>8), byte(n>>16), byte(n>>24))
	}
	return b
}

func number(b []byte) int { return int(b[0]) | int(b[1])<<8 | int(b[2])<<16 | int(b[3])<<24 }
