package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/farhand/farhand/runner/sandbox/internal/shim"
)

const sandboxExec = "/usr/bin/sandbox-exec"

// seatbeltBase is what any program needs in order to start and to use a terminal.
const seatbeltBase = `(version 1)
(deny default)
(allow process-fork process-exec)
(allow signal (target same-sandbox))
(allow process-info* (target same-sandbox))
(allow sysctl-read)
(allow ipc-posix-sem pseudo-tty)
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo") (global-name "com.apple.system.opendirectoryd.membership") (global-name "com.apple.bsd.dirhelper"))
(allow file-read-metadata)
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write* file-ioctl (literal "/dev/null") (literal "/dev/zero") (literal "/dev/tty") (literal "/dev/ptmx") (literal "/dev/dtracehelper") (subpath "/dev/fd"))
(allow file-read* file-write* file-ioctl (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
`

// seatbeltTLS lets programs verify certificates.
const seatbeltTLS = `(allow mach-lookup (global-name "com.apple.trustd.agent"))
`

const seatbeltNetwork = `(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip "*:*"))
(allow system-socket (socket-domain AF_SYSTEM))
(allow mach-lookup (global-name "com.apple.SystemConfiguration.configd") (global-name "com.apple.SystemConfiguration.DNSConfiguration"))
`

// seatbeltServers lets the box serve on loopback, for farhand forward.
const seatbeltServers = `(allow network-bind network-inbound (local ip "localhost:*"))
`

func (b *box) useSeatbelt(terminal *os.File) error {
	if runtime.GOOS != "darwin" {
		return unbuildable(Seatbelt, "it needs macOS")
	}
	if err := b.makePrivateHome(); err != nil {
		return err
	}
	if err := b.shareLoopback(); err != nil {
		return err
	}
	tty := ""
	if b.launch.Terminal {
		tty = terminal.Name()
	}
	profile := b.seatbeltProfile(selfPath(), tty)
	b.argv = append([]string{sandboxExec, "-p", profile.text.String()}, profile.parameters...)
	b.argv = append(b.argv, "--", selfPath(), shim.Argument)
	return nil
}

// profile is a Seatbelt profile. Paths are parameters, so none can change its meaning.
type profile struct {
	text       strings.Builder
	parameters []string
}

func (p *profile) rule(format, path string) {
	name := fmt.Sprintf("P%d", len(p.parameters))
	p.parameters = append(p.parameters, "-D"+name+"="+path)
	fmt.Fprintf(&p.text, format+"\n", `(param "`+name+`")`)
}

// seatbeltProfile relies on the last matching rule winning: places come after
// those around them.
func (b *box) seatbeltProfile(self, terminal string) *profile {
	p := &profile{}
	p.text.WriteString(seatbeltBase)
	if terminal != "" {
		p.rule("(allow file-read* file-write* file-ioctl (literal %s))", terminal)
	}
	write := func(path string) {
		p.rule("(allow file-read* file-write* (subpath %s))", path)
		if !b.spec.ReadOnly {
			p.rule("(allow network-bind network-outbound (subpath %s))", path)
		}
	}
	var elsewhere []*place
	var pins []string
	for _, place := range b.sorted() {
		if outer := b.around(place.path); outer != nil && outer.access == writable && (place.isHost() || place.access == hidden) {
			for dir := filepath.Dir(place.path); within(outer.path, dir); dir = filepath.Dir(dir) {
				pins = append(pins, dir)
			}
		}
		switch {
		case place.access == hidden:
			p.rule("(deny file-read* file-write* network-bind network-outbound (subpath %s))", place.path)
		case !place.isHost() || place.why == service:
			elsewhere = append(elsewhere, place)
		case place.access == writable:
			write(place.path)
		default:
			p.rule("(allow file-read* (subpath %[1]s))\n(deny file-write* (subpath %[1]s))", place.path)
		}
	}
	for _, link := range b.heldLinks() {
		for path := link; b.mayChange(path) && path != "/"; path = filepath.Dir(path) {
			pins = append(pins, path)
		}
	}
	// These may lie within Farhand's own folders, so they follow every denial.
	write(b.scratch)
	p.rule("(allow file-read* (literal %s))", self)
	for _, place := range elsewhere {
		if place.access == writable {
			write(place.source)
		} else {
			p.rule("(allow file-read* network-outbound (literal %s))", place.source)
		}
	}
	// Rules go by path, so renaming a folder would take its files out from under them.
	pinned := map[string]bool{}
	for _, dir := range pins {
		if !pinned[dir] {
			pinned[dir] = true
			p.rule("(deny file-write-unlink (literal %s))", dir)
		}
	}
	switch {
	case b.spec.Network:
		p.text.WriteString(seatbeltNetwork + seatbeltTLS)
	case len(b.spec.Hosts) > 0:
		p.text.WriteString(seatbeltServers + seatbeltTLS)
	default:
		p.text.WriteString(seatbeltServers)
	}
	for _, port := range b.dialable {
		fmt.Fprintf(&p.text, "(allow network-outbound (remote tcp \"localhost:%d\"))\n", port)
	}
	return p
}
