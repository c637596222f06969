package e2e

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/farhand/farhand/e2e/internal/faultproxy"
	"github.com/farhand/farhand/e2e/internal/harness"
	"github.com/farhand/farhand/e2e/testkit"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/client"
	"github.com/farhand/farhand/protocol/transfer"
)

func requireFileHolds(t *testing.T, path string, want []byte) {
	t.Helper()
	got, err := os.ReadFile(path)
	require.NoError(t, err)
	require.True(t, bytes.Equal(want, got), "%s holds %d bytes: %.40q", path, len(got), got)
}

func TestCopy(t *testing.T) {
	t.Parallel()
	relay := harness.StartRelay(t)
	network := faultproxy.New(t, relay.Address)
	user := relay.Admin
	m := user.Enroll(t, "m", harness.Boxed, harness.Via("http://"+network.Addr()))
	local := harness.TempDir(t)

	t.Run("a folder goes there and back", func(t *testing.T) {
		script := filepath.Join(local, "src", "a b", "run.sh")
		harness.WriteFile(t, script, "echo hi")
		when := time.Unix(1e9, 0)
		require.NoError(t, os.Chmod(script, 0o750))
		require.NoError(t, os.Chtimes(script, when, when))
		require.Contains(t, user.Run(t, "cp", local+"/src", "m:").Stderr, "copy it with -r")
		require.Equal(t, harness.Result{}, user.Run(t, "cp", "-r", local+"/src", "m:"))
		user.Must(t, "cp", "-r", "m:src", local+"/back")
		info, err := os.Stat(local + "/back/a b/run.sh")
		require.NoError(t, err)
		require.Equal(t, os.FileMode(0o750), info.Mode())
		require.True(t, when.Equal(info.ModTime()))

		term := user.Terminal(t, "cp", "m:src/a b/run.sh", local)
		term.See(t, "100% 7 B")
		require.Zero(t, term.Wait(t).Status)
		requireFileHolds(t, local+"/run.sh", []byte("echo hi"))
	})

	t.Run("the box holds", func(t *testing.T) {
		for _, name := range []string{"app/.env", "app/secrets/key", "app/plain", ".git/config", "../canary"} {
			harness.WriteFile(t, filepath.Join(m.Project, name), "canary")
		}
		require.NoError(t, os.Symlink(m.Home, m.Project+"/out"))
		m.SetPolicy(t, "deny", "[sandbox]\nmask = ['.env']\ndeny = ['~/proj/app/secrets']")
		harness.WriteFile(t, local+"/evil", "evil")
		for _, c := range [][3]string{
			{"m:app/.env", local, "hides it"},
			{"m:app/secrets/key", local, "hides it"},
			{"m:../canary", local, "leads out"},
			{"m:out/canary", local, "leads out"},
			{"m:~/notes", local, "relative to the project"},
			{"m:/etc/passwd", local, "leads out"},
			{local + "/evil", "m:app/.env", "hides it"},
			{local + "/evil", "m:out/canary", "leads out"},
			{local + "/evil", "m:.git/config", "read-only"},
			{local + "/evil", local + "/other", "exactly one side"},
			{local + "/missing", "m:", "no such file"},
		} {
			result := user.Run(t, "cp", c[0], c[1])
			require.NotZero(t, result.Status, c)
			require.Contains(t, result.Stderr, c[2])
		}
		for _, name := range []string{"app/.env", ".git/config", "../canary"} {
			requireFileHolds(t, filepath.Join(m.Project, name), []byte("canary"))
		}
		result := user.Run(t, "cp", "-r", "m:app", local)
		require.Zero(t, result.Status)
		require.Contains(t, result.Stderr, "left out app/.env")
		require.FileExists(t, local+"/app/plain")
		require.NoFileExists(t, local+"/app/.env")
		require.NoDirExists(t, local+"/app/secrets")

		require.NotZero(t, relay.User(t, "bob", "operator").Run(t, "cp", "m:app/plain", local+"/bobs").Status)
		require.NoFileExists(t, local+"/bobs")
	})

	t.Run("a cut copy goes on by itself", func(t *testing.T) {
		content := make([]byte, 4*protocol.MaxWindow)
		_, _ = rand.NewChaCha8([32]byte{}).Read(content)
		require.NoError(t, os.WriteFile(local+"/big", content, 0o600))
		c := user.Client(t)
		cutHalfway := func(final string) client.CopyOptions {
			cut := false
			return client.CopyOptions{OnProgress: func(p transfer.Progress) {
				if !cut && p.Bytes >= 2*protocol.MaxWindow { // more than a window from either end
					cut = true
					network.Cut()
					require.NoFileExists(t, final)
				}
			}}
		}
		result, err := c.Upload(testkit.Context(t), "m", local+"/big", ".", cutHalfway(m.Project+"/big"))
		require.NoError(t, err)
		require.Positive(t, result.Reused)
		result, err = c.Download(testkit.Context(t), "m", "big", local+"/big2", cutHalfway(local+"/big2"))
		require.NoError(t, err)
		require.Positive(t, result.Reused)
		requireFileHolds(t, local+"/big2", content)
	})

	t.Run("the policy can forbid it", func(t *testing.T) {
		turnOff(t, m, "files")
		require.Contains(t, user.Run(t, "cp", local+"/big", "m:x").Stderr, "files = true")
	})
}

// turnOff sets a switch of the machine's policy to false.
func turnOff(t *testing.T, m *harness.Machine, key string) {
	path := filepath.Join(m.Dir, "policy.toml")
	policy, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path+".new", bytes.Replace(policy, []byte(key+" = true"), []byte(key+" = false"), 1), 0o600))
	require.NoError(t, os.Rename(path+".new", path)) // the runner may read it at any moment
}

// echoAfterEOF answers only once its client has finished, so it needs the half-close.
const echoAfterEOF = `import socket
server = socket.create_server(("127.0.0.1", 8000))
print("listening", flush=True)
while True:
    conn, _ = server.accept()
    conn.sendall(conn.makefile("rb").read())
    conn.close()`

func TestForward(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "python3")
	w := harness.New(t, harness.Boxed)
	server := harness.Start(t, w.Farhand(t, "run", "m", "--name", "web", "-n", "--", "python3", "-c", echoAfterEOF))
	server.Expect(t, "listening")
	forwardTo := func(port string) (*harness.Process, string) {
		p := harness.Start(t, w.Farhand(t, "forward", "web", "0:"+port))
		return p, p.Expect(t, `(?m)^(127\.0\.0\.1:\d+)\n`)[1]
	}
	exchange := func(address string, sent []byte) ([]byte, error) {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return nil, err
		}
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(testkit.Patience))
		if _, err := conn.Write(sent); err != nil {
			return nil, err
		}
		_ = conn.(*net.TCPConn).CloseWrite()
		return io.ReadAll(conn)
	}

	forward, address := forwardTo("8000")
	var group errgroup.Group
	answers := make([][]byte, 4)
	for i := range answers {
		group.Go(func() (err error) {
			answers[i], err = exchange(address, bytes.Repeat([]byte{byte(i)}, 2<<20))
			return err
		})
	}
	require.NoError(t, group.Wait())
	for i, answer := range answers {
		require.Equal(t, 2<<20, bytes.Count(answer, []byte{byte(i)}))
	}

	w.Machine.Kill()
	w.Machine.Start(t)
	testkit.Eventually(t, "forwarding to work again", func() bool {
		answer, _ := exchange(address, []byte("again"))
		return string(answer) == "again"
	})

	// This port is open on the machine's loopback, and not on the session's.
	outside, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer outside.Close()
	_, port, _ := net.SplitHostPort(outside.Addr().String())
	astray, address := forwardTo(port)
	_, err = exchange(address, nil)
	require.Error(t, err)
	astray.Expect(t, "nothing in the session listens on port "+port)

	require.Contains(t, w.Run(t, "forward", "web", port+":8000").Stderr, "name another local port")
	require.Contains(t, w.Run(t, "forward", "web", "http").Stderr, "is not PORT")
	turnOff(t, w.Machine, "forward")
	require.Contains(t, w.Run(t, "forward", "web", "0:8000").Stderr, "forward = true")

	w.Must(t, "kill", "web")
	result := forward.Wait(t)
	require.Zero(t, result.Status, result.Stderr)
	require.Contains(t, result.Stderr, "the session has ended")
}
