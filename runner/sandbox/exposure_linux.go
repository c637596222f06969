package sandbox

import (
	"errors"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

const mountTable = "/proc/self/mountinfo"

var mountEscapes = strings.NewReplacer(" ", `\040`, "\t", `\011`, "\n", `\012`, `\`, `\134`)

// watchCovers reports the paths that stop being mount points.
// The kernel drops a mount when the machine removes the file under it or renames
// another over it. Each path is reported once.
func watchCovers(paths []string, uncovered func(path string)) error {
	changes, err := unix.Open(mountTable, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(changes)
	reported := make([]bool, len(paths))
	for {
		table, err := os.ReadFile(mountTable)
		if err != nil {
			return err
		}
		const mountPoint = 4
		mounted := map[string]bool{}
		for line := range strings.Lines(string(table)) {
			if fields := strings.Split(line, " "); len(fields) > mountPoint {
				mounted[fields[mountPoint]] = true
			}
		}
		for i, path := range paths {
			if !reported[i] && !mounted[mountEscapes.Replace(path)] {
				reported[i] = true
				uncovered(path)
			}
		}
		for err = unix.EINTR; errors.Is(err, unix.EINTR); {
			_, err = unix.Poll([]unix.PollFd{{Fd: int32(changes), Events: unix.POLLPRI}}, -1)
		}
		if err != nil {
			return err
		}
	}
}
