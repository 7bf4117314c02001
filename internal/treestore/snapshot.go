package treestore

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/manifest"
)

const (
	rootDir  = "root"
	usesFile = "uses"
)

// A Snapshot is an immutable folder. It is safe from collection until it is closed.
type Snapshot struct {
	ref  ref
	dir  string
	lock *os.File
	// tidying is that of its assembly, if it has just had one.
	tidying *sync.WaitGroup
}

type ref struct {
	Digest manifest.Digest `json:"tree"`
	Mounts []string        `json:"mounts"`
}

// Digest covers the snapshot's paths, contents, modes and link targets.
func (s *Snapshot) Digest() manifest.Digest { return s.ref.Digest }

// Dir returns the snapshot's root, which stands for the lockfile's folder. Its
// files are shared with other snapshots: mount them read-only, or copy them.
func (s *Snapshot) Dir() string { return filepath.Join(s.dir, rootDir) }

// Mounts returns the folders under Dir that belong at the same paths in the project.
func (s *Snapshot) Mounts() []string { return slices.Clone(s.ref.Mounts) }

// Close releases the snapshot.
func (s *Snapshot) Close() error {
	s.tidying.Wait()
	return s.lock.Close()
}

func (s *Store) refPath(m *manifest.Verified, variant string) (string, error) {
	if m == nil || m.Digest() == "" {
		return "", fmt.Errorf("%w a manifest that was never verified", manifest.ErrRefused)
	}
	return s.path(refsDir, sumOf([]byte(string(m.Digest())+" "+variant))), nil
}

// Find opens the snapshot that was composed for m and variant, which names
// every other input, such as the platform. If there is none, the error matches fs.ErrNotExist.
func (s *Store) Find(m *manifest.Verified, variant string) (*Snapshot, error) {
	refPath, err := s.refPath(m, variant)
	if err != nil {
		return nil, err
	}
	return s.find(refPath)
}

// FindUnpinned is Find for a snapshot that holds no package, and so belongs to no manifest.
func (s *Store) FindUnpinned(variant string) (*Snapshot, error) {
	return s.find(s.path(refsDir, unpinnedRef(variant)))
}

// unpinnedRef differs from the name of any manifest's ref, which is made from text that starts with a digest.
func unpinnedRef(variant string) string { return sumOf([]byte("unpinned " + variant)) }

func (s *Store) find(refPath string) (*Snapshot, error) {
	r, err := readRef(refPath)
	if err != nil {
		return nil, err
	}
	return s.open(r)
}

func readRef(path string) (r ref, err error) {
	raw, err := os.ReadFile(path)
	if err == nil && (json.Unmarshal(raw, &r) != nil || r.Digest == "") {
		err = fs.ErrNotExist // a ref is only a shortcut, so a torn one is composed again
	}
	return r, err
}

func (s *Store) open(r ref) (*Snapshot, error) {
	dir := s.path(snapshotsDir, r.Digest.Hex())
	lock, err := durable.Lock(dir, durable.Shared)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	_ = os.Chtimes(filepath.Join(dir, usesFile), now, now) // at worst it is collected early
	return &Snapshot{ref: r, dir: dir, lock: lock, tidying: new(sync.WaitGroup)}, nil
}

// Compose builds the snapshot that describe fills in and records it for m and
// variant. The store is held meanwhile. Only artifacts that m pins can be linked.
func (s *Store) Compose(m *manifest.Verified, variant string, describe func(*Draft) error) (*Snapshot, error) {
	refPath, err := s.refPath(m, variant)
	if err != nil {
		return nil, err
	}
	return s.compose(refPath, m.Pins, describe)
}

// ComposeUnpinned is Compose for what FindUnpinned finds. No artifact can be linked.
func (s *Store) ComposeUnpinned(variant string, describe func(*Draft) error) (*Snapshot, error) {
	return s.compose(s.path(refsDir, unpinnedRef(variant)), func(manifest.Digest) bool { return false }, describe)
}

func (s *Store) compose(refPath string, pins func(manifest.Digest) bool, describe func(*Draft) error) (*Snapshot, error) {
	hold, err := s.write()
	if err != nil {
		return nil, err
	}
	defer hold.Close()
	draft := &Draft{at: map[string]*node{}, uses: map[string]bool{}, pins: pins}
	if err := describe(draft); err != nil {
		return nil, err
	}
	nodes, err := draft.sorted()
	if err != nil {
		return nil, err
	}
	index := encodeEach(func(yield func(entry) bool) {
		for _, n := range nodes {
			if !yield(n.entry) {
				return
			}
		}
	})
	r := ref{Digest: manifest.Sum(index), Mounts: draft.mounts}

	tidying := new(sync.WaitGroup)
	snapshot, err := assembly{s, draft, r, index, tidying}.finish(refPath)
	if err != nil {
		tidying.Wait()
		return nil, err
	}
	snapshot.tidying = tidying
	return snapshot, nil
}
