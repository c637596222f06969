// Package nginx runs the system's nginx on loopback for a test.
package nginx

import (
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/farhand/farhand/e2e/internal/harness"
	"github.com/farhand/farhand/e2e/testkit"
)

// PassWebSockets is what a location needs beside its proxy_pass.
const PassWebSockets = `
	proxy_http_version 1.1;
	proxy_set_header Upgrade $http_upgrade;
	proxy_set_header Connection $http_connection;
	proxy_set_header Host $http_host;
	proxy_set_header X-Forwarded-For $remote_addr;
	proxy_buffering off;
`

// Start runs nginx with the given content of its http block, and waits until it listens on address.
func Start(t testing.TB, address, http string) {
	t.Helper()
	dir := harness.TempDir(t)
	for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		http = fmt.Sprintf("%s_temp_path %s;\n%s", kind, filepath.Join(dir, kind), http)
	}
	config := filepath.Join(dir, "nginx.conf")
	harness.WriteFile(t, config, fmt.Sprintf(
		"daemon off;\nmaster_process off;\npid %s/pid;\nevents {}\nhttp {\naccess_log off;\n%s\n}\n", dir, http))
	p := harness.Start(t, exec.Command(testkit.Need(t, "nginx"), "-e", "stderr", "-p", dir, "-c", config))
	testkit.Eventually(t, "nginx to listen", func() bool {
		if p.Ended() {
			t.Fatalf("nginx ended: %s", p.Stderr.String())
		}
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
}
