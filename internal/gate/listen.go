package gate

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
)

var (
	loopback4 = netip.MustParseAddr("127.0.0.1")
	loopback6 = netip.IPv6Loopback()
)

// A client that has said nothing by then is waiting for a server to speak first, which no web client does.
const firstByteTimeout = 5 * time.Second

func (g *Gate) listenAhead() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := g.Network.AddAddresses(nameRange); err != nil {
		return err
	}
	socket, err := g.Network.ListenPacket(netip.AddrPortFrom(NameServer, 53))
	if err != nil {
		return err
	}
	g.closeWithGate(socket)
	go g.serveDNS(socket)

	endpoints := g.endpoints()
	for _, port := range g.HostPorts {
		endpoints = append(endpoints, policy.Endpoint{Host: "localhost", Port: port})
	}
	for _, e := range endpoints {
		address, notAddress := netip.ParseAddr(e.Host)
		switch {
		case e.Host == "localhost" || strings.HasSuffix(e.Host, ".localhost"):
			_ = g.listen(netip.AddrPortFrom(loopback6, e.Port)) // the kernel may have no IPv6
			address = loopback4
		case notAddress != nil || (address.Is6() && !address.IsLoopback()):
			continue
		case !address.IsLoopback():
			if err := g.Network.AddAddresses(netip.PrefixFrom(address, 32)); err != nil {
				return err
			}
		}
		if err := g.listen(netip.AddrPortFrom(address, e.Port)); err != nil {
			return err
		}
	}
	return nil
}

// listen needs g.mu.
func (g *Gate) listen(address netip.AddrPort) error {
	if g.listening[address] {
		return nil
	}
	listener, err := g.Network.Listen(address)
	if err != nil {
		return err
	}
	g.listening[address] = true
	g.closeWithGate(listener)
	go accept(listener, func(conn net.Conn) { g.receive(conn, address) })
	return nil
}

// accept outlasts a shortage of descriptors.
func accept(listener net.Listener, serve func(net.Conn)) {
	for {
		conn, err := listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			time.Sleep(50 * time.Millisecond)
		default:
			go serve(conn)
		}
	}
}

// hostAt returns the name that a client meant by an address.
func (g *Gate) hostAt(to netip.AddrPort) string {
	g.mu.Lock()
	defer g.mu.Unlock()
	if name, given := g.names[to.Addr()]; given {
		return name
	}
	if to.Addr().IsLoopback() && !slices.Contains(g.Grants, policy.Endpoint{Scheme: "tcp", Host: to.Addr().String(), Port: to.Port()}) {
		return "localhost"
	}
	return to.Addr().String()
}

// Missed reports a connection to a place where the gate does not even listen.
// Loopback is the sandbox's own, so there it counts only if the profile reaches
// the host's loopback at all, and no server inside has the port.
func (g *Gate) Missed(caller Caller, to netip.AddrPort) {
	g.mu.Lock()
	listening := g.listening[to]
	g.mu.Unlock()
	if listening || to.Addr().IsUnspecified() || to.Addr() == NameServer {
		return
	}
	if to.Addr().IsLoopback() && (!slices.ContainsFunc(g.Grants, isLocal) || g.Network.Serves(to.Port())) {
		return
	}
	endpoint := policy.Endpoint{Scheme: "tcp", Host: g.hostAt(to), Port: to.Port()}
	web := policy.Endpoint{Scheme: "https", Host: endpoint.Host, Port: to.Port()}
	if to.Port() == 443 {
		endpoint = web
	}
	_, err := g.decide(caller, endpoint)
	if err == nil {
		err = fmt.Errorf("%s: a server in the sandbox has taken that port", endpoint)
	} else if endpoint != web && len(problem.Hints(err)) > 0 && !g.isSource(web) {
		err = problem.Fail("%w", err).Hint("if that port speaks HTTPS, grant the narrower net:%s instead", web)
	}
	caller.RefusedConnection(endpoint.String(), err)
}

func (g *Gate) receive(conn net.Conn, at netip.AddrPort) {
	caller := g.Caller(conn)
	raw := policy.Endpoint{Scheme: "tcp", Host: g.hostAt(at), Port: at.Port()}
	switch {
	case g.isSource(raw):
	case at.Addr().IsLoopback() && slices.Contains(g.HostPorts, at.Port()):
		g.out.carryToHost(conn, caller, at.Port())
		return
	case slices.ContainsFunc(g.Grants, func(grant policy.Endpoint) bool { return grant.Covers(raw) }):
		g.carry(conn, caller, raw)
		return
	}

	buffered := bufio.NewReader(conn)
	_ = conn.SetReadDeadline(time.Now().Add(firstByteTimeout))
	_, err := buffered.Peek(1)
	head, _ := buffered.Peek(buffered.Buffered())
	_ = conn.SetReadDeadline(time.Time{})
	a := &arrival{Conn: replayed{conn, buffered}, caller: caller, scheme: "http", port: at.Port()}
	const tlsHandshake = 22
	method, _, _ := strings.Cut(string(head), " ")
	switch {
	case err == nil && head[0] == tlsHandshake:
		if err = g.handshake(a, at.Addr().String()); err != nil {
			_ = conn.Close()
			return
		}
	case !slices.Contains(strings.Fields("GET HEAD POST PUT PATCH DELETE OPTIONS CONNECT"), method):
		// A web client may open a connection and never use it.
		if err == nil || !g.servesWeb(raw) {
			_, _ = g.admit(caller, raw) // no grant covers it, so this notes the refusal
		}
		_ = conn.Close()
		return
	}
	g.start()
	select {
	case g.web.conns <- a:
	case <-g.ctx.Done():
		_ = conn.Close()
	}
}

// handshake offers HTTP/1.1 only, because HTTP/2 has no reason phrase to put a refusal in.
func (g *Gate) handshake(a *arrival, dialled string) error {
	a.scheme = "https"
	secured := tls.Server(a.Conn, &tls.Config{
		MinVersion: tls.VersionTLS12, NextProtos: []string{"http/1.1"},
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			if a.serverName = strings.ToLower(hello.ServerName); a.serverName == "" {
				a.serverName = dialled
			}
			if to, err := a.endpoint(); err == nil {
				g.greeted.LoadOrStore(a.caller, to)
			}
			return g.Authority.certificate(a.serverName)
		},
	})
	a.Conn = secured
	err := secured.HandshakeContext(g.ctx)
	if to, malformed := a.endpoint(); err != nil && malformed == nil && (rejectsCertificate(err) || !g.servesWeb(to)) {
		g.greeted.Store(a.caller, settled{})
		noteDistrust(g, a.caller, to)
	}
	return err
}

// servesWeb reports whether the gate has packages or a web grant at a host and port.
func (g *Gate) servesWeb(at policy.Endpoint) bool {
	return slices.ContainsFunc(g.endpoints(), func(e policy.Endpoint) bool {
		return e.Port == at.Port && (e.CoversHost(at.Host) || (isLocal(e) && isLocal(at)))
	})
}

// An arrival is a web connection with what is known about it.
type arrival struct {
	net.Conn
	caller     Caller
	scheme     string
	serverName string
	port       uint16
}

// endpoint returns where a client that speaks TLS means to connect.
func (a *arrival) endpoint() (policy.Endpoint, error) {
	return policy.ParseEndpoint("https://" + net.JoinHostPort(a.serverName, fmt.Sprint(a.port)))
}

type arrivalKey struct{}

// replayed reads what was peeked at first.
type replayed struct {
	net.Conn
	buffered *bufio.Reader
}

func (r replayed) Read(p []byte) (int, error) { return r.buffered.Read(p) }

// A handoff is the listener through which every web connection reaches one http.Server.
type handoff struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func newHandoff() *handoff { return &handoff{conns: make(chan net.Conn), closed: make(chan struct{})} }

func (h *handoff) Accept() (net.Conn, error) {
	select {
	case conn := <-h.conns:
		return conn, nil
	case <-h.closed:
		return nil, errors.New("the gate is closed")
	}
}

func (h *handoff) Close() error {
	h.once.Do(func() { close(h.closed) })
	return nil
}

func (*handoff) Addr() net.Addr { return &net.TCPAddr{} }
