package doctor

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/link"
)

const (
	// maxSkew is one step of a one-time code.
	maxSkew     = 30 * time.Second
	renewalTime = 14 * 24 * time.Hour
)

// Relay checks the way to a relay: proxy, connection, certificate and clock. It
// sends no credential, and reports whether the relay answered.
func (r *Report) Relay(ctx context.Context, relay link.Relay) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, relay.URL+"/healthz", nil)
	if err != nil {
		r.Fail("relay", err)
		return false
	}
	proxy, err := http.ProxyFromEnvironment(request)
	switch {
	case err != nil:
		r.Fail("proxy", protocol.Errorf(protocol.CodeInvalid, "the proxy's address cannot be read").
			WithHint("set HTTPS_PROXY like http://proxy.example:3128, or unset it"))
		return false
	case proxy == nil:
		r.OK("proxy", "none is used")
	default:
		r.OK("proxy", "through %s", proxy.Host)
	}

	client := relay.HTTPClient()
	defer client.CloseIdleConnections()
	sent := time.Now()
	response, err := client.Do(request)
	if err != nil {
		problem := relay.Unreachable(err)
		if proxy != nil {
			problem.Hint += fmt.Sprintf("; to go around the proxy, add %s to NO_PROXY", request.URL.Hostname())
		}
		r.Fail("relay", problem)
		return false
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		r.Fail("relay", relay.Refusal(response))
		return false
	}
	received := time.Now()
	r.OK("relay", "%s answers in %v", relay.URL, received.Sub(sent).Round(time.Millisecond))
	r.certificate(relay, response)
	r.clock(response.Header.Get("Date"), sent, received)
	return true
}

func (r *Report) certificate(relay link.Relay, response *http.Response) {
	switch {
	case response.TLS == nil:
		r.OK("tls", "none, on loopback")
	case relay.Pin != "":
		r.OK("tls", "the relay's key matches the token's pin")
	default:
		cert := response.TLS.PeerCertificates[0]
		detail := fmt.Sprintf("the certificate from %s is good until %s", cert.Issuer, cert.NotAfter.Format(time.DateOnly))
		// Short-lived certificates are always near their end.
		if time.Until(cert.NotAfter) < min(renewalTime, cert.NotAfter.Sub(cert.NotBefore)/6) {
			r.Warn("tls", detail, "have the relay's administrator renew it")
		} else {
			r.OK("tls", "%s", detail)
		}
	}
}

// clock counts only the skew that a slow answer cannot explain.
func (r *Report) clock(date string, sent, received time.Time) {
	theirs, err := http.ParseTime(date)
	if err != nil {
		return
	}
	const fix = "turn on network time here and on the relay: timedatectl set-ntp true, or Date & Time in System Settings"
	switch ahead, behind := sent.Sub(theirs), theirs.Sub(received); {
	case ahead > maxSkew:
		r.Warn("clock", fmt.Sprintf("%v ahead of the relay's, which upsets expiry times and one-time codes", ahead.Round(time.Second)), fix)
	case behind > maxSkew:
		r.Warn("clock", fmt.Sprintf("%v behind the relay's, which upsets expiry times and one-time codes", behind.Round(time.Second)), fix)
	default:
		r.OK("clock", "agrees with the relay's")
	}
}
