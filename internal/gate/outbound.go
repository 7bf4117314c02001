package gate

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/upstream"
)

// Outside is how the gate reaches granted hosts. A nil function is the host's own.
type Outside struct {
	Resolve func(ctx context.Context, host string) ([]netip.Addr, error)
	Dial    func(ctx context.Context, address netip.AddrPort) (net.Conn, error)
}

var dialer = net.Dialer{Timeout: 15 * time.Second}

func (o Outside) resolve(ctx context.Context, to policy.Endpoint, private bool) (addresses []netip.Addr, err error) {
	if o.Resolve != nil {
		addresses, err = o.Resolve(ctx, to.Host)
	} else {
		addresses, err = net.DefaultResolver.LookupNetIP(ctx, "ip", to.Host)
	}
	for _, address := range addresses {
		if !private && !upstream.IsPublic(address) {
			return nil, problem.Refuse("%s: it resolves to the private address %s", to, address.Unmap()).Allow(policy.PrivateNet + ":" + to.String())
		}
	}
	return addresses, err
}

// connect dials the very addresses that it checked, so a second answer from DNS changes nothing.
func (o Outside) connect(ctx context.Context, to policy.Endpoint, private bool) (conn net.Conn, err error) {
	addresses, err := o.resolve(ctx, to, private)
	if err == nil && len(addresses) == 0 {
		err = fmt.Errorf("%s has no address", to.Host)
	}
	for _, address := range addresses {
		target := netip.AddrPortFrom(address.Unmap(), to.Port)
		if o.Dial != nil {
			conn, err = o.Dial(ctx, target)
		} else {
			conn, err = dialer.DialContext(ctx, "tcp", target.String())
		}
		if err == nil {
			break
		}
	}
	return conn, err
}

// A connection that one caller may open is never reused for a caller with less.
type transportKey struct {
	to      policy.Endpoint
	private bool
}

// outbound carries the connections that the gate has admitted. It refuses only a private address that no grant names.
type outbound struct {
	Outside
	ctx   context.Context //nolint:containedctx // it is the gate's lifetime
	hosts map[string]policy.Host

	mu         sync.Mutex
	transports map[transportKey]*http.Transport
}

func (o *outbound) transport(to policy.Endpoint, private bool) *http.Transport {
	o.mu.Lock()
	defer o.mu.Unlock()
	key := transportKey{to, private}
	if t := o.transports[key]; t != nil {
		return t
	}
	secure := &tls.Config{MinVersion: tls.VersionTLS12}
	if ca := o.hosts[to.Host].CA; ca != nil {
		secure.RootCAs = x509.NewCertPool()
		secure.RootCAs.AppendCertsFromPEM(ca)
	}
	proxy, proxyErr := http.ProxyFromEnvironment(&http.Request{URL: &url.URL{Scheme: to.Scheme, Host: to.Address()}})
	t := &http.Transport{
		TLSClientConfig: secure, TLSHandshakeTimeout: dialer.Timeout, DisableCompression: true, IdleConnTimeout: time.Minute,
		Proxy: func(*http.Request) (*url.URL, error) { return proxy, proxyErr },
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			if proxy == nil {
				return o.connect(ctx, to, private)
			}
			// Behind a proxy the host may have no DNS, and then only the proxy can judge the address.
			if _, err := o.resolve(ctx, to, private); problem.Refused(err) {
				return nil, err
			}
			return dialer.DialContext(ctx, network, address)
		},
	}
	o.transports[key] = t
	return t
}

// forward carries one request to a granted host, upgrades and streams included.
func (o *outbound) forward(w http.ResponseWriter, r *http.Request, caller Caller, to policy.Endpoint, private bool) {
	_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/1.1 supports it
	proxy := &httputil.ReverseProxy{
		Transport: o.transport(to, private), FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(p *httputil.ProxyRequest) {
			_, p.Out.Host, _ = strings.Cut(to.String(), "://")
			p.Out.URL.Scheme = to.Scheme
			p.Out.URL.Host = p.Out.Host
			p.Out.URL.RawQuery = p.In.URL.RawQuery
			// TRACE would echo the credential back.
			if host := o.hosts[to.Host]; host.Header != "" && to.Scheme == "https" && r.Method != http.MethodTrace && os.Getenv(host.Env) != "" {
				p.Out.Header.Set(host.Header, host.Prefix+os.Getenv(host.Env))
			}
		},
		ModifyResponse: func(*http.Response) error {
			caller.Connected(to.String())
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			var untrusted *tls.CertificateVerificationError
			if errors.As(err, &untrusted) {
				err = problem.Refuse("%s: %w", to, untrusted).Hint("if its CA is right, name it in a host block: provgate policy edit")
			}
			if !problem.Refused(err) {
				http.Error(w, fmt.Sprintf("provgate: cannot reach %s: %v", to, err), http.StatusBadGateway)
				return
			}
			caller.RefusedConnection(to.String(), err)
			refuse(w, err)
		},
	}
	proxy.ServeHTTP(w, r)
}

// carry joins a raw TCP connection to its granted host.
func (g *Gate) carry(conn net.Conn, caller Caller, to policy.Endpoint) {
	defer conn.Close()
	if private, err := g.admit(caller, to); err == nil {
		g.out.join(conn, caller, to, private)
	}
}

// carryToHost joins a connection to the same port of the host's loopback.
func (o *outbound) carryToHost(conn net.Conn, caller Caller, port uint16) {
	defer conn.Close()
	if err := caller.HostPort(port); err != nil {
		caller.RefusedConnection("localhost:"+strconv.Itoa(int(port)), err)
		return
	}
	o.join(conn, caller, policy.Endpoint{Scheme: "tcp", Host: "localhost", Port: port}, true)
}

func (o *outbound) join(conn net.Conn, caller Caller, to policy.Endpoint, private bool) {
	far, err := o.connect(o.ctx, to, private)
	if problem.Refused(err) {
		caller.RefusedConnection(to.String(), err)
	}
	if err == nil {
		caller.Connected(to.String())
		o.splice(conn, far)
	}
}

// splice copies both ways, passing on each side's end of input, and closes both.
func (o *outbound) splice(a, b net.Conn) {
	var copies sync.WaitGroup
	for _, pair := range [][2]net.Conn{{a, b}, {b, a}} {
		defer pair[0].Close()
		defer context.AfterFunc(o.ctx, func() { _ = pair[0].Close() })()
		copies.Go(func() {
			_, err := io.Copy(pair[0], pair[1])
			if half, ok := pair[0].(*net.TCPConn); ok && err == nil {
				_ = half.CloseWrite()
			} else {
				_ = pair[0].Close()
			}
		})
	}
	copies.Wait()
}

// Publish opens a port on the host's loopback and joins it to the same port inside.
func (g *Gate) Publish(port uint16, dialInside func(netip.AddrPort) (net.Conn, error)) error {
	return g.out.publish(g.ctx, port, dialInside)
}

// publish keeps the port open until ctx ends.
func (o *outbound) publish(ctx context.Context, port uint16, dialInside func(netip.AddrPort) (net.Conn, error)) error {
	for _, address := range []netip.Addr{loopback4, loopback6} {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", netip.AddrPortFrom(address, port).String())
		if err != nil && address == loopback4 {
			return problem.Fail("cannot publish port %d: %w", port, err)
		}
		if err != nil {
			continue // the host may have no IPv6
		}
		context.AfterFunc(ctx, func() { _ = listener.Close() })
		go accept(listener, func(conn net.Conn) {
			// Servers differ in which of the two "localhost" means.
			near, err := dialInside(netip.AddrPortFrom(loopback4, port))
			if err != nil {
				near, err = dialInside(netip.AddrPortFrom(loopback6, port))
			}
			if err != nil {
				_ = conn.Close()
				return
			}
			o.splice(conn, near)
		})
	}
	return nil
}
