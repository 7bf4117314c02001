package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/gate"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/queue"
	"github.com/provgate/provgate/internal/upstream"
)

// A client that takes less than this is cut off.
const slowestBytesPerSecond = 16 << 10

// All replies share this value, which nothing changes in place.
var noSniffing = []string{"nosniff"}

// An exchange is one request and what became of it. It is the gate's Client.
type exchange struct {
	http.ResponseWriter
	conn                    *plainConn // nil under TLS
	ecosystem, client, purl string
	holder                  *holder
	proxied                 string // the address that a proxy's client asked for
	private                 bool
	section                 *section
	name                    string
	status                  int
	sent                    int64
	refusal                 error
}

func (e *exchange) Unwrap() http.ResponseWriter { return e.ResponseWriter }

func (e *exchange) WriteHeader(status int) {
	e.status = status
	e.ResponseWriter.WriteHeader(status)
}

func (e *exchange) allow(size int64) {
	allowed := time.Minute + time.Duration(size/slowestBytesPerSecond)*time.Second
	_ = http.NewResponseController(e.ResponseWriter).SetWriteDeadline(time.Now().Add(allowed)) // HTTP/1.1 supports it
}

func (e *exchange) Write(p []byte) (int, error) {
	e.allow(int64(len(p)))
	if e.conn != nil && e.sent == 0 && len(p) > firstWrite {
		e.conn.more = true
		defer func() { e.conn.more = false }() // the body of a reply to HEAD is never written
	}
	n, err := e.ResponseWriter.Write(p)
	e.sent += int64(n)
	return n, err
}

// sendHead sends the headers ahead of a body of that size, which must follow at once. net/http would copy its start to join them.
func (e *exchange) sendHead(size int64) {
	e.allow(size)
	if e.conn != nil {
		e.conn.more = true
		_ = http.NewResponseController(e.ResponseWriter).Flush() // the body then fails too
	}
}

// ReadFrom lets a file go out by sendfile.
func (e *exchange) ReadFrom(r io.Reader) (int64, error) {
	if limited, ok := r.(*io.LimitedReader); ok {
		e.allow(limited.N)
	}
	n, err := io.Copy(e.ResponseWriter, r)
	e.sent += n
	return n, err
}

// Remedy names no command to repeat, since a mirror does not know the client's project.
func (e *exchange) Remedy(ecosystem.Ecosystem, ecosystem.Ask) string {
	if reason := e.section.withdrawn[e.name]; reason != nil {
		if e.client == "" && e.section.secretive[e.name] {
			reason = errHidden
		}
		return "lock what can be approved; a manifest that has this name was " + reason.Error()
	}
	return "run provgate approve in the project that locks it, and publish that"
}

func (*exchange) Listed(string)         {}
func (e *exchange) Fetched(purl string) { e.purl = purl }

func (e *exchange) RefusedPackage(_ string, reason error) {
	e.status = http.StatusForbidden
	e.refusal = reason
}

func (m *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	current := m.shelf.Load()
	proxied := m.unproxy(r)
	switch cmp.Or(proxied, r.URL.Path) {
	case "/healthz":
		_, _ = io.WriteString(w, "ok\n")
		return
	case "/readyz":
		if current.broken != nil || m.stopping.Load() {
			http.Error(w, "not ready", http.StatusServiceUnavailable)
		} else {
			_, _ = io.WriteString(w, "ready\n")
		}
		return
	case "/metrics":
		m.stats.write(w, current)
		return
	}
	started := time.Now()
	m.stats.inFlight.Add(1)
	defer m.stats.inFlight.Add(-1)
	sender := cmp.Or(m.tokens.Load().holder(r), m.stranger)
	e := &exchange{ResponseWriter: w, client: sender.name, holder: sender, status: http.StatusOK}
	e.conn, _ = r.Context().Value(connKey{}).(*plainConn)
	w.Header()["X-Content-Type-Options"] = noSniffing
	switch {
	case e.client == "" && !m.Anonymous && r.Method == http.MethodConnect:
		e.Header().Set("Proxy-Authenticate", `Basic realm="provgate"`)
		http.Error(e, "provgate: this takes a token", http.StatusProxyAuthRequired)
	case e.client == "" && !m.Anonymous:
		demandToken(e)
	case !e.within(sender.requests):
	case proxied == "" && isReview(r):
		answerReview(m, e, r, current)
	case current.broken != nil:
		e.Header().Set(upstream.MirrorHeader, "1")
		http.Error(e, "provgate: the trust repository cannot be used, so nothing is served", http.StatusServiceUnavailable)
	case r.Method == http.MethodConnect:
		m.connect(e, r, proxied)
	case proxied != "":
		e.proxied = proxied
		m.deliver(e, r, current)
	case r.URL.Path == "/" && r.Method != http.MethodGet && r.Method != http.MethodHead:
		e.Header().Set("Allow", "GET, HEAD")
		http.Error(e, "provgate: this page is read-only", http.StatusMethodNotAllowed)
	case r.URL.Path == "/":
		m.page(e, r, current)
	case m.Queue != "" && strings.HasPrefix(r.URL.Path, queue.Path):
		m.serveQueue(e, r)
	case m.Anonymous && m.logIn(e, r):
	case gate.IsImagePath(r.URL.Path):
		current.gallery.deliver(e, r)
	default:
		m.deliver(e, r, current)
	}
	if e.status == http.StatusForbidden {
		m.missed.Store(true)
	}
	m.stats.note(e)
	m.log.write(r, e, started)
}

func demandToken(w http.ResponseWriter) {
	w.Header().Set("Www-Authenticate", `Basic realm="provgate"`)
	http.Error(w, "provgate: this takes a token", http.StatusUnauthorized)
}

// admitted reports whether the client may have the package. If it lacks a token for a private one, the 401 has been sent.
func (e *exchange) admitted() bool {
	if e.private && e.client == "" {
		demandToken(e)
		return false
	}
	if e.private {
		e.Header().Set("Cache-Control", "private")
	}
	return true
}

func (m *server) baseOf(r *http.Request) string {
	if m.URL != "" {
		return m.URL
	}
	if r.TLS != nil {
		return "https://" + r.Host
	}
	return "http://" + r.Host
}

func (m *server) deliver(e *exchange, r *http.Request, current *shelf) {
	section, path := current.sectionFor(r)
	var source string
	if e.proxied != "" {
		section, source, path = current.sectionAt(e.proxied)
	}
	if section == nil {
		http.NotFound(e, r)
		return
	}
	e.ecosystem = section.Ecosystem.Name()
	e.section = section
	if m.audit(e, r, path, current.policy) {
		return
	}
	if path == ecosystem.SourcingPath {
		section.tellSources(e)
		return
	}
	ask := section.route(cmp.Or(source, m.baseOf(r)+section.Ecosystem.Traits().Mirror.Path), path, r.UserAgent(), e.client != "")
	ask.Relocate = ask.Relocate && e.proxied == ""
	e.name = ask.Name
	e.private = section.private[ask.Name] || (ask.Kind == ecosystem.Relayed && section.isPrivateSource(ask.Base))
	if e.admitted() {
		section.Deliver(e, r, m.desk.catalogFor(e, current), ask, e)
	}
}

// sectionFor returns the section that a request is for, if any, and the path within it.
func (s *shelf) sectionFor(r *http.Request) (found *section, path string) {
	userAgent := r.UserAgent()
	for _, section := range s.sections {
		// A tool that relocates an address may replace only its host, which leaves out the section's path.
		// This wins, because a package may have the name of a section.
		if section.relocatedBy(userAgent) && section.route("", r.URL.Path, userAgent, false).Kind == ecosystem.Artifact {
			return section, r.URL.Path
		}
		prefix := section.Ecosystem.Traits().Mirror.Path
		if rest, below := strings.CutPrefix(r.URL.Path, prefix); below && prefix != "" && strings.HasPrefix(rest, "/") {
			found = section
			path = rest
		}
	}
	return found, path
}

func (s *section) relocatedBy(userAgent string) bool {
	return slices.Contains(s.Ecosystem.Traits().Mirror.Relocating, toolOf(userAgent))
}

// toolOf returns the name before a user agent's version.
func toolOf(userAgent string) string {
	product, _, _ := strings.Cut(userAgent, " ")
	name, _, _ := strings.Cut(product, "/")
	return name
}

func (s *section) route(base, path, userAgent string, hasToken bool) ecosystem.Ask {
	var ask ecosystem.Ask
	if route := s.Ecosystem.Traits().Mirror.Route; route != nil {
		ask = route(s.config, base, path, hasToken)
	} else {
		ask = s.Ecosystem.Route(base, path)
	}
	ask.Base = cmp.Or(ask.Base, base)
	ask.Tool = toolOf(userAgent)
	// A tool that relocates the public registry's addresses by itself is given those, which keeps this mirror out of its lockfile.
	ask.Relocate = !s.relocatedBy(userAgent) || s.usual != s.config.Public || s.private[ask.Name]
	return ask
}

// unavailable tells "could not fetch" from a refusal, so that a client tries again and a balancer tries another replica.
type unavailable struct {
	gate.Catalog
	exchange *exchange
}

func (u unavailable) Artifact(ctx context.Context, ask ecosystem.Ask) (string, io.ReadSeekCloser, error) {
	purl, blob, err := u.Catalog.Artifact(ctx, ask)
	if err != nil && !problem.Refused(err) && !errors.Is(err, gate.ErrAbsent) {
		u.exchange.refusal = err
		return "", nil, fmt.Errorf("%w: %w", gate.ErrUnavailable, err)
	}
	return purl, blob, err
}
