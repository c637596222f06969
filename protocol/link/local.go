package link

import (
	"encoding/binary"
	"io"
	"net"

	"github.com/farhand/farhand/protocol"
)

// Over makes a link of a connection within one machine, such as a holder's unix
// socket. Each frame follows its length, four bytes big-endian. It has no
// heartbeat, since the kernel reports a dead peer.
func Over(conn net.Conn) *Link {
	if unix, ok := conn.(*net.UnixConn); ok {
		_ = unix.SetWriteBuffer(2 * MaxData) // by default it takes less than one full frame
	}
	s := newSocket(conn)
	return newLink(s, &lengthPrefixed{socket: s})
}

// Pipe makes two links, joined in memory.
func Pipe() (*Link, *Link) {
	a, b := net.Pipe()
	return Over(a), Over(b)
}

type lengthPrefixed struct {
	socket *socket
	prefix []byte
	// ahead takes a small frame and its length in one system call.
	ahead  [4 + smallFrame]byte
	unread []byte
}

func (f *lengthPrefixed) write(head, tail []byte) error {
	if len(tail) == 0 {
		head, tail = nil, head
	}
	f.prefix = append(binary.BigEndian.AppendUint32(f.prefix[:0], uint32(len(head)+len(tail))), head...)
	if len(tail) <= smallFrame {
		f.prefix = append(f.prefix, tail...)
		return f.socket.writeParts(nil, f.prefix)
	}
	return f.socket.writeParts(f.prefix, tail)
}

func (f *lengthPrefixed) read(small []byte, typing *Typing) (frame []byte, held *Buffer, _ error) {
	if have := len(f.unread); have < 4 {
		copy(f.ahead[:], f.unread)
		n, err := io.ReadAtLeast(f.socket, f.ahead[have:], 4-have)
		if err != nil {
			return nil, nil, plainCause(err)
		}
		f.unread = f.ahead[:have+n]
	}
	size := binary.BigEndian.Uint32(f.unread)
	if size > protocol.MaxFrame {
		return nil, nil, errFrameSize
	}
	if int(size) <= len(small) {
		frame = small[:size]
	} else {
		if size > tlsRecord {
			typing.giveWay()
		}
		held = NewBuffer(int(size))
		frame = held.Bytes[:size]
	}
	n := copy(frame, f.unread[4:])
	f.unread = f.unread[4+n:]
	if _, err := io.ReadFull(f.socket, frame[n:]); err != nil {
		return nil, nil, plainCause(err)
	}
	return frame, held, nil
}

func (f *lengthPrefixed) release() {}

var errFrameSize = protocol.Errorf(protocol.CodeLimit, "a frame passes the limit of 1 MiB")
