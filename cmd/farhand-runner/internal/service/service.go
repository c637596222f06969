// Package service has the user's service manager keep the runner running:
// systemd on Linux, launchd on macOS.
package service

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/runner/policy"
)

// StatusNotEnrolled is the runner's exit status when no restart can help.
const StatusNotEnrolled = 78

// Service describes the runner to a service manager.
type Service struct {
	Program string // the absolute path of farhand-runner
	State   string // the runner's state folder
	Host    policy.Host
	// Env is what the runner starts with. It may hold secrets.
	Env map[string]string
}

// A Manager is a service manager's view of one Service.
type Manager interface {
	// File is where the definition goes, and Definition what it says.
	File() string
	Definition() string
	// Available says why the manager cannot be used, if it cannot.
	Available(context.Context) error
	// Install writes the definition and starts or restarts the runner. It
	// returns what the owner should know.
	Install(context.Context) (notes []string, err error)
	Uninstall(context.Context) error
	// Logs is the command that shows what the runner printed.
	Logs() string
}

// Manager returns this system's.
func (s Service) Manager() Manager {
	if runtime.GOOS == "darwin" {
		return launchd{s}
	}
	return systemd{s}
}

// Installed reports whether m's definition is in place.
func Installed(m Manager) bool {
	_, err := os.Stat(m.File())
	return err == nil
}

// suffix keeps the services of several FARHAND_HOMEs apart.
func (s Service) suffix() string {
	if s.Host.Getenv("FARHAND_HOME") == "" {
		return ""
	}
	return fmt.Sprintf("-%.4x", sha256.Sum256([]byte(s.State)))
}

// ownVariables are those that the runner itself reads.
var ownVariables = strings.Fields(`PATH SHELL LANG LC_ALL XDG_CONFIG_HOME XDG_STATE_HOME XDG_CACHE_HOME GNUPGHOME
	HTTPS_PROXY HTTP_PROXY NO_PROXY https_proxy http_proxy no_proxy SSL_CERT_FILE SSL_CERT_DIR`)

// Environment picks from the present environment what a service would lack:
// the runner's own settings, and the variables that the policy passes on.
func Environment(host policy.Host, p *policy.Policy) map[string]string {
	env := p.Passed()
	for _, name := range ownVariables {
		if value := host.Getenv(name); value != "" {
			env[name] = value
		}
	}
	if dir := host.Getenv("FARHAND_HOME"); dir != "" {
		env["FARHAND_HOME"], _ = filepath.Abs(dir)
	}
	// An agent in a temporary folder ends with this login; the manager's own may last.
	agent := host.Getenv("SSH_AUTH_SOCK")
	if agent != "" && !strings.Contains(agent, "/tmp/") && !strings.Contains(agent, "com.apple.launchd") {
		env["SSH_AUTH_SOCK"] = agent
	}
	return env
}

func run(ctx context.Context, program string, args ...string) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	out, err := exec.CommandContext(ctx, program, args...).CombinedOutput()
	if err == nil {
		return nil
	}
	if out = bytes.TrimSpace(out); len(out) > 0 {
		err = errors.New(string(out))
	}
	return protocol.Errorf(protocol.CodeUnavailable, "%s %s: %v", program, strings.Join(args, " "), err)
}

func removeIfPresent(paths ...string) (err error) {
	for _, path := range paths {
		if failure := os.Remove(path); !errors.Is(failure, fs.ErrNotExist) {
			err = errors.Join(err, failure)
		}
	}
	return err
}
