package egress

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// destination is a host and port in canonical form. In a rule, the host may
// begin with "*.".
type destination struct {
	host string
	port int
}

func (d destination) String() string { return net.JoinHostPort(d.host, strconv.Itoa(d.port)) }

// Check reports what is wrong with an entry of the list of hosts.
func Check(entry string) error {
	_, err := parse(entry, true)
	return err
}

func parse(text string, wildcards bool) (destination, error) {
	bad := fmt.Errorf(`%q is not a host and port such as "example.org:443" or "*.example.org:443"`, text)
	host, portText, err := net.SplitHostPort(text)
	if err != nil {
		return destination{}, bad
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || port == 0 {
		return destination{}, bad
	}
	if address, err := netip.ParseAddr(host); err == nil && address.Zone() == "" {
		return destination{address.Unmap().String(), int(port)}, nil
	}
	name := host
	if wildcards {
		name = strings.TrimPrefix(name, "*.")
	}
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"
	for label := range strings.SplitSeq(strings.TrimSuffix(name, "."), ".") {
		if label == "" || strings.Trim(label, letters) != "" {
			return destination{}, bad
		}
	}
	return destination{strings.ToLower(strings.TrimSuffix(host, ".")), int(port)}, nil
}

func (d destination) isLoopback() bool {
	address, err := netip.ParseAddr(d.host)
	return d.host == "localhost" || (err == nil && address.IsLoopback())
}

type rules []destination

func (r rules) allow(d destination) bool {
	_, notAddress := netip.ParseAddr(d.host)
	return slices.ContainsFunc(r, func(rule destination) bool {
		suffix, wild := strings.CutPrefix(rule.host, "*")
		return rule == d || (wild && notAddress != nil && rule.port == d.port && strings.HasSuffix(d.host, suffix))
	})
}

// allowAddress says whether an allowed name may lead to address. Whoever
// controls the name could point it into the owner's network, so an address that
// is not public must be listed itself.
func (r rules) allowAddress(d destination, address netip.Addr) bool {
	address = address.Unmap()
	return isPublic(address) || slices.Contains(r, destination{address.String(), d.port}) ||
		(d.host == "localhost" && address.IsLoopback())
}

func isPublic(address netip.Addr) bool {
	if !address.IsGlobalUnicast() || address.IsPrivate() {
		return false
	}
	if netip.MustParsePrefix("64:ff9b::/96").Contains(address) { // NAT64
		return isPublic(netip.AddrFrom4([4]byte(address.AsSlice()[12:])))
	}
	for _, prefix := range []string{"0.0.0.0/8", "100.64.0.0/10", "192.0.0.0/24", "198.18.0.0/15", "240.0.0.0/4", "::/96", "64:ff9b:1::/48", "2002::/16", "fec0::/10"} {
		if netip.MustParsePrefix(prefix).Contains(address) {
			return false
		}
	}
	return true
}
