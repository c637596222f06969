package client

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/link"
)

// cat is a holder of cat, reached over links that each break after a random number of bytes.
type cat struct {
	serving sync.Mutex // one link at a time, which stands in for fencing
	random  *rand.Rand
	input   []byte
	signals []string
	links   int
}

type breaking struct {
	net.Conn
	left int
}

func (b *breaking) Read(p []byte) (int, error) {
	if b.left == 0 {
		_ = b.Close()
		return 0, io.ErrClosedPipe
	}
	n, err := b.Conn.Read(p[:min(len(p), b.left)])
	b.left -= n
	return n, err
}

func (c *cat) dial(context.Context, string) (*link.Link, error) {
	c.links++
	near, far := net.Pipe()
	go c.serve(link.Over(&breaking{far, 1 + c.random.IntN(1<<c.random.IntN(16))}))
	return link.Over(&breaking{near, 1 + c.random.IntN(1<<c.random.IntN(17))}), nil
}

func (c *cat) serve(l *link.Link) {
	c.serving.Lock()
	defer c.serving.Unlock()
	var sent, consumed uint64
	for {
		f, err := l.Recv()
		if err != nil {
			return
		}
		switch f.Type {
		case protocol.TypeOpen:
			var open protocol.Open
			_ = f.Decode(&open)
			sent = open.Attach.Offset
			_ = l.Send(f.Channel, protocol.Opened{
				Session: &protocol.Session{Mode: protocol.ModePipes}, Write: true, Window: 16 << 10,
				Input: uint64(len(c.input)), Signals: uint64(len(c.signals)),
			})
		case protocol.TypeData:
			d, _ := f.Data()
			c.input, consumed = append(c.input, d.Bytes...), consumed+uint64(len(d.Bytes))
			if d.Ack {
				_ = l.Send(f.Channel, protocol.Ack{Bytes: consumed, Offset: uint64(len(c.input))})
			}
		case protocol.TypeSignal:
			var signal protocol.Signal
			_ = f.Decode(&signal)
			c.signals = append(c.signals, signal.Name)
		case protocol.TypeHello:
			continue
		}
		for sent < uint64(len(c.input)) {
			piece := c.input[sent:min(sent+4000, uint64(len(c.input)))]
			_ = l.SendData(f.Channel, protocol.Data{Stream: protocol.Stdout, Offset: sent, Bytes: piece})
			sent += uint64(len(piece))
		}
		if f.Type == protocol.TypeEnd {
			_ = l.Send(f.Channel, protocol.Exit{Code: 7})
		}
	}
}

func TestBreaksAtAnyByteLoseAndDoubleNothing(t *testing.T) {
	for seed := range uint64(8) {
		synctest.Test(t, func(t *testing.T) {
			holder := &cat{random: rand.New(rand.NewPCG(seed, 1))}
			var got, want bytes.Buffer
			a, err := Local(holder.dial).Attach(t.Context(), "m", Options{Session: "abcdefgh", Write: true, Stdout: &got})
			require.NoError(t, err)
			var signals []string
			for i, random := 0, rand.New(rand.NewPCG(seed, 2)); i < 24; i++ {
				piece := bytes.Repeat(fmt.Appendf(nil, "%d.", i), 1<<random.IntN(14))
				want.Write(piece)
				if signals = append(signals, fmt.Sprint(i)); i%3 == 0 {
					require.NoError(t, a.Send(t.Context(), piece))
				} else {
					_, err = a.Write(piece)
					require.NoError(t, err)
				}
				a.Signal(signals[i])
			}
			a.CloseInput()
			exit, err := a.Wait()
			require.NoError(t, err)
			synctest.Wait()
			require.Equal(t, 7, exit.Code)
			require.True(t, bytes.Equal(want.Bytes(), got.Bytes()), "seed %d", seed)
			require.Equal(t, signals, holder.signals)
			require.Greater(t, holder.links, 3)
		})
	}
}

// answering returns a client whose n-th Open gets script(n), and then a broken link.
func answering(script func(n int) []protocol.Message) *Client {
	n := 0
	return Local(func(context.Context, string) (*link.Link, error) {
		near, far := link.Pipe()
		answers := script(n)
		n++
		go func() {
			defer far.Close()
			_, _ = far.Recv()
			f, _ := far.Recv()
			for _, m := range answers {
				_ = far.Send(f.Channel, m)
			}
		}()
		return near, nil
	})
}

var opened = protocol.Opened{Session: &protocol.Session{}}

func closing(code protocol.Code) []protocol.Message {
	return []protocol.Message{protocol.Close{Error: protocol.Errorf(code, "no")}}
}

func TestOnlyARefusalEndsTheRetries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		breaks := 0
		a, err := answering(func(n int) []protocol.Message {
			switch {
			case n == 0:
				return []protocol.Message{opened}
			case n < 500:
				return closing(protocol.CodeOffline)
			}
			return closing(protocol.CodeUnauthorized)
		}).Attach(t.Context(), "m", Options{Session: "abcdefgh", OnBreak: func(error) { breaks++ }})
		require.NoError(t, err)
		_, err = a.Wait()
		require.True(t, protocol.HasCode(err, protocol.CodeUnauthorized), err)
		require.Equal(t, 500, breaks)
	})
}

func TestAnOfflineMachineFailsAFirstOpenAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opens := 0
		_, err := answering(func(int) []protocol.Message { opens++; return closing(protocol.CodeOffline) }).
			Attach(t.Context(), "m", Options{Start: &protocol.Start{}})
		require.True(t, protocol.HasCode(err, protocol.CodeOffline), err)
		require.Equal(t, 1, opens)
	})
}

func TestOutputThatSkipsBytesIsAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, err := answering(func(int) []protocol.Message {
			return []protocol.Message{opened, protocol.Data{Stream: protocol.Stdout, Offset: 1, Bytes: []byte("x")}, protocol.Exit{}}
		}).Attach(t.Context(), "m", Options{Session: "abcdefgh"})
		require.NoError(t, err)
		_, err = a.Wait()
		require.ErrorIs(t, err, protocol.ErrMalformed)
	})
}

func TestADetachedStartWhoseAnswerIsLostIsAskedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := func(script func(n int) []protocol.Message) error {
			_, err := answering(script).Start(t.Context(), "m", "abcdefgh", protocol.Start{})
			return err
		}
		require.NoError(t, start(func(n int) []protocol.Message {
			return [][]protocol.Message{nil, closing(protocol.CodeOffline), {opened, protocol.Close{}}}[n]
		}))
		require.ErrorContains(t, start(func(int) []protocol.Message { return nil }), "no answer about session abcdefgh")

		err := start(func(n int) []protocol.Message { return [][]protocol.Message{closing(protocol.CodeOffline)}[n] })
		require.True(t, protocol.HasCode(err, protocol.CodeOffline), err)
	})
}
