package mirror

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/gate"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/manifest"
)

// Some tools write full addresses in their lockfiles, and fetch from nowhere else. They can take the mirror for a proxy.
// It forwards nothing, and contacts no host that a client names: it answers such an address as it would its own.

// A tunnel is what a CONNECT request said, which the requests inside it do not repeat.
type tunnel struct{ authorization, origin string }

type tunnelKey struct{}

// unproxy returns the address that a proxy's client asks for, or "". It moves the client's token to where any other has it.
// The token is looked up anew for each request in a tunnel, so that taking it away has effect there too.
func (m *server) unproxy(r *http.Request) string {
	if inside, is := r.Context().Value(tunnelKey{}).(tunnel); is {
		r.Header.Set("Authorization", inside.authorization)
		return inside.origin + r.URL.Path
	}
	// Any client may spell the mirror's own address in full.
	if r.Method != http.MethodConnect && (!r.URL.IsAbs() || m.isOwn(r)) {
		return ""
	}
	if authorization := r.Header.Get("Proxy-Authorization"); authorization != "" {
		r.Header.Set("Authorization", authorization)
	}
	if r.Method == http.MethodConnect {
		return "https://" + strings.TrimSuffix(r.Host, ":443")
	}
	return r.URL.Scheme + "://" + r.URL.Host + r.URL.Path
}

func (m *server) isOwn(r *http.Request) bool {
	local, _ := r.Context().Value(http.LocalAddrContextKey).(net.Addr)
	return (local != nil && local.String() == r.URL.Host) || strings.Contains(m.URL+"/", "//"+r.URL.Host+"/")
}

// connect opens a tunnel whose other end is the mirror itself, under the certificate that its operator gave it.
func (m *server) connect(e *exchange, r *http.Request, origin string) {
	certificate := m.certificate.Load()
	if certificate == nil || certificate.Leaf.VerifyHostname(r.URL.Hostname()) != nil || r.Context().Value(tunnelKey{}) != nil {
		e.RefusedPackage("", errNoStandIn(r.URL.Hostname()))
		http.Error(e, ecosystem.Telling(e.refusal), http.StatusForbidden)
		return
	}
	conn, _, err := http.NewResponseController(e).Hijack()
	if err != nil {
		http.Error(e, "provgate: "+err.Error(), http.StatusInternalServerError)
		return
	}
	_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n") // if the client has left, the handshake fails
	inside := tunnel{r.Header.Get("Authorization"), origin}
	web := &http.Server{
		Handler: m, ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ConnContext: func(ctx context.Context, _ net.Conn) context.Context {
			return context.WithValue(ctx, tunnelKey{}, inside)
		},
		ErrorLog: log.New(io.Discard, "", 0),
	}
	secured := tls.Server(conn, &tls.Config{
		MinVersion: tls.VersionTLS12, NextProtos: []string{"http/1.1"}, Certificates: []tls.Certificate{*certificate},
	})
	_ = web.Serve(&onlyConn{secured, secured.LocalAddr()}) // it returns at the second Accept, and goes on answering
}

func errNoStandIn(host string) error {
	return problem.Refuse("a tunnel to %.200s: the mirror's certificate does not name that host, and it forwards nothing", host)
}

// onlyConn is a listener with one connection.
type onlyConn struct {
	conn    net.Conn
	address net.Addr
}

func (l *onlyConn) Accept() (net.Conn, error) {
	conn := l.conn
	if conn == nil {
		return nil, net.ErrClosed
	}
	l.conn = nil
	return conn, nil
}

func (*onlyConn) Close() error     { return nil }
func (l *onlyConn) Addr() net.Addr { return l.address }

// sectionAt returns the section that answers for an address, the source that it stands in for, and the path below that.
// An artifact is known by its file's name alone, since a source may keep its files on any host.
func (s *shelf) sectionAt(address string) (found *section, base, rest string) {
	for _, section := range s.sections {
		pathOf := section.Ecosystem.Traits().Mirror.PathOfFile
		if pathOf == nil {
			continue
		}
		if rest := pathOf(path.Base(address)); rest != "" && !strings.HasSuffix(address, "/") {
			return section, section.usual, rest
		}
		for _, source := range slices.Concat([]string{section.usual}, section.catalog.Sources()) {
			if rest, below := strings.CutPrefix(address, gate.Plain(source)+"/"); below {
				return section, source, "/" + rest
			}
		}
	}
	return nil, "", ""
}

var errOtherHost = problem.Refuse("to ask for what is not approved: the address is at another host than the name's source").
	Hint("to approve it: run provgate approve in the project that locks it")

// A fileHost is an origin at which a source keeps files.
type fileHost struct{ source, origin string }

func (v *visit) noteFileHosts(offer *ecosystem.Offer) {
	for address := range offer.Addresses {
		v.desk.fileHosts.Store(fileHost{v.source.URL, upstream.Origin(address)}, true)
	}
	for _, omitted := range offer.Omitted {
		v.desk.fileHosts.Store(fileHost{v.source.URL, upstream.Origin(omitted.URL)}, true)
	}
}

// isAtSource reports whether an address is at the name's source, or where that is known to keep files.
// A name at any other host may be a private one, which the source must neither hear of nor answer with a namesake.
func (v *visit) isAtSource(address string) bool {
	origin := upstream.Origin(address)
	if origin == "" {
		return false
	}
	_, shown := v.desk.fileHosts.Load(fileHost{v.source.URL, origin})
	liesThere := func(p *manifest.Package) bool { return p.Source == v.source.URL && upstream.Origin(p.URL) == origin }
	return shown || origin == upstream.Origin(v.source.URL) || slices.ContainsFunc(v.exchange.section.packages, liesThere)
}
