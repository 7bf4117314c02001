package gate

import (
	"compress/gzip"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/upstream"
)

// GitHost is where a sandbox's git asks for what it would fetch over ssh or its own protocol. The path is the rest of that address.
const GitHost = "git.provgate.invalid"

// Repositories are those that a gate may hand out. Both ways to ask return ErrUnknownRepository for any other.
type Repositories interface {
	// Open returns a copy of one, and the packages that it holds.
	Open(context.Context, upstream.Repository) (repository *upstream.Copy, purls []string, err error)
	// Hosted returns a file of a hosting service, or ErrAbsent to have the tool use git. The gate closes it if it can.
	Hosted(ctx context.Context, file upstream.HostedFile, address string) (purl string, content io.ReadSeeker, err error)
	Close()
}

// ErrUnknownRepository leaves a request to the rest of the gate.
var ErrUnknownRepository = errors.New("no approved manifest pins a commit of it")

// mostFetchBytes bounds the list of what a client wants and has.
const mostFetchBytes = 16 << 20

// A gitService answers one request, if that is about one of the gate's repositories.
type gitService struct {
	gate   *Gate
	w      http.ResponseWriter
	r      *http.Request
	to     policy.Endpoint
	caller Caller
}

// standsIn reports whether the gate answers in a host's place. A program with a grant gets the real repository.
func (s gitService) standsIn() bool {
	if s.gate.Repositories == nil {
		return false
	}
	_, denial := s.gate.decide(s.caller, s.to)
	return denial != nil || s.to.Host == GitHost
}

// serveFetch speaks git's smart protocol.
func (s gitService) serveFetch() (handled bool) {
	folder, asksForRefs := strings.CutSuffix(s.r.URL.Path, "/info/refs")
	service := s.r.URL.Query().Get("service")
	if !asksForRefs {
		at := max(strings.LastIndex(folder, "/"), 0)
		service = strings.TrimPrefix(folder[at:], "/")
		folder = folder[:at]
	}
	isGit := (service == "git-upload-pack" || service == "git-receive-pack") && asksForRefs == isRead(s.r)
	if !isGit || !s.standsIn() {
		return false
	}
	address := upstream.Repository(s.to.String() + folder)
	if s.to.Host == GitHost {
		address = upstream.Repository(strings.TrimPrefix(folder, "/"))
	}
	repository, purls, err := s.gate.Repositories.Open(s.gate.ctx, address)
	switch {
	case errors.Is(err, ErrUnknownRepository) && s.to.Host != GitHost:
		return false
	case errors.Is(err, ErrUnknownRepository):
		s.refuse(address, problem.Refuse("the repository %s: %w", address, err))
	case err != nil:
		s.refuse(address, err)
	case service != "git-upload-pack":
		s.refuse(address, problem.Refuse("a push to %s: the gate only hands commits out", address.Key()).Hint("push from outside the sandbox"))
	case asksForRefs:
		s.w.Header().Set("Content-Type", "application/x-git-upload-pack-advertisement")
		_ = repository.Advertise(s.r.Context(), s.w) // git notices an answer that breaks off
	default:
		for _, purl := range purls {
			s.caller.Fetched(purl)
		}
		s.upload(repository)
	}
	return true
}

func (s gitService) upload(repository *upstream.Copy) {
	request := io.Reader(s.r.Body)
	if s.r.Header.Get("Content-Encoding") == "gzip" {
		var err error
		if request, err = gzip.NewReader(request); err != nil {
			http.Error(s.w, err.Error(), http.StatusBadRequest)
			return
		}
	}
	_ = http.NewResponseController(s.w).EnableFullDuplex() // HTTP/1.1 supports it
	s.w.Header().Set("Content-Type", "application/x-git-upload-pack-result")
	_ = repository.Upload(s.r.Context(), io.LimitReader(request, mostFetchBytes), s.w) // git notices an answer that breaks off
}

// serveHosted answers a tool that takes a hosting service's shortcuts.
func (s gitService) serveHosted() (handled bool) {
	address := s.to.String() + s.r.URL.RequestURI()
	file, isHosted := upstream.HostedFileAt(address)
	if !isHosted || !isRead(s.r) || !s.standsIn() {
		return false
	}
	purl, content, err := s.gate.Repositories.Hosted(s.gate.ctx, file, address)
	switch {
	case errors.Is(err, ErrUnknownRepository):
		return false
	case errors.Is(err, ErrAbsent):
		http.NotFound(s.w, s.r)
	case err != nil:
		s.refuse(file.Repository, err)
	default:
		if closer, can := content.(io.Closer); can {
			defer closer.Close()
		}
		if purl != "" {
			s.caller.Fetched(purl)
		}
		s.w.Header().Set("Content-Type", opaque)
		http.ServeContent(s.w, s.r, "", time.Time{}, content)
	}
	return true
}

func (s gitService) refuse(repository upstream.Repository, reason error) {
	s.caller.RefusedPackage(string(repository), reason)
	refuseAs(s.w, ecosystem.PlainText, reason)
}
