package e2e

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/e2e/internal/harness"
	"github.com/farhand/farhand/e2e/testkit"
)

// desk is a developer's account, enrolled with the policy that enroll writes.
type desk struct {
	*harness.User
	home, project string
	env           []string
}

func (d *desk) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = d.project, d.env
	return cmd
}

// sh runs a script at the desk itself.
func (d *desk) sh(t *testing.T, script string) string {
	t.Helper()
	return harness.Must(t, d.command("/bin/sh", "-ec", script))
}

// boxed runs a script through Farhand.
func (d *desk) boxed(t *testing.T, script string, flags ...string) harness.Result {
	t.Helper()
	return d.Run(t, append(append([]string{"run", "m"}, flags...), "--", "sh", "-ec", script)...)
}

func (d *desk) works(t *testing.T, script string, flags ...string) string {
	t.Helper()
	result := d.boxed(t, script, flags...)
	require.Zero(t, result.Status, "%+v", result)
	return strings.TrimSpace(result.Stdout)
}

// serveSocket starts a service, and waits for its socket in the home folder.
func (d *desk) serveSocket(t *testing.T, socket, program string, args ...string) {
	harness.Start(t, d.command(testkit.Need(t, program), args...))
	testkit.Eventually(t, program, func() bool {
		conn, err := net.Dial("unix", socket)
		return err == nil && conn.Close() == nil
	})
}

// serveSSH runs an sshd for each connection to a port, which it returns.
func (d *desk) serveSSH(t *testing.T) string {
	sshd := testkit.Need(t, "sshd")
	if os.Geteuid() == 0 {
		require.NoError(t, os.MkdirAll("/run/sshd", 0o755)) // as its service would
	}
	d.sh(t, `cd; mkdir .ssh sshd; ssh-keygen -qt ed25519 -N '' -f sshd/host; ssh-keygen -qt ed25519 -N '' -f .ssh/id_ed25519
		ssh-add -q .ssh/id_ed25519; echo "origin $(cat sshd/host.pub)" > .ssh/known_hosts`)
	harness.WriteFile(t, d.home+"/sshd/config", fmt.Sprintf("HostKey %[1]s/sshd/host\nAuthorizedKeysFile %[1]s/.ssh/id_ed25519.pub\n"+
		"AuthenticationMethods publickey\nStrictModes no\nPermitUserRC no\nSetEnv HOME=%[1]s/sshd\n", d.home))
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	var serving sync.WaitGroup
	t.Cleanup(func() {
		listener.Close()
		serving.Wait()
	})
	serving.Go(func() {
		for {
			conn, err := listener.AcceptTCP()
			if err != nil {
				return
			}
			socket, _ := conn.File()
			cmd := exec.CommandContext(t.Context(), sshd, "-i", "-f", d.home+"/sshd/config", "-E", d.home+"/sshd/log")
			cmd.Stdin, cmd.Stdout, cmd.Env = socket, socket, d.env
			_ = cmd.Run() // git reports what went wrong
			socket.Close()
			conn.Close()
		}
	})
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	return port
}

// serveRegistry serves the npm package "pad" from the home folder.
func serveRegistry(t *testing.T, home string) string {
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/pad.tgz" {
			http.ServeFile(w, r, home+"/pad.tgz")
			return
		}
		fmt.Fprintf(w, `{"name":"pad","dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":{"name":"pad","version":"1.0.0","dist":{"tarball":"http://%s/pad.tgz"}}}}`, r.Host)
	}))
	t.Cleanup(registry.Close)
	return registry.URL
}

func TestEnrolledBoxIsPleasantToWorkIn(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("it is written for bubblewrap")
	}
	for _, program := range []string{"bwrap", "cc", "git", "python3", "gpg", "gpg-agent", "dbus-send"} {
		testkit.Need(t, program)
	}
	home := harness.TempDir(t)
	registry := serveRegistry(t, home)
	path := []string{home + "/tools/bin", filepath.Dir(testkit.Need(t, "go")), harness.SystemPath, filepath.Dir(testkit.Need(t, "npm"))}
	d := &desk{User: harness.StartRelay(t).Admin, home: home, project: home + "/src/app", env: append(harness.Environ(home),
		"PATH="+strings.Join(path, ":"), "SSH_AUTH_SOCK="+home+"/agent", "DBUS_SESSION_BUS_ADDRESS=unix:path="+home+"/bus",
		"npm_config_registry="+registry, "PIP_INDEX_URL="+registry, "GOPROXY=off", "GOSUMDB=off", "GOTOOLCHAIN=local", "GNUPGHOME="+home+"/keys",
	)}
	for name, content := range map[string]string{
		"src/app/go.mod":       "module app\ngo 1.21\n",
		"src/app/lib/lib.go":   "package lib\nconst Answer = 42\n",
		"src/app/hello.c":      "#include <stdio.h>\nint main(void) { puts(\"from c\"); }\n",
		"src/app/package.json": `{"scripts":{"test":"node -p \"require('pad')\""}}`,
		"src/app/.npmrc":       "audit=false\nupdate-notifier=false\nfetch-retries=0\n",
		"src/app/.gitignore":   ".env\nnode_modules\n",
		"src/app/.env":         "canary",
		"src/other/file":       "canary",
		"package/package.json": `{"name":"pad","version":"1.0.0"}`,
		"package/index.js":     "module.exports = 'from npm'",
		"tools/bin/tool":       "#!/bin/sh\ncat \"${0%/*}/../lib/greeting\"\n",
		"tools/lib/greeting":   "from home",
		".gitconfig":           "[user]\nname = test\nemail = test@example.invalid\n",
		"bus.conf": "<busconfig><listen>unix:path=" + home + "/bus</listen><policy context='default'>" +
			"<allow send_destination='*'/><allow receive_sender='*'/></policy></busconfig>",
	} {
		harness.WriteFile(t, filepath.Join(home, name), content)
	}
	d.serveSocket(t, home+"/agent", "ssh-agent", "-D", "-a", home+"/agent")
	// ssh takes its home from the account, not from HOME, so it is told where its files are.
	harness.WriteFile(t, home+"/.ssh/config", fmt.Sprintf(
		"HostName 127.0.0.1\nPort %s\nHostKeyAlias origin\nUserKnownHostsFile %s/.ssh/known_hosts\nBatchMode yes\n", d.serveSSH(t), home))
	d.sh(t, `chmod +x ~/tools/bin/tool; tar -C ~ -czf ~/pad.tgz package; git init -q --bare ~/origin.git
		git init -q; git config core.sshCommand 'ssh -F ~/.ssh/config'; git remote add origin "origin:$HOME/origin.git"; git add .; git commit -qm first`)

	runner := harness.Bin(t, "farhand-runner")
	enroll := d.command(runner, "enroll", "--no-agents")
	enroll.Stdin = strings.NewReader(d.Must(t, "token", "create", "--machine", "m"))
	harness.Must(t, enroll)
	t.Cleanup(func() { harness.Run(t, d.command(runner, "stop", "--all")) })
	harness.Start(t, d.command(runner, "start")).Expect(t, "(?i)connected")
	testkit.Eventually(t, "the machine to be online", func() bool { return d.boxed(t, "true").Status == 0 })

	t.Run("toolchains work at once and leave nothing behind", func(t *testing.T) {
		require.Equal(t, "from c\nfrom python\nfrom home", d.works(t,
			`cc -o /tmp/hello hello.c; /tmp/hello; python3 -c 'import ssl, sqlite3; print("from python")'; tool; git status --short`))
		const build = "go build -v ./lib 2>&1"
		require.Equal(t, "app/lib", d.works(t, build))
		require.Empty(t, d.works(t, build), "the second build finds its cache warm")
		require.Equal(t, "!! .env", d.sh(t, "git status --short --ignored"))
	})

	t.Run("secrets are not there", func(t *testing.T) {
		require.Empty(t, d.works(t, "cat .env; for path in ~/.ssh ~/src/other ~/farhand ~/agent; do test ! -e $path || echo $path; done"))
		require.Contains(t, d.boxed(t, "touch x", "--read-only").Stderr, "Read-only")
	})

	t.Run("the box explains itself", func(t *testing.T) {
		var box struct {
			Backend, Network string
			Masked           []string
		}
		require.NoError(t, json.Unmarshal([]byte(d.works(t, "printenv FARHAND_SANDBOX")), &box))
		require.Equal(t, "bubblewrap none "+d.project+"/.env", box.Backend+" "+box.Network+" "+strings.Join(box.Masked, " "))
		d.Terminal(t, "run", "m", "sh").Expect(t, `bubblewrap sandbox: .* 1 masked; no network; with --grant: `)
		require.Contains(t, harness.Must(t, d.command(runner, "check", "--", "sh")), d.project+"/.env")
	})

	t.Run("a mask that an editor's save lifts is reported", func(t *testing.T) {
		const warning = `/\.env was replaced, .* hides it again`
		session := harness.Start(t, d.Farhand(t, "run", "m", "--name", "long", "-n", "--", "sh", "-c", "echo started; exec sleep 999"))
		session.Expect(t, "started")
		d.sh(t, "cp .env saved; mv saved .env")
		session.Expect(t, warning)
		d.Terminal(t, "attach", "long").Expect(t, warning)
		d.Must(t, "kill", "long")
	})

	t.Run("packages", func(t *testing.T) {
		require.NotZero(t, d.boxed(t, "npm install pad --registry "+registry).Status)
		d.works(t, "npm install pad", "--grant", "packages")
		require.Contains(t, d.works(t, "npm test"), "from npm")
	})

	t.Run("git and push", func(t *testing.T) {
		const commit, push = "git commit -q --allow-empty -m second", "git push -q origin HEAD:refs/heads/pushed"
		require.Contains(t, d.boxed(t, commit).Stderr, "Read-only")
		d.works(t, commit, "--grant", "git")
		require.NotZero(t, d.boxed(t, push, "--grant", "git").Status)
		d.works(t, push+"; test ! -e ~/.ssh/id_ed25519", "--grant", "push")
		require.Equal(t, "test second", d.sh(t, "git -C ~/origin.git log -1 --format='%an %s' pushed"))
	})

	t.Run("gpg-agent and D-Bus", func(t *testing.T) {
		harness.WriteFile(t, home+"/farhand/runner/policy.d/sockets.toml", "[grants.desk]\nwhen = 'request'\nsockets = ['gpg-agent', 'dbus']\n")
		d.serveSocket(t, home+"/bus", "dbus-daemon", "--nofork", "--config-file", home+"/bus.conf")
		// GNUPGHOME gives gpg an agent of its own, wherever the account keeps its sockets.
		d.sh(t, "mkdir -m 700 ~/keys; gpg -q --batch --passphrase '' --quick-gen-key test@example.invalid ed25519")
		t.Cleanup(func() { harness.Run(t, d.command("gpgconf", "--kill", "gpg-agent")) })
		for _, script := range []string{
			"echo text | gpg -q --batch --no-autostart --clearsign",
			"dbus-send --session --print-reply --dest=org.freedesktop.DBus / org.freedesktop.DBus.GetId",
		} {
			require.NotZero(t, d.boxed(t, script).Status)
			d.works(t, script, "--grant", "desk")
		}
	})
}
