package notify

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/farhand/farhand/protocol"
)

// guard keeps users' URLs from reaching into the relay's own network. It lists
// the private networks that the operator has allowed.
type guard []netip.Prefix

// reserved holds what is not public although netip calls it global and not
// private, and the IPv6 ranges that carry an IPv4 address inside.
var reserved = []netip.Prefix{
	netip.MustParsePrefix("0.0.0.0/8"),
	netip.MustParsePrefix("100.64.0.0/10"),
	netip.MustParsePrefix("192.0.0.0/24"),
	netip.MustParsePrefix("198.18.0.0/15"),
	netip.MustParsePrefix("240.0.0.0/4"),
	netip.MustParsePrefix("2001::/32"),
	netip.MustParsePrefix("2002::/16"),
}

var (
	publicIPv6 = netip.MustParsePrefix("2000::/3")
	nat64      = netip.MustParsePrefix("64:ff9b::/96")
)

func (g guard) permits(addr netip.Addr) bool {
	addr = addr.Unmap().WithZone("")
	if nat64.Contains(addr) {
		addr = netip.AddrFrom4([4]byte(addr.AsSlice()[12:]))
	}
	contains := func(network netip.Prefix) bool { return network.Contains(addr) }
	public := addr.IsGlobalUnicast() && !addr.IsPrivate() && (addr.Is4() || publicIPv6.Contains(addr)) && !slices.ContainsFunc(reserved, contains)
	return public || slices.ContainsFunc(g, contains)
}

// checkHost refuses at once a host that is plainly private. Any other name is
// judged at each delivery, by the address that it then has.
func (g guard) checkHost(host string) error {
	addr, err := netip.ParseAddr(host)
	if strings.EqualFold(host, "localhost") && !g.permits(netip.IPv6Loopback()) {
		addr, err = netip.ParseAddr("127.0.0.1")
	}
	if err != nil || g.permits(addr) {
		return nil
	}
	return protocol.Errorf(protocol.CodeForbidden, "%s is a private address", host).
		WithHint("the relay's operator can allow it with: farhand-relay serve --notify-allow %s", addr.WithZone(""))
}

// client checks the very address that it connects to, so a name that changes its
// answer gains nothing. It follows no redirect, and it uses no proxy, which would
// hide the address.
func (g guard) client() *http.Client {
	dialer := net.Dialer{Control: func(_, address string, _ syscall.RawConn) error {
		if to, err := netip.ParseAddrPort(address); err != nil || !g.permits(to.Addr()) {
			return fmt.Errorf("%w: a private address, which the relay's --notify-allow does not name", errPermanent)
		}
		return nil
	}}
	return &http.Client{
		Transport: &http.Transport{
			DialContext: dialer.DialContext, ForceAttemptHTTP2: true, TLSHandshakeTimeout: sendTimeout,
			MaxIdleConns: maxSending, IdleConnTimeout: time.Minute, MaxResponseHeaderBytes: 64 << 10,
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}
