package approve

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/statedir"
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/manifest"
)

const historyVersion = 1

// A history is all that has been approved, folded into one file so that an
// approval need not read every manifest. Only FirstSeen cannot be rebuilt from
// the trust repository.
type history struct {
	Version   int                           `json:"version"`
	Manifests map[string]pastManifest       `json:"manifests"` // by key
	Packages  map[string]pastPackage        `json:"packages"`  // by purl, as last approved
	FirstSeen map[manifest.Digest]time.Time `json:"firstSeen"`

	dir      string
	readOnly bool
	mu       sync.Mutex // guards FirstSeen and dirty
	dirty    bool
	byName   map[string][]pastPackage
	// names holds approvedNames by ecosystem, since a mirror describes many requests with one history.
	names ecosystem.Memo[map[string]string]
}

type pastManifest struct {
	Digest  manifest.Digest `json:"digest"`
	Name    string          `json:"name"`
	Created time.Time       `json:"created"`
}

type pastPackage struct {
	manifest.Package
	Ecosystem string    `json:"ecosystem"`
	Approved  time.Time `json:"approved"`
}

func (h *history) path() string { return filepath.Join(h.dir, "approved.json") }

func loadHistory(dir string, repo *trust.Repository) (*history, error) {
	h := &history{dir: dir}
	raw, err := os.ReadFile(h.path())
	if err == nil {
		err = json.Unmarshal(raw, h)
	}
	if (err != nil && !errors.Is(err, fs.ErrNotExist)) || h.Version > historyVersion {
		if err := durable.CheckVersion(h.path(), raw, historyVersion); err != nil {
			return nil, err
		}
		return nil, problem.Fail("reading %s: %w", h.path(), err).Hint("deleting it loses only first-seen times")
	}
	keys, err := repo.Keys()
	if err != nil {
		return nil, err
	}
	// A manifest that is gone means another trust repository, whose approvals these are not.
	foreign := h.Manifests == nil
	for key := range h.Manifests {
		foreign = foreign || keys[key] == ""
	}
	if foreign {
		h.Version = historyVersion
		h.Manifests = map[string]pastManifest{}
		h.Packages = map[string]pastPackage{}
	}
	if h.FirstSeen == nil {
		h.FirstSeen = map[manifest.Digest]time.Time{}
	}
	for key, digest := range keys {
		if h.Manifests[key].Digest == digest {
			continue
		}
		m, err := repo.Approved(key)
		if errors.Is(err, manifest.ErrTooFewApprovers) && repo.Team() {
			continue
		}
		if err != nil {
			return nil, err
		}
		h.Manifests[key] = pastManifest{digest, m.Name, m.Created}
		h.dirty = true
		for _, p := range m.Packages {
			if !h.Packages[p.PURL].Approved.After(m.Created) {
				h.Packages[p.PURL] = pastPackage{p, m.Ecosystem, m.Created}
			}
		}
	}
	h.byName = map[string][]pastPackage{}
	for _, p := range h.Packages {
		if p.Source != "" {
			h.byName[p.Ecosystem+"/"+p.Name] = append(h.versions(p.Ecosystem, p.Name), p)
		}
	}
	return h, nil
}

// save may overwrite a concurrent approval's, which at worst restarts a first-seen clock.
func (h *history) save() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.dirty || h.readOnly {
		return nil
	}
	raw, err := json.Marshal(h)
	if err != nil {
		return err
	}
	err = durable.WriteFile(h.path(), raw, 0o600)
	h.dirty = err != nil
	return err
}

// versions returns the approved registry releases of a name.
func (h *history) versions(ecosystem, name string) []pastPackage { return h.byName[ecosystem+"/"+name] }

// firstSeen starts the clock for bytes that it has not seen.
func (h *history) firstSeen(d manifest.Digest, now time.Time) time.Time {
	h.mu.Lock()
	defer h.mu.Unlock()
	if _, seen := h.FirstSeen[d]; !seen {
		h.FirstSeen[d] = now
		h.dirty = true
	}
	return h.FirstSeen[d]
}

func ecosystemOf(key string) string {
	name, _, _ := strings.Cut(key, "-")
	return name
}

// lastKeyPath notes the last approval in a folder, among those whose keys have that ecosystem.
func lastKeyPath(historyDir, lockDir, ecosystem string) string {
	return filepath.Join(historyDir, "last", ecosystem+"-"+statedir.Name(lockDir))
}

// lastKey returns what is noted there, or "".
func lastKey(historyDir, lockDir, ecosystem string) string {
	key, _ := os.ReadFile(lastKeyPath(historyDir, lockDir, ecosystem)) // it is only a hint
	return string(key)
}
