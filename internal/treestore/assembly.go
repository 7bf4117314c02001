package treestore

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// An assembly brings a sorted draft into the store, which is held meanwhile.
type assembly struct {
	store *Store
	draft *Draft
	ref   ref
	index []byte
	// tidying deletes what is left over, while the snapshot is in use already.
	tidying *sync.WaitGroup
}

// finish opens the snapshot, after making it if the store lacks it, and records it at refPath.
func (a assembly) finish(refPath string) (*Snapshot, error) {
	// One that has been composed before was taken out for its successor, or collected. If two projects kept taking
	// each other's, neither would ever start warm.
	_, err := os.Lstat(refPath)
	mayRevise := errors.Is(err, fs.ErrNotExist)
	snapshot, err := a.store.open(a.ref)
	// One that is there already stays out of the series: an earlier release may have given its path out, and left no mark.
	isNew := errors.Is(err, fs.ErrNotExist)
	// Until it is open, another project may take it out again.
	for errors.Is(err, fs.ErrNotExist) {
		if err := a.assemble(mayRevise); err != nil {
			return nil, err
		}
		mayRevise = false
		snapshot, err = a.store.open(a.ref)
	}
	if err != nil {
		return nil, err
	}
	if isNew && a.draft.inSeries() {
		err = a.writeRef(a.seriesPath())
	}
	if err := cmp.Or(err, a.writeRef(refPath)); err != nil {
		return nil, errors.Join(err, snapshot.Close())
	}
	return snapshot, nil
}

// assemble makes the tree, and publishes it.
func (a assembly) assemble(mayRevise bool) error {
	hold, err := a.store.Hold()
	if err != nil {
		return err
	}
	staged, err := os.MkdirTemp(a.store.path(tmpDir), "tree-")
	if err != nil {
		return errors.Join(err, hold.Close())
	}
	defer a.tidying.Go(func() {
		defer hold.Close()
		_ = os.RemoveAll(staged) // Collect sweeps what this misses
	})
	dir := filepath.Join(staged, "tree")
	uses := strings.Join(slices.Sorted(maps.Keys(a.draft.uses)), "\n")
	if err := errors.Join(
		os.Mkdir(dir, 0o755),
		os.WriteFile(filepath.Join(dir, indexFile), a.index, 0o600),
		os.WriteFile(filepath.Join(dir, usesFile), []byte(uses), 0o600),
	); err != nil {
		return err
	}
	root := filepath.Join(dir, rootDir)
	// Revising is only a shortcut. If the disk is why it failed, building reports that.
	if !mayRevise || a.revise(root, filepath.Join(staged, "old")) != nil {
		if err := build(root, a.draft.nodes); err != nil {
			return err
		}
	}
	return publish(dir, a.store.path(snapshotsDir, a.ref.Digest.Hex()))
}

func (a assembly) writeRef(path string) error {
	raw, err := json.Marshal(a.ref)
	if err != nil {
		return err
	}
	staged := a.store.path(tmpDir, "ref-"+rand.Text())
	defer os.Remove(staged)
	if err := os.WriteFile(staged, raw, 0o600); err != nil {
		return err
	}
	return os.Rename(staged, path)
}
