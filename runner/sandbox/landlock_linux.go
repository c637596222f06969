package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"
)

const (
	accessRead = ll.AccessFSExecute | ll.AccessFSReadFile | ll.AccessFSReadDir
	// accessOfFiles is all that a rule for something other than a folder may hold.
	accessOfFiles = ll.AccessFSExecute | ll.AccessFSReadFile | ll.AccessFSWriteFile | ll.AccessFSTruncate | ll.AccessFSIoctlDev | ll.AccessFSResolveUnix
)

// rule is one path that Landlock allows.
type rule struct {
	path  string
	right right
}

type right int

const (
	mayList right = iota
	mayRead
	mayWrite
	mayConnect
)

// landlockABI is the kernel's version of Landlock, or 0.
func landlockABI() int {
	abi, err := ll.LandlockGetABIVersion()
	if err != nil {
		return 0
	}
	return abi
}

func (b *box) useLandlock() error {
	abi := landlockABI()
	if abi < abiTruncate {
		return unbuildable(Landlock, "it needs Linux 6.2 or later, with landlock among the security modules")
	}
	if err := b.makePrivateHome(); err != nil {
		return err
	}
	if err := b.shareLoopback(); err != nil {
		return err
	}
	s := b.spec
	b.noInternet = !s.Network && b.dialable == nil
	if abi >= abiTCP {
		b.onlyTCP = b.dialable
	}
	// An older Landlock cannot tell one socket file from another, and among them
	// are the runner's and the session bus.
	b.noUnixSockets = s.ReadOnly || (abi < abiSocketFiles && len(s.Sockets) == 0)
	return nil
}

func (b *box) landlockRules() []rule {
	rules := []rule{{b.scratch, mayWrite}}
	for _, name := range []string{"null", "zero", "full", "random", "urandom", "tty"} {
		rules = append(rules, rule{"/dev/" + name, mayWrite})
	}
	for _, p := range b.sorted() {
		switch {
		case p.access == writable:
			rules = append(rules, rule{p.source, mayWrite})
		case p.why == service:
			rules = append(rules, rule{p.source, mayConnect})
		case p.access == readable:
			rules = b.readRules(rules, p.source)
		}
	}
	return rules
}

// readRules allows reading path, but for the hidden places in it. Landlock can
// only add, so a folder that holds one is allowed entry by entry.
func (l *layout) readRules(rules []rule, path string) []rule {
	holdsHidden := false
	for _, p := range l.places {
		if p.access == hidden && p.path == path {
			return rules
		}
		holdsHidden = holdsHidden || (p.access == hidden && within(path, p.path))
	}
	if !holdsHidden {
		return append(rules, rule{path, mayRead})
	}
	rules = append(rules, rule{path, mayList})
	entries, _ := os.ReadDir(path)
	for _, entry := range entries {
		if entry.Type() != fs.ModeSymlink {
			rules = l.readRules(rules, filepath.Join(path, entry.Name()))
		}
	}
	return rules
}

// landlockRuleset returns nil if there is nothing to restrict. Under bubblewrap
// it only closes the abstract sockets that come with the machine's network.
func (b *box) landlockRuleset(c Command) (*os.File, error) {
	abi := landlockABI()
	var handled ll.RulesetAttr
	if abi >= abiScopes && !b.ownNetwork() {
		handled.Scoped = ll.ScopeAbstractUnixSocket
	}
	if b.spec.Backend == Landlock {
		handled.HandledAccessFS = ll.AccessFSTruncate<<1 - 1
		if abi >= abiIoctl {
			handled.HandledAccessFS |= ll.AccessFSIoctlDev
		}
		if abi >= abiScopes {
			handled.Scoped |= ll.ScopeSignal
		}
		if abi >= abiSocketFiles {
			handled.HandledAccessFS |= ll.AccessFSResolveUnix
		}
		if b.onlyTCP != nil {
			handled.HandledAccessNet = ll.AccessNetBindTCP | ll.AccessNetConnectTCP
		}
	}
	if handled == (ll.RulesetAttr{}) {
		return nil, nil
	}
	ruleset, err := ll.LandlockCreateRuleset(&handled, 0)
	if err != nil {
		return nil, fmt.Errorf("create a Landlock ruleset: %w", err)
	}
	if b.spec.Backend == Landlock {
		if err := b.addRules(ruleset, handled.HandledAccessFS, c); err != nil {
			unix.Close(ruleset)
			return nil, err
		}
	}
	return os.NewFile(uintptr(ruleset), "ruleset"), nil
}

func (b *box) addRules(ruleset int, handled uint64, c Command) error {
	rights := map[right]uint64{
		mayList:    ll.AccessFSReadDir,
		mayRead:    accessRead,
		mayWrite:   handled &^ (ll.AccessFSMakeChar | ll.AccessFSMakeBlock),
		mayConnect: ll.AccessFSReadFile | ll.AccessFSResolveUnix,
	}
	add := func(fd int, r right) error {
		var stat unix.Stat_t
		if err := unix.Fstat(fd, &stat); err != nil {
			return err
		}
		allowed := rights[r] & handled
		if stat.Mode&unix.S_IFMT != unix.S_IFDIR {
			allowed &= accessOfFiles
		}
		return ll.LandlockAddPathBeneathRule(ruleset, &ll.PathBeneathAttr{AllowedAccess: allowed, ParentFd: fd}, 0)
	}
	if c.Path == "" {
		self, err := unix.Open(selfPath(), unix.O_PATH|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		defer unix.Close(self)
		if err := add(self, mayRead); err != nil {
			return err
		}
	}
	for _, r := range b.landlockRules() {
		fd, err := openWithoutLinks(r.path)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
			continue
		}
		if err == nil {
			err = add(fd, r.right)
			unix.Close(fd)
		}
		if err != nil {
			return fmt.Errorf("allow %s: %w", r.path, err)
		}
	}
	if c.Terminal { // so that /dev/stdout can be opened
		if err := add(int(c.Stdin.Fd()), mayWrite); err != nil {
			return fmt.Errorf("allow the terminal: %w", err)
		}
	}
	for _, port := range b.onlyTCP {
		if err := ll.LandlockAddNetPortRule(ruleset, &ll.NetPortAttr{AllowedAccess: ll.AccessNetConnectTCP, Port: uint64(port)}, 0); err != nil {
			return fmt.Errorf("allow port %d: %w", port, err)
		}
	}
	return nil
}

// openWithoutLinks opens a resolved path, and fails if a link has been swapped
// into it since.
func openWithoutLinks(path string) (int, error) {
	for {
		fd, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
		if !errors.Is(err, unix.EINTR) {
			return fd, err
		}
	}
}
