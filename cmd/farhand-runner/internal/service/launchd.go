package service

import (
	"context"
	"encoding/xml"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/home"
	"github.com/farhand/farhand/protocol/text"
)

type launchd struct{ Service }

func (l launchd) label() string  { return "dev.farhand.runner" + l.suffix() }
func (l launchd) domain() string { return fmt.Sprintf("gui/%d", os.Getuid()) }
func (l launchd) target() string { return l.domain() + "/" + l.label() }
func (l launchd) log() string    { return filepath.Join(l.State, "runner.log") }

func (l launchd) File() string {
	return filepath.Join(l.Host.Home, "Library", "LaunchAgents", l.label()+".plist")
}

func (l launchd) Logs() string { return text.Command("tail", l.log()) }

// AbandonProcessGroup lets sessions outlive the runner. Interactive spares them
// the throttling that launchd applies to background jobs.
const plistFormat = `<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<plist version="1.0">
<dict>
	<key>Label</key><string>%s</string>
	<key>ProgramArguments</key><array><string>%s</string><string>start</string></array>
	<key>RunAtLoad</key><true/>
	<key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
	<key>AbandonProcessGroup</key><true/>
	<key>ProcessType</key><string>Interactive</string>
	<key>StandardErrorPath</key><string>%s</string>
	<key>EnvironmentVariables</key>
	<dict>
%s	</dict>
</dict>
</plist>
`

// Definition leaves out the variables, since it may be shown.
func (l launchd) Definition() string { return l.plist(nil) }

func (l launchd) plist(env map[string]string) string {
	var variables strings.Builder
	for _, name := range slices.Sorted(maps.Keys(env)) {
		fmt.Fprintf(&variables, "\t\t<key>%s</key><string>%s</string>\n", escapeXML(name), escapeXML(env[name]))
	}
	return fmt.Sprintf(plistFormat, l.label(), escapeXML(l.Program), escapeXML(l.log()), &variables)
}

func escapeXML(s string) string {
	var b strings.Builder
	_ = xml.EscapeText(&b, []byte(s)) // a Builder never fails
	return b.String()
}

func (l launchd) Available(ctx context.Context) error {
	if run(ctx, "launchctl", "print", l.domain()) != nil {
		return protocol.Errorf(protocol.CodeUnavailable, "this account has no desktop session, which a launchd agent needs").
			WithHint("log in at the Mac's own screen and try again, or run in tmux: farhand-runner start")
	}
	return nil
}

func (l launchd) Install(ctx context.Context) (notes []string, err error) {
	if err := home.WriteFile(l.File(), []byte(l.plist(l.Env))); err != nil {
		return nil, err
	}
	if err := l.unload(ctx); err != nil {
		return nil, err
	}
	if err := run(ctx, "launchctl", "enable", l.target()); err != nil {
		return nil, err
	}
	return nil, run(ctx, "launchctl", "bootstrap", l.domain(), l.File())
}

func (l launchd) Uninstall(ctx context.Context) error {
	if err := l.unload(ctx); err != nil {
		return err
	}
	return removeIfPresent(l.File())
}

// unload waits for the job to be gone, since bootout returns before that.
func (l launchd) unload(ctx context.Context) error {
	var last error
	for range 120 {
		if run(ctx, "launchctl", "print", l.target()) != nil {
			return ctx.Err()
		}
		last = run(ctx, "launchctl", "bootout", l.target())
		time.Sleep(250 * time.Millisecond)
	}
	return protocol.Errorf(protocol.CodeUnavailable, "launchd does not let go of %s: %v", l.label(), last).
		WithHint("run: launchctl bootout %s", l.target())
}
