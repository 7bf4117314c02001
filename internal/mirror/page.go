package mirror

import (
	_ "embed"
	"errors"
	"fmt"
	"html/template"
	"net/http"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/provgate/provgate/internal/oci"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/manifest"
)

// maxRows keeps the page usable on a mirror that serves very much.
const maxRows = 5000

// maxQuery is in characters.
const maxQuery = 200

//go:embed page.html
var pageSource string

var pageTemplate = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("page").Funcs(template.FuncMap{"line": text.Line}).Parse(pageSource))
})

type pageRow struct{ Package, Evidence, Repository string }

type pageManifest struct {
	shelved
	Rows   []pageRow
	Hidden int
}

type pageData struct {
	Summary, Query string
	// Queue is nil if the mirror has none.
	Queue     *pageQueue
	Refusals  []refusal
	Manifests []pageManifest
	// Cut says that there are more than maxRows.
	Cut bool
}

// A search is words in lower case, all of which a text must have.
type search []string

func (s search) finds(texts ...string) bool {
	if len(s) == 0 {
		return true
	}
	whole := strings.ToLower(strings.Join(texts, " "))
	return !slices.ContainsFunc(s, func(word string) bool { return !strings.Contains(whole, word) })
}

// A listing puts manifests on a page. What a client may not see is not searched either, or a match would give it away.
type listing struct {
	shelf    *shelf
	hasToken bool
	search   search
	rows     int
	// found holds the search's verdict on each package, which many manifests may share.
	found map[*manifest.Package]bool
}

func (l *listing) isHidden(entry shelved, p *manifest.Package) bool {
	switch {
	case l.hasToken:
		return false
	case entry.Ecosystem == oci.Name:
		return l.shelf.gallery.isPrivate(entry.Packages[0].Name)
	}
	return l.shelf.sections[entry.Ecosystem].private[p.Name]
}

func (l *listing) finds(p *manifest.Package) bool {
	verdict, known := l.found[p]
	if !known {
		verdict = l.search.finds(p.String(), p.PURL)
		l.found[p] = verdict
	}
	return verdict
}

// show reports whether the manifest belongs on the page. One with only private packages does not: it may be named after them.
func (l *listing) show(entry shelved) (pageManifest, bool) {
	shown := pageManifest{shelved: entry}
	whole := l.search.finds(entry.Name)
	seen := map[string]bool{}
	for _, p := range entry.Packages {
		hidden := l.isHidden(entry, p)
		if hidden && shown.Refusal != nil {
			shown.Refusal = errHidden
		}
		if p.Metadata || (!whole && (hidden || !l.finds(p))) || seen[p.Release()] {
			continue
		}
		seen[p.Release()] = true
		if hidden || l.rows >= maxRows {
			shown.Hidden++
			continue
		}
		l.rows++
		provenance, _ := p.Find(manifest.Attested)
		shown.Rows = append(shown.Rows, pageRow{p.String(), strings.Join(policy.EvidenceKinds(*p), ", "), provenance.Repository})
	}
	return shown, len(shown.Rows) > 0 || (whole && len(entry.Packages) == 0)
}

// page shows a client without a token no private package.
func (m *server) page(e *exchange, r *http.Request, current *shelf) {
	data := pageData{Summary: text.Count(current.served, "manifest"), Query: r.URL.Query().Get("q")}
	if utf8.RuneCountInString(data.Query) > maxQuery {
		http.Error(e, fmt.Sprintf("provgate: a search has at most %d characters", maxQuery), http.StatusBadRequest)
		return
	}
	wanted := search(strings.Fields(strings.ToLower(data.Query)))
	approved := listing{shelf: current, hasToken: e.client != "", search: wanted, found: map[*manifest.Package]bool{}}
	for _, entry := range current.manifests {
		if approved.rows >= maxRows {
			data.Cut = true
			break
		}
		if shown, belongs := approved.show(entry); belongs {
			data.Manifests = append(data.Manifests, shown)
		}
	}
	if current.queue != nil {
		data.Queue = m.board.show(r.Context(), current.queue, e, wanted)
	}
	m.stats.mu.Lock()
	data.Refusals = slices.Clone(m.stats.refusals)
	m.stats.mu.Unlock()
	data.Refusals = slices.DeleteFunc(data.Refusals, func(r refusal) bool { return (r.private && e.client == "") || !wanted.finds(r.Reason) })
	slices.Reverse(data.Refusals)
	e.Header().Set("Content-Type", "text/html; charset=utf-8")
	e.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'")
	e.Header().Set("Cache-Control", "no-store")
	_ = pageTemplate().Execute(e, data) // it fails only if the client has left
}

var errHidden = errors.New("refused")
