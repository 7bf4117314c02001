package treestore

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/provgate/provgate/internal/durable"
)

// A CollectReport counts what Collect removed, and the snapshots it kept because a run has them open.
type CollectReport struct {
	Blobs int `json:"blobs"`
	Units int `json:"units"`
	Trees int `json:"trees"`
	InUse int `json:"inUse"`
}

// Collect removes the snapshots that nobody has used for the given time, and the
// blobs and units as old that no remaining snapshot needs. It waits for writers.
func (s *Store) Collect(unusedFor time.Duration) (report CollectReport, err error) {
	lock, err := durable.Lock(s.dir, durable.Exclusive)
	if err != nil {
		return report, err
	}
	defer lock.Close()
	idle := func(path string) bool {
		info, err := os.Stat(path)
		return err != nil || time.Since(info.ModTime()) >= unusedFor
	}

	needed := map[string]bool{}
	err = s.each(snapshotsDir, func(dir string) error {
		if idle(filepath.Join(dir, usesFile)) {
			if err := s.remove(dir); !errors.Is(err, durable.ErrBusy) {
				report.Trees++
				return err
			}
			report.InUse++
		}
		uses, err := os.ReadFile(filepath.Join(dir, usesFile))
		for use := range strings.FieldsSeq(string(uses)) {
			needed[s.path(use)] = true
		}
		return ignoreMissing(err)
	})
	if err != nil {
		return report, err
	}
	unneeded := func(count *int) func(string) error {
		return func(path string) error {
			if needed[path] || !idle(path) {
				return nil
			}
			*count++
			return s.remove(path)
		}
	}
	return report, errors.Join(
		s.each(unitsDir, unneeded(&report.Units)),
		s.each(blobsDir, unneeded(&report.Blobs)),
		s.each(refsDir, func(path string) error {
			if r, err := readRef(path); err == nil {
				if _, err := os.Stat(s.path(snapshotsDir, r.Digest.Hex())); err == nil {
					return nil
				}
			}
			return os.Remove(path)
		}),
		s.each(tmpDir, func(path string) error {
			if err := s.remove(path); !errors.Is(err, durable.ErrBusy) {
				return err
			}
			return nil // a damaged snapshot that is still mounted
		}),
	)
}

func (s *Store) each(sub string, do func(path string) error) error {
	items, err := os.ReadDir(s.path(sub))
	for _, item := range items {
		if err := do(s.path(sub, item.Name())); err != nil {
			return err
		}
	}
	return err
}

// remove deletes an item unless a run has it locked.
func (s *Store) remove(path string) error {
	lock, err := durable.Lock(path, durable.Exclusive|durable.NoWait)
	if err != nil {
		return err
	}
	defer lock.Close()
	retired, err := s.retire(path)
	if err != nil {
		return err
	}
	return durable.RemoveAll(retired)
}
