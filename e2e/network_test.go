package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/e2e/internal/faultproxy"
	"github.com/farhand/farhand/e2e/internal/harness"
	"github.com/farhand/farhand/e2e/internal/nginx"
	"github.com/farhand/farhand/e2e/testkit"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
)

// behindProxy is the relay's admin on a network that the test can break.
func behindProxy(t *testing.T, relay *harness.Relay) (*harness.User, *faultproxy.Proxy) {
	network := faultproxy.New(t, relay.Address)
	token, err := protocol.ParseToken(relay.Admin.Token, protocol.LoginToken)
	require.NoError(t, err)
	token.URL = proxiedURL(relay, network)
	return harness.NewUser(t, token.Encode()), network
}

func proxiedURL(relay *harness.Relay, network *faultproxy.Proxy) string {
	return strings.Replace(relay.URL, relay.Address, network.Addr(), 1)
}

// conversation is a foreground farhand run whose command echoes its input.
type conversation struct {
	*harness.Process
	input *os.File
	said  string
}

// converse returns once the command has printed its parent's process id.
func converse(t *testing.T, user *harness.User, flags ...string) *conversation {
	t.Helper()
	stdin, input, err := os.Pipe()
	require.NoError(t, err)
	defer stdin.Close()
	t.Cleanup(func() { input.Close() })
	cmd := user.Farhand(t, append(append([]string{"run", "m"}, flags...), "--", "sh", "-c", `echo $PPID; cat; echo $PPID`)...)
	cmd.Stdin = stdin
	c := &conversation{Process: harness.Start(t, cmd), input: input}
	c.said = c.Expect(t, `^\d+\n`)[0]
	return c
}

func (c *conversation) say(t *testing.T, line string) {
	t.Helper()
	_, err := c.input.WriteString(line + "\n")
	require.NoError(t, err)
	c.said += line + "\n"
}

func (c *conversation) exchange(t *testing.T, line string) {
	t.Helper()
	c.say(t, line)
	c.Expect(t, line+"\n")
}

// finish checks that one process has echoed everything once, and returns the client's notices.
func (c *conversation) finish(t *testing.T) string {
	t.Helper()
	require.NoError(t, c.input.Close())
	result := c.Wait(t)
	require.Zero(t, result.Status, result.Stderr)
	require.Equal(t, c.said+strings.SplitAfter(c.said, "\n")[0], result.Stdout)
	return result.Stderr
}

func TestASleepingLaptopIsNoticedAndLosesNothing(t *testing.T) {
	t.Parallel()
	relay := harness.StartRelay(t)
	user, near := behindProxy(t, relay)
	far := faultproxy.New(t, relay.Address)
	relay.Admin.Enroll(t, "m", harness.Via(proxiedURL(relay, far)))
	c := converse(t, user)

	dials := 3
	if testkit.Soak() {
		dials = 20
	}
	for _, network := range []*faultproxy.Proxy{near, far} {
		network.Refuse(dials)
		network.BlackHole()
	}
	fell := time.Now()
	c.say(t, "into the void")
	c.Expect(t, "reconnecting")
	t.Logf("noticed after %v", time.Since(fell).Round(time.Second))
	for left := dials - 1; left >= 0; left-- {
		testkit.Eventually(t, "another dial from each", func() bool { return near.Refusals() <= left && far.Refusals() <= left })
	}
	c.exchange(t, "awake")
	require.Contains(t, c.finish(t), "reconnected")
}

func TestSessionsSurviveTheDeathOfRelayAndRunner(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	m := w.Machine
	c := converse(t, w.User)
	alone := w.Must(t, "run", "-d", "m", "--", "sh", "-c", "until [ -e go ]; do sleep 0.1; done; echo unseen; touch done; exit 7")

	w.Relay.Kill()
	c.say(t, "with no relay")
	m.Kill()
	c.say(t, "with neither")
	harness.WriteFile(t, filepath.Join(m.Project, "go"), "")
	awaitProjectFile(t, m, "done")
	w.Relay.Start(t)

	// An upgrade: the runner's file goes while it runs, and another takes over its holders.
	old := filepath.Join(harness.TempDir(t), "farhand-runner")
	harness.Must(t, exec.Command("cp", harness.Bin(t, "farhand-runner"), old))
	cmd := m.Runner(t, "start")
	cmd.Path = old
	m.Process = harness.Start(t, cmd)
	c.exchange(t, "with both back")
	if runtime.GOOS == "linux" {
		require.NoError(t, os.Remove(old))
	}
	m.WaitOnline(t, true)
	upgraded := converse(t, w.User)
	harness.Must(t, m.Runner(t, "stop"))
	m.Start(t)
	upgraded.exchange(t, "under the new runner")
	upgraded.finish(t)
	c.finish(t)

	elsewhere := w.Relay.User(t, "alice", "admin")
	require.Equal(t, 7, elsewhere.Run(t, "wait", alone).Status)
	require.Equal(t, "unseen", elsewhere.Must(t, "logs", alone))
}

func TestAfterARebootSessionsAreLostAndTheirLogsReadable(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	c := converse(t, w.User, "--name", "dev")
	require.Equal(t, c.said, w.Run(t, "logs", "dev").Stdout)
	holder, err := strconv.Atoi(harness.Must(t, exec.Command("ps", "-o", "ppid=", "-p", strings.TrimSpace(c.said))))
	require.NoError(t, err)
	require.Equal(t, strconv.Itoa(w.Machine.Pid()), harness.Must(t, exec.Command("ps", "-o", "ppid=", "-p", strconv.Itoa(holder))))

	w.Machine.Kill()
	require.NoError(t, syscall.Kill(holder, syscall.SIGKILL))
	w.Machine.Start(t)
	result := c.Wait(t)
	require.Equal(t, protocol.StatusFailed, result.Status)
	require.Contains(t, result.Stderr, "lost")
	testkit.Eventually(t, "ls to show it as lost", func() bool {
		var sessions []api.Session
		w.JSON(t, &sessions, "ls", "--all")
		return len(sessions) == 1 && sessions[0].State == protocol.Lost
	})
	require.Equal(t, c.said, w.Run(t, "logs", "dev").Stdout)
}

func TestBehindNginxUnderASubPath(t *testing.T) {
	t.Parallel()
	const idleLimit = 60 * time.Second
	front := harness.OwnAddress(t)
	host, _, _ := net.SplitHostPort(front)
	certificate := harness.NewCertificate(t, host)
	relay := harness.StartRelay(t, "--behind-proxy", "--url", "https://"+front+"/tools/farhand")
	nginx.Start(t, front, fmt.Sprintf(`server {
		listen %s ssl; ssl_certificate %s; ssl_certificate_key %s;
		location /tools/farhand/ { proxy_pass http://%s; proxy_read_timeout %v; %s }
	}`, front, certificate.Chain, certificate.Key, relay.Address, idleLimit.Seconds(), nginx.PassWebSockets))
	trust := "SSL_CERT_FILE=" + certificate.Authority
	relay.Admin.Env = []string{trust}
	relay.Admin.Enroll(t, "m", harness.Env(trust))

	c := converse(t, relay.Admin)
	if testkit.Soak() {
		time.Sleep(idleLimit + 15*time.Second)
	}
	c.exchange(t, "through nginx")
	if notices := c.finish(t); testkit.Soak() {
		require.Empty(t, notices, "heartbeats keep the idle links open")
	}

	authority, err := os.ReadFile(certificate.Authority)
	require.NoError(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	browser := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
	page, err := browser.Get(relay.URL + "/")
	require.NoError(t, err)
	defer page.Body.Close()
	require.Contains(t, page.Header.Get("Content-Type"), "text/html")
	require.NotEmpty(t, page.Header.Get("Content-Security-Policy"), "it is the console, and not a page of nginx's")
}

// Only the proxy knows the relay's name, so whatever works has gone through it.
func TestThroughAnHTTPProxyWithAPrivateAuthority(t *testing.T) {
	t.Parallel()
	const name = "relay.farhand.test"
	certificate := harness.NewCertificate(t, name)
	relay := harness.StartRelay(t, "--url", "https://"+name, "--tls-cert", certificate.Chain, "--tls-key", certificate.Key)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect || r.Host != name+":443" || r.Header.Get("Proxy-Authorization") != "Basic dXNlcjpwYXNz" {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		tunnel(w, relay.Address)
	}))
	t.Cleanup(proxy.Close)
	through := "HTTPS_PROXY=http://user:pass@" + proxy.Listener.Addr().String()
	user := relay.Admin

	user.Env = []string{through}
	distrust := user.Run(t, "machines")
	require.NotZero(t, distrust.Status)
	require.Contains(t, distrust.Stderr, "SSL_CERT_FILE")

	user.Env = []string{through, "SSL_CERT_FILE=" + certificate.Authority}
	user.Enroll(t, "m", harness.Env(user.Env...))
	c := converse(t, user)
	c.exchange(t, "through the proxy")
	c.finish(t)
}

func tunnel(w http.ResponseWriter, address string) {
	far, err := net.Dial("tcp", address)
	if err != nil {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	defer far.Close()
	near, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
	var back sync.WaitGroup
	back.Go(func() {
		_, _ = io.Copy(near, far)
		near.Close()
	})
	_, _ = io.Copy(far, near)
	far.Close()
	back.Wait()
}
