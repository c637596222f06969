package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/farhand/farhand/runner/sandbox/internal/shim"
)

// ownListeners lists the loopback addresses at which a process of the session
// listens on port.
func (p *Process) ownListeners(port int) []string {
	pids, network := shim.Descendants(p.outermost.Pid), "/proc/net/"
	if p.box.ownNetwork() && len(pids) > 0 {
		network = fmt.Sprintf("/proc/%d/net/", pids[0])
	}
	open := map[string]bool{}
	for _, pid := range pids {
		dir := fmt.Sprintf("/proc/%d/fd", pid)
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			target, _ := os.Readlink(filepath.Join(dir, entry.Name()))
			open[target] = true
		}
	}
	// The tables write an address as hexadecimal words in the processor's order.
	loopback := map[string]string{
		"0100007F": "127.0.0.1", "00000000": "127.0.0.1", "0000000000000000FFFF00000100007F": "127.0.0.1",
		"00000000000000000000000001000000": "::1", "00000000000000000000000000000000": "::1",
	}
	const local, state, inode, listening = 1, 3, 9, "0A"
	var hosts []string
	for _, table := range []string{"tcp", "tcp6"} {
		data, _ := os.ReadFile(network + table)
		for line := range strings.Lines(string(data)) {
			fields := strings.Fields(line)
			if len(fields) <= inode || fields[state] != listening || !open["socket:["+fields[inode]+"]"] {
				continue
			}
			address, ok := strings.CutSuffix(fields[local], fmt.Sprintf(":%04X", port))
			if host := loopback[address]; ok && host != "" && !slices.Contains(hosts, host) {
				hosts = append(hosts, host)
			}
		}
	}
	return hosts
}
