package mirror

import (
	_ "embed"
	"errors"
	"html/template"
	"slices"
	"strings"
	"sync"

	"github.com/provgate/provgate/internal/oci"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/manifest"
)

// maxRows keeps the page usable on a mirror that serves very much.
const maxRows = 5000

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

// page shows a client without a token no private package.
func (m *server) page(e *exchange, current *shelf) {
	var data struct {
		Summary   string
		Manifests []pageManifest
		Refusals  []refusal
	}
	data.Summary = text.Count(current.served, "manifest")
	rows := 0
	for _, entry := range current.manifests {
		if entry.Ecosystem == oci.Name && e.client == "" && current.gallery.isPrivate(entry.Packages[0].Name) {
			continue // its name is the manifest's
		}
		shown := pageManifest{shelved: entry}
		seen := map[string]bool{}
		for _, p := range entry.Packages {
			if p.Metadata || seen[p.Release()] {
				continue
			}
			seen[p.Release()] = true
			provenance, _ := p.Find(manifest.Attested)
			private := e.client == "" && entry.Ecosystem != oci.Name && current.sections[entry.Ecosystem].private[p.Name]
			if private || rows >= maxRows {
				shown.Hidden++
				if private && shown.Refusal != nil {
					shown.Refusal = errHidden
				}
				continue
			}
			rows++
			shown.Rows = append(shown.Rows, pageRow{p.String(), strings.Join(policy.EvidenceKinds(*p), ", "), provenance.Repository})
		}
		if rows < maxRows || len(shown.Rows) > 0 {
			data.Manifests = append(data.Manifests, shown)
		}
	}
	m.stats.mu.Lock()
	data.Refusals = slices.DeleteFunc(slices.Clone(m.stats.refusals), func(r refusal) bool { return r.private && e.client == "" })
	m.stats.mu.Unlock()
	slices.Reverse(data.Refusals)
	e.Header().Set("Content-Type", "text/html; charset=utf-8")
	e.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'")
	e.Header().Set("Cache-Control", "no-store")
	_ = pageTemplate().Execute(e, data) // it fails only if the client has left
}

var errHidden = errors.New("refused")
