package link

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/farhand/farhand/protocol"
)

// Stream is a query, copy or forward channel as a byte stream each way. One
// goroutine may read while another writes; Close ends both.
type Stream struct {
	channel *Channel
	owned   *Mux // a link that exists for this stream alone

	out     protocol.Stream
	written uint64

	current protocol.Data
	unread  []byte
	read    uint64
	ended   bool
}

// OpenStream opens a channel as a stream.
func (m *Mux) OpenStream(ctx context.Context, open protocol.Open) (*Stream, *protocol.Opened, error) {
	c, opened, err := m.Open(ctx, open)
	if err != nil {
		return nil, nil, err
	}
	return &Stream{channel: c, out: protocol.Stdin}, opened, nil
}

// AcceptStream answers the Open that came on a channel of l, and takes l over:
// closing the stream closes it.
func AcceptStream(l *Link, channel uint32, open *protocol.Open, opened protocol.Opened) *Stream {
	if opened.Window == 0 {
		opened.Window = max(open.Window, minWindow)
	}
	m := &Mux{link: l}
	c := newChannel(m, channel, opened.Window)
	c.startPacing(open.Window, false)
	m.channels = map[uint32]*Channel{channel: c}
	m.reader.Go(m.read)
	_ = c.Send(opened) // a dead link shows in Read and Write
	return &Stream{channel: c, owned: m, out: protocol.Stdout}
}

// Read gives io.EOF after the peer's CloseWrite or deliberate Close, and never after a break.
func (s *Stream) Read(p []byte) (int, error) {
	for len(s.unread) == 0 {
		if s.ended {
			return 0, io.EOF
		}
		if err := s.next(); err != nil {
			return 0, err
		}
	}
	n := copy(p, s.unread)
	if s.unread = s.unread[n:]; len(s.unread) == 0 {
		s.channel.Consumed(s.current, s.read)
	}
	return n, nil
}

func (s *Stream) next() error {
	f, err := s.channel.Recv(context.Background())
	switch {
	case err != nil:
		return err
	case f.Type == protocol.TypeEnd:
		s.ended = true
	case f.Type == protocol.TypeData:
		if s.current, err = f.Data(); err != nil {
			return err
		}
		if s.current.Offset != s.read {
			return fmt.Errorf("%w: bytes from offset %d follow those up to %d", protocol.ErrMalformed, s.current.Offset, s.read)
		}
		s.unread = s.current.Bytes
		s.read += uint64(len(s.unread))
	}
	return nil
}

func (s *Stream) Write(p []byte) (int, error) {
	err := s.channel.Write(context.Background(), protocol.Data{Stream: s.out, Offset: s.written, Bytes: p})
	if errors.Is(err, io.EOF) {
		err = io.ErrClosedPipe
	}
	if err != nil {
		return 0, err
	}
	s.written += uint64(len(p))
	return len(p), nil
}

// CloseWrite ends this side's bytes.
func (s *Stream) CloseWrite() error {
	return s.channel.Send(protocol.End{Stream: s.out, Offset: s.written})
}

// Done is closed when the channel has ended. Bytes may still wait to be read.
func (s *Stream) Done() <-chan struct{} { return s.channel.Done() }

// Close ends the channel deliberately. The peer still reads what was written.
func (s *Stream) Close() error {
	s.CloseWithError(nil)
	return nil
}

// CloseWithError ends the channel, and the peer reads cause after what was written.
func (s *Stream) CloseWithError(cause error) {
	s.channel.Close(cause)
	if s.owned != nil {
		s.owned.Close()
	}
}
