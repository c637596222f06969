package sandbox

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	mountTable = "/proc/self/mountinfo"

	// Nothing announces the return of a removed file. It mostly comes at once, as
	// the second half of a save, so the looks for it start fast and slow down.
	firstLook = time.Millisecond
	lastLook  = 2 * time.Second
)

var mountEscapes = strings.NewReplacer(" ", `\040`, "\t", `\011`, "\n", `\012`, `\`, `\134`)

// watchCovers calls uncovered for each path that has lost its mount, as soon as
// there is something to hide; for one that maps to true, at once. The kernel drops a
// mount when the machine removes the file under it or renames another over it.
func watchCovers(paths map[string]bool, uncovered func(path string) error) error {
	changes, err := unix.Open(mountTable, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(changes)
	var missing []string
	for changed, pause := true, firstLook; ; pause = min(2*pause, lastLook) {
		if changed {
			if missing, err = unmounted(paths); err != nil {
				return err
			}
			pause = firstLook
		}
		timeout := -1
		for _, path := range missing {
			timeout = int(pause.Milliseconds())
			if _, err := os.Lstat(path); paths[path] || err == nil && resolve(filepath.Dir(path)).links == nil {
				if err := uncovered(path); err != nil {
					return err
				}
			}
		}
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(changes), Events: unix.POLLPRI}}, timeout)
		if err != nil && !errors.Is(err, unix.EINTR) {
			return err
		}
		changed = n != 0
	}
}

// unmounted lists those of the paths that are no mount points.
func unmounted(paths map[string]bool) (missing []string, _ error) {
	table, err := os.ReadFile(mountTable)
	const mountPoint = 4
	mounted := map[string]bool{}
	for line := range strings.Lines(string(table)) {
		if fields := strings.SplitN(line, " ", mountPoint+2); len(fields) > mountPoint {
			mounted[fields[mountPoint]] = true
		}
	}
	for path := range paths {
		if !mounted[mountEscapes.Replace(path)] {
			missing = append(missing, path)
		}
	}
	return missing, err
}
