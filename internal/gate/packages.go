package gate

import (
	"bytes"
	"context"
	"crypto"
	_ "crypto/md5"  // for crypto.MD5
	_ "crypto/sha1" // for crypto.SHA1
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/upstream"
)

// checksums are the digests that Maven's clients ask for beside each file.
var checksums = map[string]crypto.Hash{"md5": crypto.MD5, "sha1": crypto.SHA1, "sha256": crypto.SHA256, "sha512": crypto.SHA512}

// A delivery is a request that one registry answers.
type delivery struct {
	Service
	catalog Catalog
	ask     ecosystem.Ask
	caller  Client
}

// servePackage answers a request if it is for a pinned address or goes to a source.
func (g *Gate) servePackage(w http.ResponseWriter, r *http.Request, to policy.Endpoint, caller Caller) (handled bool) {
	d, err := g.route(r, to)
	switch {
	case err != nil:
		caller.RefusedPackage(to.String(), err)
		refuse(w, err)
	case d == nil:
		return false
	default:
		d.caller = caller
		d.fail(w, d.send(w, r))
	}
	return true
}

// Deliver answers a request that its caller has routed.
func (registry Service) Deliver(w http.ResponseWriter, r *http.Request, catalog Catalog, ask ecosystem.Ask, client Client) {
	d := delivery{registry, catalog, ask, client}
	d.fail(w, d.send(w, r))
}

// route prefers a pinned address, and then the longest base URL: several ecosystems may share a host.
func (g *Gate) route(r *http.Request, to policy.Endpoint) (best *delivery, err error) {
	for _, registry := range g.Services {
		catalog, err := registry.Catalog()
		if err != nil {
			return nil, err
		}
		if ask, pinned := catalog.At(Plain(to.String() + r.URL.RequestURI())); pinned && isRead(r) {
			return &delivery{Service: registry, catalog: catalog, ask: ask}, nil
		}
		for _, base := range slices.Concat(registry.Sources, catalog.Sources()) {
			rest, below := strings.CutPrefix(to.String()+r.URL.Path, Plain(base)+"/")
			if !below {
				continue
			}
			ask := registry.Ecosystem.Route(base, "/"+rest)
			ask.Base = base
			if best == nil || moreSpecific(ask, best.ask) {
				best = &delivery{Service: registry, catalog: catalog, ask: ask}
			}
		}
	}
	return best, nil
}

// moreSpecific reports whether a should answer in b's place. The longest base
// wins; of two ecosystems that share a base, one that knows the path wins.
func moreSpecific(a, b ecosystem.Ask) bool {
	return len(a.Base) > len(b.Base) || (a.Base == b.Base && b.Kind == ecosystem.Nothing)
}

func (d *delivery) send(w http.ResponseWriter, r *http.Request) error {
	switch {
	// Audit and search get no invented answer, which would read as "no vulnerabilities".
	case d.ask.Kind == ecosystem.Nothing:
		return ErrAbsent
	case !isRead(r):
		return problem.Refuse("%s %s: the gate only hands packages out", r.Method, d.ask.Name).Hint("publish from outside the sandbox")
	case d.ask.Kind == ecosystem.Fixed:
		return d.write(w, r, d.ask.Reply.ContentType, bytes.NewReader(d.ask.Reply.Body))
	case d.ask.Kind == ecosystem.Index:
		document, err := d.index(r.Context())
		if err != nil {
			return err
		}
		if !d.Ecosystem.Traits().Recorded { // such tools read many indexes of which they want nothing
			d.caller.Listed(d.ask.Name)
		}
		if eco, has := d.Ecosystem.(ecosystem.Negotiator); has {
			w.Header().Add("Vary", "Accept")
			document = eco.Negotiate(document, r.Header.Get("Accept"))
		}
		return d.write(w, r, document.ContentType, bytes.NewReader(document.Body))
	case d.ask.Kind == ecosystem.Relayed:
		file, err := d.Relay(r.Context(), d.ask)
		if err != nil {
			return err
		}
		defer file.Close()
		return d.write(w, r, opaque, file)
	}
	purl, blob, err := d.catalog.Artifact(r.Context(), d.ask)
	if err != nil {
		return err
	}
	defer blob.Close()
	if d.ask.Checksum == "" {
		d.caller.Fetched(purl)
	}
	return d.write(w, r, opaque, blob)
}

// index tells a mirror's client of what is left out, in the way that its tool shows.
func (d *delivery) index(ctx context.Context) (ecosystem.Document, error) {
	document, err := d.catalog.Index(ctx, d.ask)
	explain := d.Ecosystem.Traits().Mirror.Explain
	if err != nil || len(document.Omitted) == 0 || explain == nil || d.ask.Tool == "" {
		return document, err
	}
	return explain(d.ask, document)
}

const opaque = "application/octet-stream"

// heldContent is in memory, and knows the quickest way to send all of itself.
type heldContent interface {
	Size() int64
	Send(w io.Writer)
}

func (d *delivery) write(w http.ResponseWriter, r *http.Request, contentType string, content io.ReadSeeker) error {
	if algorithm, wanted := checksums[d.ask.Checksum]; wanted {
		h := algorithm.New()
		if _, err := io.Copy(h, content); err != nil {
			return err
		}
		contentType = ecosystem.PlainText
		content = strings.NewReader(fmt.Sprintf("%x", h.Sum(nil)))
	}
	// These names are canonical already, which Set would check for each reply.
	header := w.Header()
	header["Content-Type"] = []string{contentType}
	if tagged, has := content.(interface{ ETag() string }); has {
		header["Etag"] = []string{tagged.ETag()}
	}
	// ServeContent would copy it in pieces.
	wantsWhole := r.Method == http.MethodGet && r.Header["Range"] == nil && r.Header["If-None-Match"] == nil
	if held, inMemory := content.(heldContent); inMemory && wantsWhole {
		header["Content-Length"] = []string{strconv.FormatInt(held.Size(), 10)}
		header["Accept-Ranges"] = []string{"bytes"}
		held.Send(w)
		return nil
	}
	http.ServeContent(w, r, "", time.Time{}, content)
	return nil
}

// A postponed is a catalog's error for a client that asks too often.
type postponed interface {
	error
	// RetryAfter is in seconds.
	RetryAfter() int
}

func (d *delivery) fail(w http.ResponseWriter, err error) {
	later, isPostponed := errors.AsType[postponed](err)
	switch {
	case err == nil:
		return
	case isPostponed:
		w.Header().Set("Retry-After", strconv.Itoa(later.RetryAfter()))
		http.Error(w, "provgate: "+later.Error(), http.StatusTooManyRequests)
		return
	case errors.Is(err, ErrUnavailable):
		http.Error(w, "provgate: "+err.Error(), http.StatusBadGateway)
		return
	case errors.Is(err, ErrAbsent) || (errors.Is(err, upstream.ErrNotFound) && d.ask.Kind != ecosystem.Artifact):
		if d.Ecosystem.Traits().Refusals == ecosystem.PlainText {
			http.Error(w, err.Error(), http.StatusNotFound)
		} else {
			http.Error(w, `{"error":"Not found"}`, http.StatusNotFound)
		}
		return
	case errors.Is(err, errUnapproved):
		err = problem.Fail("%w", err).Hint("to approve it: %s", d.caller.Remedy(d.Ecosystem, d.ask))
	}
	d.caller.RefusedPackage(d.ask.String(), err)
	if form := d.Ecosystem.Traits().Mirror.Refusal; form != nil && d.ask.Tool != "" {
		line := fmt.Sprintf("%.2000s", ecosystem.Telling(err))
		refuseWith(w, form(d.ask, line), line)
		return
	}
	refuseAs(w, d.Ecosystem.Traits().Refusals, err)
}
