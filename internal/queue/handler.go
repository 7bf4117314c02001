package queue

import (
	"context"
	"encoding/xml"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/provgate/provgate/internal/objects"
	"github.com/provgate/provgate/manifest"
)

const (
	pageSize   = 10_000 // names in one answer
	maxUploads = 4      // proposals at a time, since each is held in memory
	// A mirror takes files until its queue has this much. What an approver has signed may fill as much again.
	fullBytes = 256 << 20
	fullFiles = 20_000
)

// A Vet judges a proposal, or a link to it if that is not nil. It reports whether this is an approver's work that has yet to be
// published, which a full queue still takes. An error keeps the file out.
type Vet func(proposal, link []byte) (signed bool, err error)

// A VetRebuild returns the digests of the artifact that a link is for, or none unless an artifact key has signed it.
type VetRebuild func(link []byte) []manifest.Digest

// An intake takes the files of a mirror's clients.
type intake struct {
	*Queue
	vet        Vet
	vetRebuild VetRebuild
	// mu is held from judging a file until it is stored, so that uploads cannot pass the limits together.
	mu sync.Mutex
}

// Handler serves a queue at [Path] to those who [Open] a mirror's address. Whoever mounts it checks their tokens.
// A client can list, read, and add a proposal, a link or a rebuild.
// It can replace and remove nothing, and add no request in another's name.
func (q *Queue) Handler(vet Vet, vetRebuild VetRebuild) http.Handler {
	in := &intake{Queue: q, vet: vet, vetRebuild: vetRebuild}
	uploads := make(chan struct{}, maxUploads)
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+Path+"{$}", q.serveList)
	mux.HandleFunc("GET "+Path+"{name}", q.serveFile)
	mux.HandleFunc("PUT "+Path+"{name}", func(w http.ResponseWriter, r *http.Request) {
		if limitOf(r.PathValue("name")) == MaxLink {
			in.takeFile(w, r) // a signature does not wait behind slow uploads
			return
		}
		select {
		case uploads <- struct{}{}:
			defer func() { <-uploads }()
			in.takeFile(w, r)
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
	if !namePattern().MatchString(name) && !rebuildPattern().MatchString(name) {
		http.NotFound(w, r)
		return
	}
	// It is passed on unread, since a slow client would keep it in memory. Each reader holds it against its name.
	content, _, err := q.store.Get(r.Context(), name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		http.NotFound(w, r)
	case err != nil:
		http.Error(w, "the queue cannot be read", http.StatusBadGateway)
	default:
		defer content.Close()
		// A stranger wrote it, so no browser may take it for a page of the mirror's.
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		_, _ = io.Copy(w, io.LimitReader(content, limitOf(name)+1)) // the client has gone
	}
}

func (in *intake) takeFile(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("name")
	content, err := io.ReadAll(http.MaxBytesReader(w, r.Body, limitOf(name)))
	switch {
	case err != nil:
		http.Error(w, "the file is too large, or did not arrive whole", http.StatusRequestEntityTooLarge)
	case strings.HasSuffix(name, requestSuffix) || !matches(name, content):
		http.Error(w, "the file is not the proposal or the link that its name stands for", http.StatusBadRequest)
	default:
		if status, reason := in.keep(r.Context(), name, content); status != http.StatusOK {
			http.Error(w, reason, status)
		}
	}
}

func (in *intake) keep(ctx context.Context, name string, content []byte) (status int, reason string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if rebuildPattern().MatchString(name) {
		return in.keepRebuild(ctx, name, content)
	}
	signed, err := in.judge(ctx, name, content)
	if err != nil {
		return http.StatusBadRequest, "it is no proposal, or no approver's signature for one that waits"
	}
	files, err := in.files(ctx, "")
	if err != nil {
		return http.StatusBadGateway, "the queue cannot be read"
	}
	size := int64(len(content))
	for _, file := range files {
		size += file.Size
	}
	room := 1
	if signed {
		room = 2
	}
	if size > int64(room)*fullBytes || len(files) >= room*fullFiles {
		return http.StatusRequestEntityTooLarge, "the queue is full"
	}
	if in.put(ctx, name, content) != nil {
		return http.StatusBadGateway, "the queue cannot be written"
	}
	return http.StatusOK, ""
}

func (in *intake) judge(ctx context.Context, name string, content []byte) (signed bool, err error) {
	if !strings.HasSuffix(name, linkSuffix) {
		return in.vet(content, nil)
	}
	proposal, err := in.Proposal(ctx, name[:IDLength])
	if err != nil {
		return false, err
	}
	return in.vet(proposal, content)
}
