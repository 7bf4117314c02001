// Package treestore is the content-addressed store.
//
//	blobs/   artifacts as they were fetched, named by digest
//	units/   each blob unpacked once, as numbered files and an index of their names
//	trees/   snapshots: hard links into units, named by the digest of their index
//	refs/    which snapshot a verified manifest gives on a platform
//	tmp/     work in progress
//
// Everything is built in tmp and appears by one rename. Nothing is synced as it
// is written, which would dominate an install. Instead a marker in unsynced/
// names the current boot, and the first Open after a power loss rehashes
// whatever is newer than that marker.
//
// Anyone may add content, because its name proves what it is. Composing or finding
// a snapshot, and opening a blob to hand it out, take a [manifest.Verified].
// The exception is a snapshot that holds no package, such as a compiled standard library.
//
// Writers share a lock on the store, and [Store.Collect] takes it alone. An open
// [Snapshot] locks its folder, which keeps it and its blobs from collection,
// and from being made into its successor: see [Draft.Follow].
package treestore

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/provgate/provgate/internal/durable"
)

const (
	formatVersion = 1

	blobsDir     = "blobs"
	unitsDir     = "units"
	snapshotsDir = "trees"
	refsDir      = "refs"
	tmpDir       = "tmp"
	unsyncedDir  = "unsynced"

	// By this time after a write, the kernel has flushed it, so a sync costs little.
	syncAfter = 2 * time.Minute
)

// A Store may be used by several goroutines and processes at once.
type Store struct {
	Units   *Units
	dir     string
	holders *holders
}

// Open opens the store in dir, creating it if needed.
func Open(dir string) (*Store, error) {
	if err := durable.Format(dir, formatVersion); err != nil {
		return nil, err
	}
	s := &Store{Units: &Units{dir: filepath.Join(dir, unitsDir)}, dir: dir, holders: &holders{}}
	markers, err := os.ReadDir(s.path(unsyncedDir))
	if errors.Is(err, fs.ErrNotExist) {
		for _, sub := range []string{blobsDir, unitsDir, snapshotsDir, refsDir, tmpDir, unsyncedDir} {
			if err = os.MkdirAll(s.path(sub), 0o700); err != nil {
				break
			}
		}
	}
	if err != nil {
		return nil, err
	}
	for _, marker := range markers {
		if err := s.settle(marker); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (s *Store) path(parts ...string) string {
	return filepath.Join(append([]string{s.dir}, parts...)...)
}

// settle clears a marker: after a check if the machine has restarted since, else when it is cheap.
func (s *Store) settle(marker fs.DirEntry) error {
	info, err := marker.Info()
	if err != nil {
		return ignoreMissing(err)
	}
	restarted := marker.Name() != bootID()
	how := durable.Exclusive
	if !restarted {
		if time.Since(info.ModTime()) < syncAfter {
			return nil
		}
		how |= durable.NoWait
	}
	lock, err := durable.Lock(s.dir, how)
	if errors.Is(err, durable.ErrBusy) {
		return nil
	}
	if err != nil {
		return err
	}
	defer lock.Close()
	if restarted {
		if _, err := s.check(info.ModTime().Add(-time.Minute)); err != nil {
			return err
		}
	}
	if err := syncFilesystem(lock); err != nil {
		return err
	}
	return ignoreMissing(os.Remove(s.path(unsyncedDir, marker.Name())))
}

// publish renames finished work into place. Losing to an identical copy is success.
func publish(staged, final string) error {
	if err := os.Rename(staged, final); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
