// Package snapshots opens provgate's store of immutable, content-addressed trees.
//
// The store is the folder "store" in $PROVGATE_HOME, or else in provgate's cache
// folder. Any number of programs may use it at once. Only package materialize
// adds a tree to it, and only for a verified manifest.
package snapshots

import (
	"github.com/provgate/provgate/internal/statedir"
	"github.com/provgate/provgate/internal/treestore"
	"github.com/provgate/provgate/manifest"
)

// A Store may be used by several goroutines.
type Store treestore.Store

// Open opens the store in dir, creating it if needed.
func Open(dir string) (*Store, error) {
	store, err := treestore.Open(dir)
	return (*Store)(store), err
}

// OpenDefault opens the store that the provgate command would use for this user.
func OpenDefault() (*Store, error) {
	dirs, err := statedir.Find()
	if err != nil {
		return nil, err
	}
	return Open(dirs.Store())
}

// Check rehashes the whole store, and names what was damaged. That is taken out, to be rebuilt when it is next needed.
func (s *Store) Check() (damage []string, err error) {
	report, err := (*treestore.Store)(s).Check()
	return report.Damage, err
}

// A Snapshot is one tree. It is safe from collection until it is closed.
type Snapshot treestore.Snapshot

// Digest covers the tree's paths, contents, modes and link targets, and is the same on every machine.
func (s *Snapshot) Digest() manifest.Digest { return (*treestore.Snapshot)(s).Digest() }

// Dir returns the tree's root, which stands for the lockfile's folder. Its
// files are shared with other snapshots: mount them read-only, or copy them.
func (s *Snapshot) Dir() string { return (*treestore.Snapshot)(s).Dir() }

// Mounts returns the folders under Dir that belong at the same paths in the project.
func (s *Snapshot) Mounts() []string { return (*treestore.Snapshot)(s).Mounts() }

// Close releases the snapshot.
func (s *Snapshot) Close() error { return (*treestore.Snapshot)(s).Close() }
