package treestore

import (
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/provgate/provgate/manifest"
)

// Units finds the blobs that have been unpacked.
type Units struct {
	// Keep keeps the index of each in memory once it has been read. It is for a command that serves one project, and is set
	// before the store is used.
	Keep bool

	dir  string
	kept sync.Map // by folder
}

// Find is [Store.Unpack] for a blob that has been unpacked, and fails for any other.
func (u *Units) Find(d manifest.Digest, rules string) (*Unit, error) {
	dir := u.path(d, rules)
	// It may have been collected while the store was not held.
	if kept, isKept := u.kept.Load(dir); isKept && unix.Access(dir, unix.F_OK) == nil {
		return kept.(*Unit), nil
	}
	entries, err := readIndex(dir)
	if err != nil {
		return nil, err
	}
	return u.opened(dir, d, entries), nil
}

func (u *Units) path(d manifest.Digest, rules string) string {
	return filepath.Join(u.dir, fileName(d+"."+manifest.Digest(rules)))
}

func (u *Units) opened(dir string, blob manifest.Digest, entries []entry) *Unit {
	unit := &Unit{dir: dir, blob: blob, entries: entries, numbers: make(map[string]int, len(entries))}
	for i, e := range entries {
		unit.numbers[e.path] = i
	}
	if u.Keep {
		u.kept.Store(dir, unit)
	}
	return unit
}
