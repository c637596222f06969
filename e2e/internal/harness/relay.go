package harness

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"os/exec"
	"runtime"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/protocol/client"
)

// Relay is a running farhand-relay.
type Relay struct {
	*Process
	Home    string
	Address string // that it listens on
	URL     string // that its tokens name
	Admin   *User  // alice
	Args    []string
	owner   testing.TB
}

// OwnAddress is a free loopback address that stays free, so that a server can
// start on it later, or again: on Linux nothing else uses its IP address.
func OwnAddress(t testing.TB) string {
	t.Helper()
	host := "127.0.0.1"
	if runtime.GOOS == "linux" {
		host = fmt.Sprintf("127.%d.%d.%d", 1+rand.N(250), rand.N(256), 2+rand.N(250))
	}
	listener, err := net.Listen("tcp", host+":0")
	require.NoError(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

// StartRelay starts a relay with further flags for serve. It listens on an
// OwnAddress, unless they have --listen.
func StartRelay(t testing.TB, args ...string) *Relay {
	t.Helper()
	r := &Relay{Home: TempDir(t), Args: args, owner: t}
	if !slices.Contains(args, "--listen") {
		r.Address = OwnAddress(t)
	}
	r.Start(t)
	r.Admin = r.User(t, "alice", "admin")
	return r
}

// Start starts the relay again, after Stop or Kill.
func (r *Relay) Start(t testing.TB) {
	t.Helper()
	args := slices.Concat([]string{"serve", "--admin", "alice"}, r.Args)
	if r.Address != "" {
		args = append(args, "--listen", r.Address)
	}
	r.Process = Start(r.owner, r.Command(t, args...))
	listening := r.Expect(t, `msg=listening address=(\S+) url=(\S+)\s`)
	r.Address, r.URL = listening[1], listening[2]
}

// Stop stops the relay as a service manager would.
func (r *Relay) Stop(t testing.TB) {
	t.Helper()
	r.Signal(syscall.SIGTERM)
	require.Zero(t, r.Wait(t).Status)
}

// Command is farhand-relay with this relay's files.
func (r *Relay) Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	return command(t, r.Home, "farhand-relay", args)
}

func command(t testing.TB, home, program string, args []string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(Bin(t, program), args...)
	cmd.Dir, cmd.Env = home, Environ(home)
	return cmd
}

// User makes a login token on the relay's store.
func (r *Relay) User(t testing.TB, name, role string) *User {
	t.Helper()
	args := []string{"token", "--user", name, "--role", role}
	if i := slices.Index(r.Args, "--database"); i >= 0 {
		args = append(args, r.Args[i:i+2]...)
	}
	return NewUser(t, Must(t, r.Command(t, args...)))
}

// User is somebody with a login token.
type User struct {
	Token string
	Home  string
	Env   []string // added to each command's
}

// NewUser is the holder of a token.
func NewUser(t testing.TB, token string) *User { return &User{Token: token, Home: TempDir(t)} }

// Farhand is the farhand command, not yet started, as this user.
func (u *User) Farhand(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	cmd := command(t, u.Home, "farhand", args)
	cmd.Env = slices.Concat(cmd.Env, []string{"FARHAND_TOKEN=" + u.Token}, u.Env)
	return cmd
}

// Run runs farhand to its end.
func (u *User) Run(t testing.TB, args ...string) Result {
	t.Helper()
	return Run(t, u.Farhand(t, args...))
}

// Must runs farhand, which must succeed, and returns its trimmed stdout.
func (u *User) Must(t testing.TB, args ...string) string {
	t.Helper()
	return Must(t, u.Farhand(t, args...))
}

// JSON runs farhand with --json, and decodes its output into v.
func (u *User) JSON(t testing.TB, v any, args ...string) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(u.Must(t, append(args, "--json")...)), v))
}

// Terminal starts farhand on a terminal of 80×24.
func (u *User) Terminal(t testing.TB, args ...string) *Terminal {
	t.Helper()
	return StartTerminal(t, u.Farhand(t, args...), 80, 24)
}

// Client is the Go client, as this user.
func (u *User) Client(t testing.TB) *client.Client {
	t.Helper()
	c, err := client.FromToken(u.Token)
	require.NoError(t, err)
	t.Cleanup(c.Close)
	return c
}
