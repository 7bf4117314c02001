// Package gc frees the disk space that no run has used for a while.
//
// Call [Collect]. It removes only what can be fetched or made again, and spares whatever a run has locked, so it is
// safe beside running commands.
package gc

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/treestore"
)

// Collected counts what Collect removed.
type Collected struct {
	treestore.CollectReport
	Homes int `json:"homes"`
}

// Collect removes the snapshots, artifacts and private homes that no run has used for the given time.
func Collect(s *session.Session, unusedFor time.Duration) (c Collected, err error) {
	if c.CollectReport, err = s.Store.Collect(unusedFor); err != nil {
		return c, err
	}
	if c.Homes, err = removeIdle(s, s.Dirs.Homes(), unusedFor); err != nil {
		return c, err
	}
	if _, err = removeIdle(s, s.Dirs.Throwaway(), 0); err != nil {
		return c, err
	}
	for _, eco := range all.Ecosystems {
		if !eco.Traits().Disposable {
			continue
		}
		if _, err = removeIdle(s, s.Dirs.Indexes(eco.Name()), unusedFor); err != nil {
			return c, err
		}
	}
	if _, err = removeIdle(s, s.Dirs.Advisories(), unusedFor); err != nil {
		return c, err
	}
	if _, err = removeIdle(s, s.Dirs.Verdicts(), unusedFor); err != nil {
		return c, err
	}
	_, err = removeIdle(s, s.Dirs.Lookups(), unusedFor)
	return c, err
}

// removeIdle spares what a run has locked.
func removeIdle(s *session.Session, dir string, unusedFor time.Duration) (removed int, err error) {
	entries, _ := os.ReadDir(dir) // it may never have been needed
	for _, entry := range entries {
		if info, err := entry.Info(); err != nil || time.Since(info.ModTime()) < unusedFor {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		lock, err := durable.Lock(path, durable.Exclusive|durable.NoWait)
		if err != nil {
			continue
		}
		// Tools trust their caches, so a crash must not leave half a home. Only a disk too full for this is emptied in place.
		retired := filepath.Join(s.Dirs.Throwaway(), rand.Text())
		if entry.IsDir() && os.MkdirAll(s.Dirs.Throwaway(), 0o700) == nil && os.Rename(path, retired) == nil {
			path = retired
		}
		if err := errors.Join(durable.RemoveAll(path), lock.Close()); err != nil {
			return removed, err
		}
		removed++
	}
	return removed, nil
}
