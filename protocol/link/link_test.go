package link

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/e2e/testkit"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/unixsocket"
)

func TestMain(m *testing.M) { testkit.MainWithoutLeaks(m) }

// serve runs a TLS relay that hands over each link that it accepts.
func serve(t *testing.T, prepared bool) (Relay, <-chan *Link) {
	accepted := make(chan *Link, 1)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if l, err := Accept(w, r); err == nil {
			t.Cleanup(func() { l.Abort(nil) })
			accepted <- l
		}
	}))
	if prepared {
		server.Listener = Listener(server.Listener)
	}
	server.StartTLS()
	t.Cleanup(server.Close)
	return Relay{URL: server.URL, Pin: protocol.KeyPin(server.Certificate())}, accepted
}

func dialPair(t *testing.T, prepared bool) (dialled, accepted *Link) {
	relay, links := serve(t, prepared)
	dialled, err := relay.Dial(testkit.Context(t), "/")
	require.NoError(t, err)
	t.Cleanup(func() { dialled.Abort(nil) })
	return dialled, testkit.Receive(t, links)
}

func localPair(t *testing.T) (*Link, *Link) {
	near, file, err := unixsocket.Pair()
	require.NoError(t, err)
	far, err := unixsocket.Conn(file)
	require.NoError(t, err)
	return Over(near), Over(far)
}

var transports = map[string]func(*testing.T) (*Link, *Link){
	"websocket":          func(t *testing.T) (*Link, *Link) { return dialPair(t, true) },
	"any other listener": func(t *testing.T) (*Link, *Link) { return dialPair(t, false) },
	"unix socket":        localPair,
	"memory":             func(*testing.T) (*Link, *Link) { return Pipe() },
}

// A frame's way depends on its size. All are sent before any is read, so that small ones also meet a queue.
func TestFramesAtEachBuffersEdgeArriveWholeAndInOrder(t *testing.T) {
	var sizes []int
	for _, edge := range append([]int{MaxData, tlsRecord, smallFrame, 2 * smallFrame}, bufferSizes[:3]...) {
		for size := edge - 40; size <= min(edge+1, MaxData); size++ {
			sizes = append(sizes, size)
		}
	}
	payload := make([]byte, 2*MaxData)
	_, _ = rand.NewChaCha8([32]byte{}).Read(payload)
	for name, pair := range transports {
		t.Run(name, func(t *testing.T) {
			near, far := pair(t)
			defer near.Abort(nil)
			defer far.Abort(nil)
			for _, way := range [][2]*Link{{near, far}, {far, near}} {
				for i, size := range sizes {
					require.NoError(t, way[0].SendData(1, protocol.Data{Bytes: payload[i:][:size]}))
				}
				for i, size := range sizes {
					f, err := way[1].Recv()
					require.NoError(t, err)
					d, err := f.Data()
					require.NoError(t, err)
					require.True(t, bytes.Equal(payload[i:][:size], d.Bytes), "%d bytes", size)
				}
			}
		})
	}
}

func TestFramesThatWaitInAChannelKeepTheirBytes(t *testing.T) {
	near, far := Pipe()
	defer near.Abort(nil)
	stream := AcceptStream(far, 1, &protocol.Open{Window: protocol.MaxWindow}, protocol.Opened{})
	var sent []byte
	for i, size := range []int{1, 1, smallFrame, 1000, 1000, MaxData, MaxData, 1} {
		piece := bytes.Repeat([]byte{byte(i)}, size)
		require.NoError(t, near.SendData(1, protocol.Data{Offset: uint64(len(sent)), Bytes: piece}))
		sent = append(sent, piece...)
	}
	require.NoError(t, near.Send(1, protocol.Close{}))
	testkit.Receive(t, stream.Done())
	got, err := io.ReadAll(stream)
	require.NoError(t, err)
	require.True(t, bytes.Equal(sent, got))
	near.Abort(nil)
	require.NoError(t, stream.Close())
}

func TestStreamsCarryBytesBothWaysOnEveryTransport(t *testing.T) {
	for name, pair := range transports {
		t.Run(name, func(t *testing.T) {
			near, far := pair(t)
			go echoStream(far)
			mux := NewMux(near)
			defer mux.Close()
			stream, _, err := mux.OpenStream(testkit.Context(t), protocol.Open{Window: 1 << 20})
			require.NoError(t, err)
			sent := make([]byte, 3<<20+1)
			_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
			go func() {
				for rest, size := sent, 1; len(rest) > 0; size = size*3 + 1 {
					n, _ := stream.Write(rest[:min(size, len(rest))])
					rest = rest[max(n, 1):]
				}
				_ = stream.CloseWrite()
			}()
			got, err := io.ReadAll(stream)
			require.NoError(t, err)
			require.True(t, bytes.Equal(sent, got))
		})
	}
}

func acceptStream(l *Link) *Stream {
	var open protocol.Open
	f, _ := l.Recv()
	_ = f.Decode(&open)
	return AcceptStream(l, f.Channel, &open, protocol.Opened{})
}

func echoStream(l *Link) {
	stream := acceptStream(l)
	_, err := io.Copy(stream, stream)
	stream.CloseWithError(err)
}

func TestABreakIsNotTheEndOfAStream(t *testing.T) {
	near, far := Pipe()
	go func() {
		stream := acceptStream(far)
		_, _ = stream.Write([]byte("half"))
		far.Close()
	}()
	mux := NewMux(near)
	defer mux.Close()
	stream, _, err := mux.OpenStream(t.Context(), protocol.Open{})
	require.NoError(t, err)
	got, err := io.ReadAll(stream)
	require.Equal(t, "half", string(got))
	require.ErrorIs(t, err, ErrCut)
}

func TestASenderBeyondItsWindowLosesTheChannel(t *testing.T) {
	near, far := Pipe()
	go func() {
		f, _ := far.Recv()
		_ = far.Send(f.Channel, protocol.Opened{})
		for range 12 {
			_ = far.SendData(f.Channel, protocol.Data{Bytes: make([]byte, MaxData)})
		}
	}()
	mux := NewMux(near)
	defer mux.Abort()
	channel, _, err := mux.Open(t.Context(), protocol.Open{Window: MaxData})
	require.NoError(t, err)
	testkit.Receive(t, channel.Done())
	require.ErrorContains(t, channel.Write(t.Context(), protocol.Data{Bytes: []byte("x")}), "window")
}

func TestAPeerThatNeverReadsIsDroppedAndBlocksNobody(t *testing.T) {
	l, _ := Pipe()
	var err error
	for sent := 0; err == nil && sent < 2*maxQueue; sent += MaxData {
		err = l.SendData(1, protocol.Data{Bytes: zeros})
	}
	require.ErrorIs(t, err, errUnread)
}

var zeros = make([]byte, MaxData)

func TestBadFramesEndTheLinkWithTheCause(t *testing.T) {
	relay, links := serve(t, true)
	for want, message := range map[string][]byte{
		"past the end": {0x93, 1, 1, 0xc6, 0xff, 0xff, 0xff, 0xff},
		"1 MiB":        make([]byte, protocol.MaxFrame+1),
	} {
		ctx := testkit.Context(t)
		ws, _, err := websocket.Dial(ctx, relay.URL, &websocket.DialOptions{HTTPClient: relay.HTTPClient(), Subprotocols: []string{protocol.Subprotocol}})
		require.NoError(t, err)
		go func() { _ = ws.Write(ctx, websocket.MessageBinary, message) }()
		_, err = testkit.Receive(t, links).Recv()
		require.ErrorContains(t, err, want)
		var answer protocol.Frame
		for answer.Type != protocol.TypeClose { // a ping may come first
			_, read, err := ws.Read(ctx)
			require.NoError(t, err)
			answer, err = protocol.ParseFrame(read)
			require.NoError(t, err)
		}
		require.ErrorContains(t, closeCause(answer, nil), want)
		_ = ws.CloseNow()
	}
}

func TestOnlyThePinnedKeyIsTrusted(t *testing.T) {
	relay, _ := serve(t, true)
	for pin, want := range map[string]string{"another": "not the one that the token names", "": "certificate"} {
		relay.Pin = pin
		_, err := relay.Dial(testkit.Context(t), "/")
		require.ErrorContains(t, err, want)
	}
}

func TestTheSecretNeverCrossesAPlainNetwork(t *testing.T) {
	_, err := Relay{}.proxy(httptest.NewRequest("GET", "http://relay.invalid/", nil))
	require.ErrorContains(t, err, "plain HTTP")
}

func TestAProxysRefusalIsNotARevocation(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "log in", http.StatusUnauthorized) }))
	defer server.Close()
	_, err := Relay{URL: server.URL}.Dial(testkit.Context(t), "/")
	require.True(t, protocol.AsError(err).Temporary(), err)
}

func TestSilentPeerIsDroppedWithin30Seconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn, _ := net.Pipe()
		start := time.Now()
		_, err := Over(conn).startHeartbeat().Recv()
		require.ErrorIs(t, err, ErrSilent)
		require.LessOrEqual(t, time.Since(start), 28*time.Second)
	})
}

func TestIdleLinkLivesOnPongs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := Pipe()
		a, b := NewMux(near.startHeartbeat()), NewMux(far)
		time.Sleep(time.Hour)
		require.NoError(t, near.Err())
		a.Abort()
		b.Abort()
	})
}

func TestBackoffNeverStopsAndNeverPassesTenSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var backoff Backoff
		for range 100 {
			start := time.Now()
			require.NoError(t, backoff.Wait(context.Background()))
			require.LessOrEqual(t, time.Since(start), 10*time.Second)
		}
	})
}

func TestLeavingALinkInMemoryDeliversTheLastFrame(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := Pipe()
		mux := NewMux(near)
		require.NoError(t, near.Send(1, protocol.Close{}))
		go mux.Leave()
		synctest.Wait()
		f, err := far.Recv()
		require.NoError(t, err)
		require.Equal(t, protocol.TypeClose, f.Type)
		<-mux.Done()
		far.Abort(nil)
	})
}
