package relay

import (
	"context"
	"io"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

// oneCaller is a listener with a single connection.
type oneCaller struct {
	net.Listener
	conn net.Conn
}

func (l *oneCaller) Accept() (conn net.Conn, _ error) {
	if conn, l.conn = l.conn, nil; conn == nil {
		return nil, net.ErrClosed
	}
	return conn, nil
}

func (*oneCaller) Close() error { return nil }

// callInMemory returns a connection to a bounded server that speaks both versions of HTTP.
func callInMemory(t *testing.T, handler http.HandlerFunc) net.Conn {
	caller, conn := net.Pipe()
	t.Cleanup(func() { caller.Close() })
	server := boundedServer(handler)
	server.Protocols = new(http.Protocols)
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	require.ErrorIs(t, server.Serve(&oneCaller{conn: conn}), net.ErrClosed)
	return caller
}

func TestACallerThatNeverReadsItsAnswerIsDropped(t *testing.T) {
	for name, request := range map[string]string{
		"HTTP/1.1": "GET / HTTP/1.1\r\nHost: relay\r\n\r\n",
		"HTTP/2": "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + "\x00\x00\x00\x04\x00\x00\x00\x00\x00" + // no settings
			"\x00\x00\x06\x01\x05\x00\x00\x00\x01\x82\x86\x84\x01\x01r", // GET http://r/
	} {
		synctest.Test(t, func(t *testing.T) {
			failed := make(chan error, 1)
			caller := callInMemory(t, func(w http.ResponseWriter, _ *http.Request) {
				_, err := w.Write(make([]byte, 32<<10))
				failed <- err
			})
			_, err := io.WriteString(caller, request)
			require.NoError(t, err)
			time.Sleep(answerTimeout + time.Second)
			require.Len(t, failed, 1, name)
			require.Error(t, <-failed, name)
		})
	}
}

func TestAnEventStreamOutlastsTheTimeForAnAnswer(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			caller := callInMemory(t, func(w http.ResponseWriter, _ *http.Request) {
				stream := &eventStream{w: w}
				_ = stream.write("early ")
				time.Sleep(2 * answerTimeout)
				_ = stream.write("late")
			})
			transport := &http.Transport{
				Protocols:   new(http.Protocols),
				DialContext: func(context.Context, string, string) (net.Conn, error) { return caller, nil },
			}
			transport.Protocols.SetHTTP1(!http2)
			transport.Protocols.SetUnencryptedHTTP2(http2)
			request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://relay/", nil)
			require.NoError(t, err)
			response, err := transport.RoundTrip(request)
			require.NoError(t, err)
			defer response.Body.Close()
			body, err := io.ReadAll(response.Body)
			require.NoError(t, err)
			require.Equal(t, "early late", string(body))
		})
	}
}
