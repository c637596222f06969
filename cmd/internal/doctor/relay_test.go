package doctor

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/farhand/farhand/e2e/testkit"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/link"
)

func TestTheWayToARelay(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Empty(t, r.Header.Get("Authorization"))
		switch r.URL.Path {
		case "/healthz":
		case "/late/healthz":
			w.Header().Set("Date", time.Now().Add(-time.Hour).UTC().Format(http.TimeFormat))
		default:
			http.NotFound(w, r)
		}
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	pin := protocol.KeyPin(server.Certificate())

	for _, c := range []struct{ path, pin, check, status, says string }{
		{"", pin, "clock", ok, "agrees"},
		{"/late", pin, "clock", warning, "ahead of the relay's"},
		{"/wrong", pin, "relay", failure, "not as a relay does"},
		{"", "another", "relay", failure, "its key is not the one"},
		{"", "", "relay", failure, "SSL_CERT_FILE"},
	} {
		var report Report
		answered := report.Relay(testkit.Context(t), link.Relay{URL: server.URL + c.path, Pin: c.pin, Secret: "secret"})
		last := report.findings[len(report.findings)-1]
		assert.Equal(t, []string{c.check, c.status}, []string{last.Check, last.Status})
		assert.Contains(t, last.Detail+last.Fix, c.says)
		assert.Equal(t, c.status == ok, last.Fix == "")
		assert.Equal(t, c.status != failure, answered)
	}
}
