package sandbox

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/farhand/farhand/e2e/testkit"
)

func init() {
	attempts["send-from-pair"] = func(args []string) error {
		pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM, 0)
		if err != nil {
			return err
		}
		return unix.Sendto(pair[0], []byte("hello"), 0, &unix.SockaddrUnix{Name: args[0]})
	}
	attempts["stream-pair"] = func([]string) error {
		_, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		return err
	}
	attempts["get"] = func(args []string) error {
		proxy, err := url.Parse(os.Getenv("HTTP_PROXY"))
		if err != nil {
			return err
		}
		response, err := (&http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(proxy)}}).Get(args[0])
		if err != nil {
			return err
		}
		body, _ := io.ReadAll(response.Body)
		return fmt.Errorf("%d %s", response.StatusCode, body)
	}
}

func TestGuardNoNetwork(t *testing.T) {
	each(t, func(f *fixture) {
		tcp := f.listen("tcp", "127.0.0.1:0").Addr().String()
		abstract := f.listen("unix", "@"+f.top).Addr().String()
		udp, err := net.ListenPacket("udp", "127.0.0.1:0")
		require.NoError(f, err)
		defer udp.Close()
		open := f.with(func(s *Spec) { s.Network = true })

		require.NotEqual(f, "ok", f.try("dial", "tcp", tcp))
		require.NotEqual(f, "ok", open.readOnly().try("dial", "tcp", tcp))
		require.Equal(f, "ok", open.try("dial", "tcp", tcp))

		require.NotEqual(f, "ok", f.try("dial", "unix", abstract))
		require.Equal(f, "ok", f.unboxed().try("dial", "unix", abstract))
		if landlockABI() >= abiScopes {
			require.NotEqual(f, "ok", open.try("dial", "unix", abstract))
		}

		// A datagram's sender learns nothing, so look at what arrives first.
		f.try("dial", "udp", udp.LocalAddr().String())
		_, err = udp.WriteTo([]byte("fence"), udp.LocalAddr())
		require.NoError(f, err)
		open.try("dial", "udp", udp.LocalAddr().String())
		deadline, _ := testkit.Context(f).Deadline()
		require.NoError(f, udp.SetDeadline(deadline))
		for _, want := range []string{"fence", "hello"} {
			got := make([]byte, 5)
			_, _, err := udp.ReadFrom(got)
			require.NoError(f, err)
			require.Equal(f, want, string(got))
		}
	}, Bubblewrap, Landlock)
}

func TestGuardReadOnlyHasNoUnixSockets(t *testing.T) {
	each(t, func(f *fixture) {
		f.listen("unix", f.Project+"/stream")
		datagrams, err := net.ListenPacket("unixgram", f.Project+"/datagrams")
		require.NoError(f, err)
		defer datagrams.Close()
		for _, args := range [][]string{{"dial", "unix", "stream"}, {"send-from-pair", "datagrams"}} {
			require.Contains(f, f.readOnly().try(args...), "operation not permitted")
			if f.Backend == Bubblewrap || landlockABI() >= abiSocketFiles {
				require.Equal(f, "ok", f.try(args...))
			}
		}
		require.Equal(f, "ok", f.readOnly().try("stream-pair"))
	}, Bubblewrap, Landlock)
}

func TestGuardHostsAndPorts(t *testing.T) {
	each(t, func(f *fixture) {
		answer := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "answer") })
		listed, unlisted := httptest.NewServer(answer), httptest.NewServer(answer)
		defer listed.Close()
		defer unlisted.Close()
		f.Hosts = []string{listed.Listener.Addr().String()}
		require.Equal(f, "200 answer", f.readOnly().try("get", listed.URL))
		require.Contains(f, f.try("get", unlisted.URL), "403 the Farhand sandbox does not allow")
		if f.Backend == Landlock && landlockABI() < abiTCP {
			return
		}
		database := f.listen("tcp", "127.0.0.1:0")
		f.Hosts, f.Ports = nil, []int{portOf(database)}
		require.NotEqual(f, "ok", f.try("dial", "tcp", unlisted.Listener.Addr().String()))

		_, _, err := f.start(Command{Path: "/bin/bash", Args: []string{"bash", "-c", fmt.Sprintf("exec 3<>/dev/tcp/127.0.0.1/%d; echo hello >&3; cat <&3", f.Ports[0])}})
		require.NoError(f, err)
		deadline, _ := testkit.Context(f).Deadline()
		require.NoError(f, database.(*net.TCPListener).SetDeadline(deadline))
		conn, err := database.Accept()
		require.NoError(f, err)
		defer conn.Close()
		require.NoError(f, conn.SetDeadline(deadline))
		await(f, conn, "hello")
	}, Bubblewrap, Landlock)
}

func TestGuardSockets(t *testing.T) {
	each(t, func(f *fixture) {
		agent := f.top + "/agent"
		listener := f.listen("unix", agent)
		require.NotEqual(f, "ok", f.try("dial", "unix", agent))
		f.Sockets = []Socket{{Kind: sshAgent, Path: agent}}
		require.Equal(f, "ok", f.try("dial", "unix", "$SSH_AUTH_SOCK"))

		if f.Backend == Bubblewrap || landlockABI() >= abiSocketFiles {
			denied := f.with(func(s *Spec) { s.Deny = []string{agent} })
			require.NotEmpty(f, denied.sh("printenv SSH_AUTH_SOCK"))
			require.NotEqual(f, "ok", denied.try("dial", "unix", "$SSH_AUTH_SOCK"))
		}
		if os.Geteuid() == 0 && os.Chown(agent, 65534, 65534) == nil {
			_, _, err := f.start(shell("true"))
			require.ErrorContains(f, err, "belongs to another user")
		}
		listener.Close()
		_, _, err := f.start(shell("true"))
		require.ErrorContains(f, err, "does not exist")
		require.NoError(f, os.Mkdir(agent, 0o700))
		_, _, err = f.start(shell("true"))
		require.ErrorContains(f, err, "is not a socket")
	}, Bubblewrap, Landlock)
}

func TestGuardDialReachesOnlyTheSession(t *testing.T) {
	each(t, func(f *fixture) {
		other := f.listen("tcp", "127.0.0.1:0")
		f.Network = f.Backend == Landlock
		if f.Backend == Bubblewrap {
			f.Ports = []int{portOf(other)} // the session may dial it, but does not serve it
		}
		p, output, err := f.start(attempt("serve", "127.0.0.1:0"))
		require.NoError(f, err)
		port, err := strconv.Atoi(strings.TrimSpace(await(f, output, "\n")))
		require.NoError(f, err)
		conn, err := p.DialLoopback(testkit.Context(f), port)
		require.NoError(f, err)
		defer conn.Close()
		await(f, conn, "from the box")

		_, err = p.DialLoopback(testkit.Context(f), portOf(other))
		require.ErrorContains(f, err, "nothing in the session listens")
	}, Bubblewrap, Landlock, Off)
}

func TestGuardLowPortsAreOpenedByTheHolderAlone(t *testing.T) {
	t.Parallel()
	f := boxed(t, Bubblewrap)
	f.Ports = []int{80}
	require.Contains(t, f.sh("cat /proc/net/tcp"), "0100007F:0050")
	require.Contains(t, f.try("serve", "127.0.0.1:81"), "permission denied")
}
