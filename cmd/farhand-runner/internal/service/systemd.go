package service

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/home"
	"github.com/farhand/farhand/protocol/text"
)

type systemd struct{ Service }

func (s systemd) unit() string { return "farhand-runner" + s.suffix() + ".service" }

func (s systemd) File() string {
	config := s.Host.Getenv("XDG_CONFIG_HOME")
	if !filepath.IsAbs(config) {
		config = filepath.Join(s.Host.Home, ".config")
	}
	return filepath.Join(config, "systemd", "user", s.unit())
}

func (s systemd) Logs() string { return "journalctl --user -u " + s.unit() }

func (s systemd) environmentFile() string { return filepath.Join(s.State, "service.env") }

// The unit sets none of systemd's own confinement, which every session would
// inherit and most of which stops bubblewrap.
const unitFormat = `# Written by farhand-runner service install. To change it: systemctl --user edit %s
[Unit]
Description=Farhand runner
StartLimitIntervalSec=0

[Service]
Type=exec
ExecStart="%s" start
EnvironmentFile=%s
Restart=on-failure
RestartSec=3
RestartPreventExitStatus=%d
# Sessions are processes of their own. They outlive a restart of the runner,
# and one that runs out of memory takes no other with it.
KillMode=process
OOMPolicy=continue
TasksMax=infinity

[Install]
WantedBy=default.target
`

func (s systemd) Definition() string {
	program := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "%", "%%", "\n", `\n`).Replace(s.Program)
	// EnvironmentFile takes a pattern, and no quotes.
	file := strings.NewReplacer("%", "%%", `\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "\n", "?").Replace(s.environmentFile())
	return fmt.Sprintf(unitFormat, s.unit(), program, file, StatusNotEnrolled)
}

func (s systemd) environment() []byte {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "`", "\\`", "$", `\$`)
	var file []byte
	for _, name := range slices.Sorted(maps.Keys(s.Env)) {
		file = fmt.Appendf(file, "%s=\"%s\"\n", name, escape.Replace(s.Env[name]))
	}
	return file
}

func (s systemd) Available(ctx context.Context) error {
	if err := run(ctx, "systemctl", "--user", "show-environment"); err != nil {
		return protocol.Errorf(protocol.CodeUnavailable, "this account has no systemd user manager: %v", err).
			WithHint("log in directly, not through su or sudo; where there is no systemd, have your supervisor or tmux run: farhand-runner start")
	}
	return nil
}

func (s systemd) Install(ctx context.Context) (notes []string, err error) {
	if err := home.WriteFile(s.environmentFile(), s.environment()); err != nil {
		return nil, err
	}
	if err := home.WriteFile(s.File(), []byte(s.Definition())); err != nil {
		return nil, err
	}
	if err := os.Chmod(s.File(), 0o644); err != nil { // systemd warns of a unit that others cannot read
		return nil, err
	}
	for _, args := range [][]string{{"daemon-reload"}, {"enable", s.unit()}, {"restart", s.unit()}} {
		if err := run(ctx, "systemctl", append([]string{"--user"}, args...)...); err != nil {
			return nil, protocol.AsError(err).WithHint("see: %s", s.Logs())
		}
	}
	if run(ctx, "loginctl", "--no-ask-password", "enable-linger") != nil {
		notes = append(notes, "the runner and its sessions will end when you log out; to keep them, run: "+
			text.Command("sudo", "loginctl", "enable-linger", s.Host.User))
	}
	return notes, nil
}

func (s systemd) Uninstall(ctx context.Context) error {
	if err := run(ctx, "systemctl", "--user", "disable", "--now", s.unit()); err != nil {
		return err
	}
	if err := removeIfPresent(s.File(), s.environmentFile()); err != nil {
		return err
	}
	return run(ctx, "systemctl", "--user", "daemon-reload")
}
