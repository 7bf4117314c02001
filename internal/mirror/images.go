package mirror

import (
	"encoding/json"
	"fmt"
	"net/http"
	"sync"

	"github.com/provgate/provgate/internal/fetch"
	"github.com/provgate/provgate/internal/gate"
	"github.com/provgate/provgate/internal/oci"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/manifest"
)

// A gallery is a shelf's images.
type gallery struct {
	*gate.Images
	fetcher   *fetch.Fetcher
	approvals []gate.Stock
	withdrawn map[string]error
	// private says whether a repository takes a token. A credential helper may be slow, so it is asked on first use.
	private map[string]func() bool
}

func (g *gallery) add(verified *manifest.Verified, entry shelved, blobs *blobs) {
	repository := entry.Packages[0].Name
	if g.private[repository] == nil {
		g.private[repository] = sync.OnceValue(func() bool { return upstream.HasLogin(repository) })
	}
	if entry.Refusal != nil {
		g.withdrawn[entry.Name] = entry.Refusal
		return
	}
	g.approvals = append(g.approvals, blobs.stock(verified, g.fetcher))
}

func (g *gallery) isPrivate(repository string) bool {
	return g.private[repository] != nil && g.private[repository]()
}

func (g *gallery) deliver(e *exchange, r *http.Request) {
	e.ecosystem = oci.Name
	e.name = g.Mirrored(r)
	e.private = g.isPrivate(e.name)
	if e.admitted() {
		g.Deliver(e, r, e.name, e)
	}
}

const tokenPath = "/v2/token"

// logIn reports whether it has answered. Docker and skopeo send a password only if their first request is challenged,
// and go on without one only under the bearer scheme. So each is handed back the token that it has, or a worthless one.
func (m *server) logIn(e *exchange, r *http.Request) bool {
	switch {
	case m.TokenFile == "":
		return false
	case r.URL.Path == "/v2/" && r.Header.Get("Authorization") == "":
		e.Header().Set("Www-Authenticate", fmt.Sprintf("Bearer realm=%q", m.baseOf(r)+tokenPath))
		http.Error(e, "provgate: ask the realm for a token", http.StatusUnauthorized)
	case r.URL.Path == tokenPath:
		token := "anonymous"
		_, password, _ := r.BasicAuth()
		if e.client != "" {
			token = password
		}
		e.Header().Set("Cache-Control", "no-store")
		e.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(e).Encode(map[string]string{"token": token}) // a client that left needs no answer
	default:
		return false
	}
	return true
}
