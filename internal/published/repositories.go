package published

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/upstream"
)

// Repositories fetches each repository once, for any number of rebuilds at a time. Its zero value is ready, and must be closed.
type Repositories struct {
	clones   ecosystem.Memo[*upstream.Clone]
	mu       sync.Mutex
	discards []func()
}

// Close removes what was fetched.
func (r *Repositories) Close() {
	for _, discard := range r.discards {
		discard()
	}
}

func (r *Repositories) open(ctx context.Context, s *session.Session, at place) (*upstream.Clone, error) {
	return r.clones.Do(fmt.Sprint(at.hearsay, at.address), func() (*upstream.Clone, error) {
		dir, discard, err := s.Throwaway()
		if err != nil {
			return nil, err
		}
		r.mu.Lock()
		r.discards = append(r.discards, discard)
		r.mu.Unlock()
		if at.local {
			return upstream.Borrow(ctx, at.address, dir)
		}
		s.UI.Notice("fetching %s", ecosystem.WithoutCredentials(at.address))
		return s.Sources.Downloads().Client.Clone(ctx, upstream.Repository(at.address), at.hearsay, dir, s.Policy.Limits.Unpacked)
	})
}

// A place is where to look for a package's source.
type place struct {
	address string
	// named says who has named it. hearsay marks the package's own word, and local a folder.
	named          string
	hearsay, local bool
	// commit and folder are the user's choice, if any.
	commit, folder string
}

// parsePlace reads DIR or URL, with an optional @COMMIT and #FOLDER.
func parsePlace(s *session.Session, given string) (place, error) {
	at := place{address: given, named: "--source"}
	if !filetree.Exists(s.Project.Locate(given)) {
		at.address, at.folder, _ = strings.Cut(strings.TrimPrefix(given, "git+"), "#")
		// An @ before the path belongs to a login.
		_, rest, isURL := strings.Cut(at.address, "://")
		if !isURL {
			rest = at.address
		}
		if sign := strings.LastIndex(rest, "@"); sign > strings.IndexAny(rest, "/:") && (!isURL || sign > strings.Index(rest, "/")) {
			at.commit = rest[sign+1:]
			at.address = strings.TrimSuffix(at.address, rest[sign:])
		}
	}
	dir := s.Project.Locate(strings.TrimPrefix(at.address, "file://"))
	// Only an address is left relative, and no folder that happens to be called so may stand in for it.
	if (!filepath.IsAbs(dir) || !filetree.Exists(dir)) && upstream.Repository(at.address).IsRemote() {
		return at, nil
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return at, problem.Fail("--source %s is no folder, and no repository's address", ecosystem.WithoutCredentials(given))
	}
	at.local = true
	at.address = dir
	for top := dir; top != filepath.Dir(top); top = filepath.Dir(top) {
		if filetree.Exists(top+"/.git") || (filetree.Exists(top+"/HEAD") && filetree.Exists(top+"/objects")) {
			at.address = top
			break
		}
	}
	if below := strings.TrimPrefix(dir, at.address); below != "" {
		at.folder = filepath.Join(below[1:], at.folder)
	}
	return at, nil
}
