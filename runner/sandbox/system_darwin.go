package sandbox

import (
	"errors"
	"os"
	"os/exec"
	"strconv"
	"strings"

	"github.com/farhand/farhand/runner/sandbox/internal/shim"
)

func selfPath() string {
	path, _ := os.Executable()
	return resolve(path).path
}

func (*box) confine(Command) error { return nil }

func bindInside(*os.File, string, string) error { return errors.ErrUnsupported }

func landlockABI() int { return 0 }

func (*box) useBubblewrap() error { return unbuildable(Bubblewrap, "it needs Linux") }

func (*box) useLandlock() error { return unbuildable(Landlock, "it needs Linux") }

// ownListeners lists the loopback addresses at which a process of the session
// listens on port. Without cgo, lsof is the way to ask.
func (p *Process) ownListeners(port int) []string {
	pids := []string{strconv.Itoa(p.pid)}
	for _, pid := range shim.Descendants(p.pid) {
		pids = append(pids, strconv.Itoa(pid))
	}
	out, _ := exec.Command("/usr/sbin/lsof", "-nP", "-a", "-p", strings.Join(pids, ","), "-iTCP:"+strconv.Itoa(port), "-sTCP:LISTEN", "-Ft").Output()
	var hosts []string
	for family, host := range map[string]string{"tIPv4": "127.0.0.1", "tIPv6": "::1"} {
		if strings.Contains(string(out), family) {
			hosts = append(hosts, host)
		}
	}
	return hosts
}

func listFolder(dir string) (entries []entry, _ error) {
	listed, err := os.ReadDir(dir)
	for _, e := range listed {
		entries = append(entries, entry{e.Name(), e.IsDir()})
	}
	return entries, err
}
