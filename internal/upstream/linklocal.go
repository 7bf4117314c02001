package upstream

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"syscall"
	"time"

	"golang.org/x/net/idna"

	"github.com/provgate/provgate/internal/problem"
)

// refuseLinkLocal refuses the addresses at which a cloud hands a machine its credentials. No registry has one.
func refuseLinkLocal(address netip.Addr) error {
	if !address.Unmap().IsLinkLocalUnicast() {
		return nil
	}
	refusal := problem.Refuse("to contact %s: a link-local address is never a package's home", address.Unmap())
	return permanent{refusal.Hint("find out who changed the address, or what redirects to it")}
}

// checkHost judges a host as it is written.
func checkHost(host string) error {
	if address, err := netip.ParseAddr(host); err == nil {
		return refuseLinkLocal(address)
	}
	// curl, ssh and proxies read 0xa9fe0707 and 169.254.1799 as addresses too. No name ends in a number.
	labels := strings.Split(strings.ToLower(strings.TrimSuffix(host, ".")), ".")
	last := labels[len(labels)-1]
	digits, isHex := strings.CutPrefix(last, "0x")
	if strings.Trim(last, "0123456789") == "" || (isHex && strings.Trim(digits, "0123456789abcdef") == "") {
		return permanent{problem.Refuse("to contact %q: it is no name, and no IP address in the usual form", host)}
	}
	return nil
}

// checkResolved is checkHost for a host that another program will look up.
func checkResolved(ctx context.Context, host string) error {
	if err := checkHost(host); err != nil {
		return err
	}
	addresses, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host) // a proxy or ssh may know a name that this machine does not
	for _, address := range addresses {
		if err := refuseLinkLocal(address); err != nil {
			return err
		}
	}
	return nil
}

// guarded is a transport that contacts no link-local address, at any hop of a redirect.
type guarded struct{ transport *http.Transport }

type proxiedKey struct{}

func (g guarded) RoundTrip(r *http.Request) (*http.Response, error) {
	if proxy, _ := g.transport.Proxy(r); proxy == nil { // the transport reports a wrong one
		return g.transport.RoundTrip(r)
	}
	host := r.URL.Hostname()
	if ascii, err := idna.Lookup.ToASCII(host); err == nil {
		host = ascii // which is what the proxy is sent
	}
	err := checkHost(host)
	// Behind a proxy a lookup is often slow, so it is spent only on an address that a project chose.
	if requestOf(r).ByAddress {
		err = checkResolved(r.Context(), host)
	}
	if err != nil {
		return nil, err
	}
	return g.transport.RoundTrip(r.WithContext(context.WithValue(r.Context(), proxiedKey{}, true)))
}

// dial judges the very address that it connects to. A proxy may be anywhere, since the user chose it.
func dial(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: 15 * time.Second}
	if ctx.Value(proxiedKey{}) == nil {
		dialer.Control = func(_, resolved string, _ syscall.RawConn) error {
			to, err := netip.ParseAddrPort(resolved)
			return cmp.Or(err, refuseLinkLocal(to.Addr()))
		}
	}
	return dialer.DialContext(ctx, network, address)
}
