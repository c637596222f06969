package relay

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/link"
)

// advertised is the URL at which other nodes reach this one's listener.
func advertised(given string, bound *net.TCPAddr, secure bool) (_ string, err error) {
	scheme := "http://"
	if secure {
		scheme = "https://"
	}
	if given == "" {
		host := bound.IP.String()
		if bound.IP.IsUnspecified() {
			if host, err = os.Hostname(); err != nil {
				return "", fmt.Errorf("the relay cannot tell its own address (%w): add --advertise", err)
			}
		}
		return scheme + net.JoinHostPort(host, strconv.Itoa(bound.Port)), nil
	}
	address := strings.TrimSuffix(strings.TrimPrefix(given, scheme), "/")
	if parsed, err := url.Parse(scheme + address); err != nil || parsed.Host != address || parsed.Port() == "" {
		return "", misconfigured("--advertise %q is not an address of this node's own listener", given).
			WithHint("write it like 10.0.0.2:%d or %s10.0.0.2:%[1]d", bound.Port, scheme)
	}
	return scheme + address, nil
}

// greetPeers has TLS show other nodes the key that they all share through the
// store, since a public certificate does not name a node's own address.
func (s *Server) greetPeers(ctx context.Context) (pin string, err error) {
	certificate, err := selfSigned(ctx, s.store, link.PeerName)
	if err != nil {
		return "", fmt.Errorf("make the cluster's certificate: %w", err)
	}
	if s.tls != nil {
		forPeers := &tls.Config{Certificates: []tls.Certificate{certificate}, DynamicRecordSizingDisabled: true}
		s.tls.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			if hello.ServerName == link.PeerName {
				return forPeers, nil
			}
			return nil, nil
		}
	}
	return protocol.KeyPin(certificate.Leaf), nil
}
