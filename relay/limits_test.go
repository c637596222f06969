package relay

import (
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/e2e/testkit"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/relay/internal/auth"
)

func TestConnectionsPastTheLimitAreToldSo(t *testing.T) {
	t.Parallel()
	s := startServer(t, Config{MaxConnections: 1})
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	health := func() string {
		response, err := client.Get(s.URL() + "/healthz")
		require.NoError(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		return string(body)
	}
	testkit.Eventually(t, "a refusal while another connection is open", func() bool {
		other, err := net.Dial("tcp", s.Addr().String())
		require.NoError(t, err)
		defer other.Close()
		return strings.Contains(health(), "limit of 1 connections")
	})
	testkit.Eventually(t, "room again", func() bool { return health() == "ok\n" })
}

func TestBucketsRefillAndStayBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := &newLimits(1).requests
		for range requestSeconds {
			require.True(t, b.allow("a"))
		}
		require.False(t, b.allow("a"))
		time.Sleep(time.Second)
		require.True(t, b.allow("a"))

		for i := range maxBuckets + 100 {
			b.allow(strconv.Itoa(i))
		}
		require.Len(t, b.byKey, maxBuckets+1)
		time.Sleep(2 * time.Minute)
		require.True(t, b.allow("a"))
		require.Len(t, b.byKey, 1)
	})
}

// Nothing is dialled here.
func TestConnectionsAreCountedByAddress(t *testing.T) {
	from := func(ip string, port int) *net.TCPAddr { return &net.TCPAddr{IP: net.ParseIP(ip), Port: port} }
	for _, c := range []struct {
		first, second  string
		proxied, limit bool
	}{
		{"203.0.113.1", "203.0.113.1", false, true},
		{"203.0.113.1", "203.0.113.2", false, false},
		{"2001:db8::1", "2001:db8::2", false, true},
		{"2001:db8::1", "2001:db8:0:1::1", false, false},
		{"127.0.0.1", "127.0.0.1", false, false},
		{"203.0.113.1", "203.0.113.1", true, false},
	} {
		conns := newConnections(Config{MaxConnections: 10, MaxConnectionsPerAddress: 1, BehindProxy: c.proxied})
		first, second := from(c.first, 1), from(c.second, 2)
		require.True(t, conns.add(first) && conns.add(second))
		require.Nil(t, conns.excess(first.String()))
		require.Equal(t, c.limit, conns.excess(second.String()) != nil, "%+v", c)
		conns.remove(first)
		conns.remove(second)
		require.Zero(t, conns.open+len(conns.byAddress)+len(conns.refused))
	}

	conns := newConnections(Config{MaxConnections: 1000, MaxConnectionsPerAddress: 1})
	for port := range 1 + excessGrace {
		require.True(t, conns.add(from("203.0.113.1", port)))
	}
	require.False(t, conns.add(from("203.0.113.1", 999)), "a flood gets no answers")
}

func TestRatesAreLimited(t *testing.T) {
	t.Parallel()
	// The buckets refill meanwhile, so a limit is known only to come after its burst.
	limited := func(s testServer, line, header string, status, burst int, message string) {
		t.Helper()
		for answered := 0; ; answered++ {
			w := s.call(line, "", header)
			if w.Code != status {
				require.Equal(t, http.StatusTooManyRequests, w.Code, line)
				require.Contains(t, w.Body.String(), message)
				require.NotEmpty(t, w.Header().Get("Retry-After"))
				require.GreaterOrEqual(t, answered, burst)
				return
			}
			require.Less(t, answered, 20*burst, "%s has no limit", line)
		}
	}
	s := startServer(t, Config{MaxRequests: 1})
	limited(s, "GET /v1/me", withToken(s.token(t, "ci", api.RoleProposer)), http.StatusOK, requestSeconds, "limit is 1 a second")
	require.Equal(t, http.StatusOK, s.call("GET /v1/me", "", withToken(s.token(t, "ci", ""))).Code, "each token has its own")

	s = startServer(t, Config{})
	viewer := withToken(s.token(t, "ada", api.RoleViewer))
	limited(s, "GET /v1/users", viewer, http.StatusForbidden, refusalBurst, "have been refused")
	require.Equal(t, http.StatusOK, s.call("GET /v1/me", "", viewer).Code, "what it may do still works")
	limited(s, "POST /v1/signin/passkey/begin", "Accept: */*", http.StatusOK, ceremonyBurst, "too many sign-ins")
}

func TestAFailingAddressQueuesForTheStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, release := newLimits(1), make(chan struct{})
		for l.Refusal(&auth.Identity{Addr: "failing"}) == nil {
		}
		var checking atomic.Int32
		for _, addr := range []string{"failing", "failing", "failing", "failing", "other"} {
			go func() {
				_, _ = inTurn(t.Context(), l, addr, func() (any, error) {
					checking.Add(1)
					<-release
					return nil, nil
				})
			}()
		}
		synctest.Wait()
		require.EqualValues(t, suspectTurns+1, checking.Load())
		close(release)
		synctest.Wait()
		require.EqualValues(t, 5, checking.Load())
	})
}
