package sandbox

import (
	"context"
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/farhand/farhand/protocol"
)

const (
	sshAgent = "ssh-agent"
	gpgAgent = "gpg-agent"
	dbus     = "dbus"

	gpgconfTimeout = time.Minute
)

// Socket is a service of the user's that a box may talk to.
type Socket struct {
	Kind string `json:"kind"`
	Path string `json:"path"`
	// Keyring is, for gpg-agent, the folder of the public keys that gpg needs.
	Keyring string `json:"keyring,omitempty"`
}

// SocketKinds lists the services that FindSocket knows.
func SocketKinds() []string { return []string{sshAgent, gpgAgent, dbus} }

// FindSocket looks a service up as this process's environment names it.
func FindSocket(kind string) (Socket, error) {
	s := Socket{Kind: kind}
	switch kind {
	case sshAgent:
		s.Path = os.Getenv("SSH_AUTH_SOCK")
	case gpgAgent:
		gpgconf("--launch", "gpg-agent")
		// The extra socket signs and decrypts, but does not export or delete keys.
		s.Path, s.Keyring = gpgconf("--list-dirs", "agent-extra-socket"), gpgconf("--list-dirs", "homedir")
	case dbus:
		s.Path = busPath(os.Getenv("DBUS_SESSION_BUS_ADDRESS"), os.Getenv("XDG_RUNTIME_DIR"))
	default:
		return s, protocol.Errorf(protocol.CodeInvalid, "there is no socket %q; there are %s", kind, strings.Join(SocketKinds(), ", "))
	}
	if !filepath.IsAbs(s.Path) {
		return s, s.refusal("the runner knows of no socket for it")
	}
	return s, nil
}

func gpgconf(args ...string) string {
	ctx, cancel := context.WithTimeout(context.Background(), gpgconfTimeout)
	defer cancel()
	out, _ := exec.CommandContext(ctx, "gpgconf", args...).Output()
	return strings.TrimSpace(string(out))
}

// busPath finds the socket file in a D-Bus address.
func busPath(address, runtimeDir string) string {
	if address == "" && runtimeDir != "" {
		return filepath.Join(runtimeDir, "bus")
	}
	for _, field := range strings.FieldsFunc(address, func(r rune) bool { return r == ';' || r == ',' }) {
		if escaped, ok := strings.CutPrefix(strings.TrimPrefix(field, "unix:"), "path="); ok {
			path, _ := url.PathUnescape(escaped)
			return path
		}
	}
	return ""
}

func (s Socket) refusal(why string) error {
	fix := map[string]string{
		sshAgent: "start ssh-agent, then restart the runner with SSH_AUTH_SOCK set",
		gpgAgent: "install GnuPG, and see that `gpgconf --launch gpg-agent` works",
		dbus:     "restart the runner with DBUS_SESSION_BUS_ADDRESS set to a unix:path= address",
	}[s.Kind]
	return protocol.Errorf(protocol.CodeForbidden, "cannot grant %s: %s", s.Kind, why).WithHint("%s", fix)
}

// check makes sure that the path still is a socket of this user's.
func (s Socket) check(found resolved) error {
	switch {
	case found.info == nil:
		return s.refusal(s.Path + " does not exist")
	case found.info.Mode().Type() != fs.ModeSocket:
		return s.refusal(s.Path + " is not a socket")
	case int(found.info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid():
		return s.refusal(s.Path + " belongs to another user")
	}
	return nil
}

// socketPath is where the box finds s.
func (l *layout) socketPath(s Socket) string {
	switch {
	case l.spec.Backend == Off:
		return s.Path
	case s.Kind == gpgAgent:
		return filepath.Join(l.home, ".gnupg", "S.gpg-agent")
	case l.spec.Backend == Bubblewrap && !l.shows("/run"):
		return "/run/farhand/" + s.Kind
	}
	return resolve(s.Path).path
}

func (l *layout) addSockets() error {
	for _, s := range l.spec.Sockets {
		found := resolve(s.Path)
		// A denied socket is left out, so that its failure shows at connect.
		if slices.ContainsFunc(l.spec.Deny, func(path string) bool { return within(resolve(path).path, found.path) }) {
			continue
		}
		if err := s.check(found); err != nil {
			return err
		}
		path := l.socketPath(s)
		l.places[path] = &place{path: path, source: found.path, why: service}
		if s.Keyring == "" {
			continue
		}
		for _, name := range []string{"pubring.kbx", "pubring.gpg", "trustdb.gpg"} {
			if keys := resolve(filepath.Join(s.Keyring, name)); keys.info != nil {
				path := filepath.Join(filepath.Dir(path), name)
				l.places[path] = &place{path: path, source: keys.path, why: service}
			}
		}
	}
	return nil
}

// socketVariables tell programs in the box where the granted sockets are.
func (l *layout) socketVariables() []string {
	var env []string
	for _, s := range l.spec.Sockets {
		switch path := l.socketPath(s); {
		case s.Kind == sshAgent:
			env = append(env, "SSH_AUTH_SOCK="+path)
		case s.Kind == dbus:
			env = append(env, "DBUS_SESSION_BUS_ADDRESS=unix:path="+(&url.URL{Path: path}).EscapedPath())
		case l.spec.Backend == Off:
			env = append(env, "GNUPGHOME="+s.Keyring)
		}
	}
	return env
}
