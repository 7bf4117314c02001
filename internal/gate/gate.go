// Package gate is a sandbox's only network. It answers DNS itself, serves
// approved packages under their sources' own names, and carries the connections
// that the policy grants. It is the only code that sends package bytes.
package gate

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
)

// A Network is the inside of a sandbox.
type Network interface {
	AddAddresses(netip.Prefix) error
	Listen(netip.AddrPort) (net.Listener, error)
	ListenPacket(netip.AddrPort) (net.PacketConn, error)
	// Serves reports whether anything listens on a port of loopback.
	Serves(port uint16) bool
}

// A Caller is the program behind a connection.
type Caller interface {
	// Reach returns why it may not connect, or else whether the address may be a private one.
	Reach(policy.Endpoint) (private bool, err error)
	// HostPort returns why it may not use a port of the host's loopback.
	HostPort(port uint16) error
	Client
	Connected(to string)
	RefusedConnection(to string, reason error)
}

// A Client is whoever asks for packages.
type Client interface {
	// Remedy returns what would approve a package for it.
	Remedy(ecosystem.Ecosystem, ecosystem.Ask) string
	Listed(name string)
	Fetched(purl string)
	RefusedPackage(subject string, reason error)
}

// A Service is what the gate serves for one ecosystem.
type Service struct {
	Ecosystem ecosystem.Ecosystem
	// Sources are the base URLs that configuration and policy name.
	Sources []string
	// Mirrored says that the default one is not the public registry.
	Mirrored bool
	// Origins are all the scheme://host[:port] that the catalog has addresses at.
	Origins []string
	// Catalog is called for each request, and not before, since most runs make none.
	Catalog func() (Catalog, error)
	// Relay opens a signed index that is passed on as it is.
	Relay func(context.Context, ecosystem.Ask) (*os.File, error)
}

// A Config is what a gate serves and to whom.
type Config struct {
	Network   Network
	Authority *Authority
	Services  []Service
	// Images is called on the first request to a registry that one of the ImageBlocks covers.
	ImageBlocks ImageBlocks
	Images      func() (*Images, error)
	// Grants and HostPorts are the profile's. They say where to listen; the Caller decides.
	Grants    []policy.Endpoint
	HostPorts []uint16
	Hosts     map[string]policy.Host
	Caller    func(net.Conn) Caller
	// Download, if set, is asked about other GET requests. It returns upstream.ErrNotFound to leave one to the grants.
	Download func(ctx context.Context, address string) (purl string, blob *os.File, err error)
	// Repositories, if set, answers git. RepositoryOrigins say where to listen for that.
	Repositories      Repositories
	RepositoryOrigins []string
	Offline           bool
	// Outside replaces the host's resolver and dialer.
	Outside Outside
}

// A Gate serves until it is closed.
type Gate struct {
	Config
	ctx    context.Context //nolint:containedctx // it is the gate's lifetime
	cancel context.CancelFunc
	web    *handoff
	start  func()
	out    *outbound

	mu        sync.Mutex
	addresses map[string]netip.Addr // that DNS has given out
	names     map[netip.Addr]string
	listening map[netip.AddrPort]bool
	// greeted has, for each program that began a handshake, what became of it.
	greeted sync.Map
}

// Open starts a gate. Only the name server and hosts that need no DNS are listened for at once.
func Open(c Config) (*Gate, error) {
	g := &Gate{
		Config: c, web: newHandoff(), addresses: map[string]netip.Addr{}, names: map[netip.Addr]string{},
		listening: map[netip.AddrPort]bool{},
	}
	g.ctx, g.cancel = context.WithCancel(context.Background())
	g.out = &outbound{Outside: c.Outside, ctx: g.ctx, hosts: c.Hosts, transports: map[transportKey]*http.Transport{}}
	g.start = sync.OnceFunc(g.serveWeb)
	if err := g.listenAhead(); err != nil {
		g.Close()
		return nil, err
	}
	return g, nil
}

// Close drops every connection.
func (g *Gate) Close() {
	g.cancel()
	if g.Repositories != nil {
		g.Repositories.Close()
	}
}

func (g *Gate) closeWithGate(c io.Closer) {
	context.AfterFunc(g.ctx, func() { _ = c.Close() })
}

func (g *Gate) serveWeb() {
	server := &http.Server{
		Handler:           http.HandlerFunc(g.serveHTTP),
		ReadHeaderTimeout: time.Minute,
		ErrorLog:          log.New(io.Discard, "", 0), // the command's terminal is no place for its own failed handshakes
		BaseContext:       func(net.Listener) context.Context { return g.ctx },
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, arrivalKey{}, conn.(*arrival))
		},
	}
	g.closeWithGate(server)
	go server.Serve(g.web) //nolint:errcheck // it ends when the gate closes
}

// endpoints returns every place at which the gate has something to serve.
func (g *Gate) endpoints() []policy.Endpoint {
	endpoints := append(g.ImageBlocks.endpoints(), g.Grants...)
	addresses := slices.Clone(g.RepositoryOrigins)
	for _, registry := range g.Services {
		addresses = slices.Concat(addresses, registry.Sources, registry.Origins)
	}
	for _, address := range addresses {
		if e, err := endpointOf(address); err == nil {
			endpoints = append(endpoints, e)
		}
	}
	return endpoints
}

func endpointOf(address string) (policy.Endpoint, error) {
	u, err := url.Parse(address)
	if err != nil {
		return policy.Endpoint{}, errors.New("not a URL")
	}
	return policy.ParseEndpoint(u.Scheme + "://" + u.Host)
}
