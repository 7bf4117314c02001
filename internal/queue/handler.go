package queue

import (
	"encoding/xml"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/objects"
)

const (
	pageSize   = 10_000 // names in one answer
	maxUploads = 4      // proposals at a time, since each is held in memory
)

// Handler serves a queue at [Path] to those who [Open] a mirror's address. Whoever mounts it checks their tokens.
// A client can list, read, and add a proposal or a link. It can replace and remove nothing, and add no request in another's name.
func (q *Queue) Handler() http.Handler {
	uploads := make(chan struct{}, maxUploads)
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+Path+"{$}", q.serveList)
	mux.HandleFunc("GET "+Path+"{name}", q.serveFile)
	mux.HandleFunc("PUT "+Path+"{name}", func(w http.ResponseWriter, r *http.Request) {
		if limitOf(r.PathValue("name")) == MaxLink {
			q.takeFile(w, r) // a signature does not wait behind slow uploads
			return
		}
		select {
		case uploads <- struct{}{}:
			defer func() { <-uploads }()
			q.takeFile(w, r)
		case <-r.Context().Done():
		}
	})
	return mux
}

func (q *Queue) serveList(w http.ResponseWriter, r *http.Request) {
	files, err := q.files(r.Context(), r.URL.Query().Get("prefix"))
	if err != nil {
		http.Error(w, "the queue cannot be read", http.StatusBadGateway)
		return
	}
	after := r.URL.Query().Get("continuation-token")
	files = slices.DeleteFunc(files, func(file objects.Listed) bool { return file.Name <= after })
	slices.SortFunc(files, func(a, b objects.Listed) int { return strings.Compare(a.Name, b.Name) })
	page := objects.Listing{Files: files}
	if len(files) > pageSize {
		page = objects.Listing{Files: files[:pageSize], Next: files[pageSize-1].Name}
	}
	w.Header().Set("Content-Type", "application/xml")
	w.Header().Set("Cache-Control", "no-store")
	_ = xml.NewEncoder(w).Encode(page) // the client has gone
}

func (q *Queue) serveFile(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("name")
	if !namePattern().MatchString(name) {
		http.NotFound(w, r)
		return
	}
	content, err := q.read(r.Context(), name)
	switch {
	case errors.Is(err, ErrGarbage):
		http.NotFound(w, r)
	case err != nil:
		http.Error(w, "the queue cannot be read", http.StatusBadGateway)
	default:
		// A stranger wrote it, so no browser may take it for a page of the mirror's.
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		_, _ = w.Write(content) // the client has gone
	}
}

func (q *Queue) takeFile(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("name")
	content, err := io.ReadAll(http.MaxBytesReader(w, r.Body, limitOf(name)))
	switch {
	case err != nil:
		http.Error(w, "the file is too large, or did not arrive whole", http.StatusRequestEntityTooLarge)
	case strings.HasSuffix(name, requestSuffix) || !matches(name, content):
		http.Error(w, "the file is not the proposal or the link that its name stands for", http.StatusBadRequest)
	case q.put(r.Context(), name, content) != nil:
		http.Error(w, "the queue cannot be written", http.StatusBadGateway)
	}
}
