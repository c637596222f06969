package e2e

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/e2e/internal/harness"
	"github.com/farhand/farhand/e2e/internal/nginx"
	"github.com/farhand/farhand/e2e/postgres"
	"github.com/farhand/farhand/e2e/testkit"
	"github.com/farhand/farhand/protocol/agent"
	"github.com/farhand/farhand/protocol/api"
)

// clusterNode is a relay whose metrics are at an address of their own.
type clusterNode struct {
	*harness.Relay
	metrics string
}

func startNode(t *testing.T, args ...string) *clusterNode {
	t.Helper()
	relay := harness.StartRelay(t, append(args, "--metrics-listen", "127.0.0.1:0")...)
	return &clusterNode{relay, relay.Expect(t, `msg="serving metrics" address=(\S+)\s`)[1]}
}

func plainGet(t *testing.T, url string) (status int, body string) {
	t.Helper()
	response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Get(url)
	require.NoError(t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(page)
}

// takeHolder waits until one of the nodes holds the only machine, and takes it out of the list.
func takeHolder(t *testing.T, nodes *[]*clusterNode) *clusterNode {
	t.Helper()
	var at int
	testkit.Eventually(t, "a node to hold the machine", func() bool {
		at = slices.IndexFunc(*nodes, func(n *clusterNode) bool {
			_, page := plainGet(t, "http://"+n.metrics+"/metrics")
			return strings.Contains(page, "\nfarhand_machines 1\n")
		})
		return at >= 0
	})
	holder := (*nodes)[at]
	*nodes = slices.Delete(*nodes, at, at+1)
	return holder
}

// catRun is random bytes on their way through a remote cat.
type catRun struct {
	process     *harness.Process
	feed, drain *os.File
	random      *rand.ChaCha8
}

func startCatRun(t *testing.T, u *harness.User) *catRun {
	t.Helper()
	stdin, feed, err := os.Pipe()
	require.NoError(t, err)
	drain, stdout, err := os.Pipe()
	require.NoError(t, err)
	cat := u.Farhand(t, "run", "m", "cat")
	cat.Stdin, cat.Stdout = stdin, stdout
	tr := &catRun{harness.Start(t, cat), feed, drain, rand.NewChaCha8([32]byte{})}
	_, _ = stdin.Close(), stdout.Close()
	t.Cleanup(func() { _, _ = feed.Close(), drain.Close() })
	return tr
}

// across does something while a block is partly through, and checks that all of it arrives.
func (tr *catRun) across(t *testing.T, fault func()) {
	t.Helper()
	sent, got := make([]byte, 8<<20), make([]byte, 8<<20)
	_, _ = tr.random.Read(sent)
	go func() { _, _ = tr.feed.Write(sent) }()
	read := func(p []byte) {
		require.NoError(t, tr.drain.SetReadDeadline(time.Now().Add(testkit.Patience)))
		_, err := io.ReadFull(tr.drain, p)
		require.NoError(t, err)
	}
	read(got[:1<<20])
	fault()
	read(got[1<<20:])
	require.True(t, bytes.Equal(sent, got))
}

func (tr *catRun) finish(t *testing.T) {
	t.Helper()
	require.NoError(t, tr.feed.Close())
	require.Zero(t, tr.process.Wait(t).Status)
	rest, err := io.ReadAll(tr.drain)
	require.NoError(t, err)
	require.Empty(t, rest)
}

func TestThreeRelaysBehindNginx(t *testing.T) {
	t.Parallel()
	database, front := postgres.Start(t), harness.OwnAddress(t)
	url := database.NewDatabase(t)
	var nodes []*clusterNode
	upstream := ""
	for range 3 {
		node := startNode(t, "--database", url, "--behind-proxy", "--url", "http://"+front)
		nodes, upstream = append(nodes, node), upstream+fmt.Sprintf("server %s max_fails=0; ", node.Address)
	}
	nginx.Start(t, front, fmt.Sprintf(`upstream relays { %s } server { listen %s;
		location / { proxy_pass http://relays; proxy_read_timeout 300s; %s } }`, upstream, front, nginx.PassWebSockets))
	alice := nodes[0].Admin
	machine, _ := alice.EnrollWithAgents(t, "m")

	for range nodes {
		require.Equal(t, "hi", alice.Must(t, "run", "m", "echo", "hi"), "nginx takes each node in turn")
	}
	alice.Must(t, "wait", alice.Must(t, "run", "-d", "m", "true"))

	// A node dies.
	session := alice.Must(t, "agent", "-d", "-p", "@@sh echo ran >> count", "m", "codex")
	asked := awaitApproval(t, alice, api.ApprovalTool)
	tr := startCatRun(t, alice)
	tr.across(t, func() { takeHolder(t, &nodes).Kill() })
	require.Equal(t, asked.ID, awaitApproval(t, alice, api.ApprovalTool).ID)
	alice.Must(t, "approve", asked.ID)
	events := loggedEvents(t, alice, session, 1)
	require.Len(t, events[agent.TypePrompt], 1)
	require.Len(t, events[agent.TypeApprovalResolved], 1)
	count, err := os.ReadFile(filepath.Join(machine.Project, "count"))
	require.NoError(t, err)
	require.Equal(t, "ran\n", string(count))

	// Another is drained.
	tr.across(t, func() { takeHolder(t, &nodes).Stop(t) })
	last := takeHolder(t, &nodes)
	readiness := func() int {
		status, _ := plainGet(t, "http://"+last.Address+"/readyz")
		return status
	}
	require.Equal(t, http.StatusOK, readiness())

	// The database goes away. A first round trip shows that the client is back on its feet.
	tr.across(t, func() {})
	tr.across(t, database.Stop)
	refused := alice.Run(t, "ls")
	require.NotZero(t, refused.Status)
	require.Contains(t, refused.Stderr, "database")
	require.Equal(t, http.StatusServiceUnavailable, readiness())
	tr.finish(t)

	database.Resume()
	testkit.Eventually(t, "the relay to be ready again", func() bool { return readiness() == http.StatusOK })
	testkit.Eventually(t, "the end that came meanwhile to be indexed", func() bool {
		listed := alice.Run(t, "ls")
		return listed.Status == 0 && strings.Contains(listed.Stdout, "codex") && !strings.Contains(listed.Stdout, " cat")
	})
	alice.Must(t, "prompt", session, "@@say again")
	loggedEvents(t, alice, session, 2)

	t.Run("nodes with certificates of their own reach each other over TLS", func(t *testing.T) {
		url := database.NewDatabase(t)
		var nodes []*clusterNode
		for range 2 {
			address := harness.OwnAddress(t)
			host, _, _ := net.SplitHostPort(address)
			certificate := harness.NewCertificate(t, host)
			node := startNode(t, "--database", url, "--listen", address, "--advertise", address, "--url", "https://"+address,
				"--tls-cert", certificate.Chain, "--tls-key", certificate.Key)
			node.Admin.Env = []string{"SSL_CERT_FILE=" + certificate.Authority}
			if nodes = append(nodes, node); len(nodes) == 1 {
				node.Admin.Enroll(t, "m", harness.Env(node.Admin.Env...))
			}
		}
		require.Equal(t, "hi", nodes[1].Admin.Must(t, "run", "m", "echo", "hi"))
		_, page := plainGet(t, "http://"+nodes[0].metrics+"/metrics")
		require.Regexp(t, "\nfarhand_opens_total [1-9]", page)
	})
}
