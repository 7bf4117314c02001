package gate

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/upstream"
)

func (g *Gate) serveHTTP(w http.ResponseWriter, r *http.Request) {
	from := r.Context().Value(arrivalKey{}).(*arrival)
	if from.scheme == "https" {
		g.greeted.Store(from.caller, settled{})
	}
	host := (&url.URL{Host: r.Host}).Hostname()
	to, err := policy.ParseEndpoint(from.scheme + "://" + net.JoinHostPort(host, strconv.Itoa(int(from.port))))
	if err == nil && from.scheme == "https" && to.Host != from.serverName {
		err = errors.New("the name in TLS is " + from.serverName)
	}
	if err != nil {
		refusal := problem.Refuse("a request for %s: %w", r.Host, err)
		from.caller.RefusedConnection(r.Host, refusal)
		refuse(w, refusal)
		return
	}
	git := gitService{g, w, r, to, from.caller}
	if git.serveFetch() || g.serveImage(w, r, to, from.caller) || g.servePackage(w, r, to, from.caller) || git.serveHosted() {
		return
	}
	if g.Download != nil && isRead(r) && !g.isSource(to) {
		address := to.String() + r.URL.RequestURI()
		purl, blob, err := g.Download(r.Context(), address)
		if err == nil {
			sendBlob(w, r, from.caller, purl, blob)
			return
		}
		if !errors.Is(err, upstream.ErrNotFound) {
			from.caller.RefusedConnection(address, err)
			refuse(w, err)
			return
		}
	}
	private, err := g.decide(from.caller, to)
	if err != nil {
		err = recognise(g.Services, to, r, err)
		from.caller.RefusedConnection(to.String(), err)
		refuse(w, err)
		return
	}
	g.out.forward(w, r, from.caller, to, private)
}

func isRead(r *http.Request) bool { return r.Method == http.MethodGet || r.Method == http.MethodHead }

func sendBlob(w http.ResponseWriter, r *http.Request, caller Caller, purl string, blob *os.File) {
	defer blob.Close()
	caller.Fetched(purl)
	w.Header().Set("Content-Type", opaque)
	http.ServeContent(w, r, "", time.Time{}, blob)
}

func isLocal(e policy.Endpoint) bool {
	address, _ := netip.ParseAddr(e.Host)
	return e.Host == "localhost" || address.IsLoopback()
}

// isSource goes by the host alone, except on loopback, where each port is another service.
// A host that only an image block's pattern covers is one for raw TCP, in which serveImage would see no request.
func (g *Gate) isSource(to policy.Endpoint) bool {
	if to.Scheme == "tcp" && g.ImageBlocks.mayBeRegistry(to) {
		return true
	}
	endpoints := g.ImageBlocks.endpoints()
	for _, registry := range g.Services {
		sources := registry.Sources
		if catalog, err := registry.Catalog(); err == nil {
			sources = slices.Concat(sources, catalog.Sources())
		}
		for _, source := range sources {
			if e, err := endpointOf(source); err == nil {
				endpoints = append(endpoints, e)
			}
		}
	}
	return slices.ContainsFunc(endpoints, func(e policy.Endpoint) bool {
		return (e.Host == to.Host && !isLocal(e)) || (isLocal(e) && isLocal(to) && e.Port == to.Port)
	})
}

// decide judges a connection that is not for a package.
func (g *Gate) decide(caller Caller, to policy.Endpoint) (private bool, err error) {
	if g.isSource(to) {
		return false, problem.Refuse("%s: it is a package source, which no grant opens", to).Hint("only approved packages come from there")
	}
	if private, err = caller.Reach(to); err == nil && g.Offline {
		err = problem.Refuse("%s: %w", to, upstream.ErrOffline)
	}
	return private, err
}

// admit is decide, and notes a refusal.
func (g *Gate) admit(caller Caller, to policy.Endpoint) (private bool, err error) {
	if private, err = g.decide(caller, to); err != nil {
		caller.RefusedConnection(to.String(), err)
	}
	return private, err
}

func refuse(w http.ResponseWriter, reason error) { refuseAs(w, ecosystem.ErrorJSON, reason) }

// refuseAs puts the reason wherever some client shows it: the reason phrase, npm's
// header and the body. It is 403, because clients retry a 5xx.
func refuseAs(w http.ResponseWriter, mediaType string, reason error) {
	refuseWith(w, ecosystem.Refusal{Status: http.StatusForbidden, ContentType: mediaType}, ecosystem.Telling(reason))
}

func refuseWith(w http.ResponseWriter, form ecosystem.Refusal, line string) {
	mediaType := form.ContentType
	body := []byte(line)
	if field := map[string]string{ecosystem.ErrorJSON: "error", ecosystem.ProblemJSON: "detail"}[mediaType]; field != "" {
		body, _ = json.Marshal(map[string]string{field: line}) // a map of strings always encodes
	} else if mediaType == registryJSON {
		body, _ = json.Marshal(registryErrors("DENIED", line))
	}
	// net/http writes only the standard phrase.
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		http.Error(w, string(body), form.Status)
		return
	}
	defer conn.Close()
	_, _ = fmt.Fprintf(conn, "HTTP/1.1 %d %.400s\r\nnpm-notice: %.2000s\r\nContent-Type: %s\r\nCache-Control: no-store\r\n"+
		"Connection: close\r\nContent-Length: %d\r\n\r\n%s\n", form.Status, line, line, mediaType, len(body)+1, body)
}
