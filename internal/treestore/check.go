package treestore

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/manifest"
)

// A CheckReport says what Check looked at and what it took out.
type CheckReport struct {
	Blobs  int      `json:"blobs"`
	Units  int      `json:"units"`
	Trees  int      `json:"trees"`
	Damage []string `json:"damage"`
}

// Check rehashes the whole store and takes out whatever is damaged, to be
// rebuilt from the blobs, or fetched, when it is next needed.
func (s *Store) Check() (CheckReport, error) {
	lock, err := durable.Lock(s.dir, durable.Exclusive)
	if err != nil {
		return CheckReport{}, err
	}
	defer lock.Close()
	return s.check(time.Time{})
}

// Rehash returns the snapshot if it is whole. Otherwise it closes it, tells
// damaged (if not nil) what differs, runs Check, and returns fs.ErrNotExist.
func (s *Store) Rehash(snapshot *Snapshot, damaged func(what string)) (*Snapshot, error) {
	damage := checkSnapshot(snapshot.dir)
	if damage == nil {
		return snapshot, nil
	}
	_ = snapshot.Close()
	if damaged != nil {
		damaged(damage.Error())
	}
	// The damaged file is shared with its unit, and perhaps with other snapshots.
	if _, err := s.Check(); err != nil {
		return nil, err
	}
	return nil, fs.ErrNotExist
}

// check looks at what was written after since. The caller holds the store alone.
func (s *Store) check(since time.Time) (report CheckReport, err error) {
	report.Damage = []string{}
	checkBlob := func(path string) error {
		f, err := s.Examine(digestOf(filepath.Base(path)))
		if err != nil {
			return errors.New("its bytes differ from its name")
		}
		return f.Close()
	}
	for _, part := range []struct {
		dir   string
		count *int
		check func(path string) error
	}{{blobsDir, &report.Blobs, checkBlob}, {unitsDir, &report.Units, checkUnit}, {snapshotsDir, &report.Trees, checkSnapshot}} {
		items, err := os.ReadDir(s.path(part.dir))
		if err != nil {
			return report, err
		}
		verdicts := make([]error, len(items))
		_ = inParallel(len(items), func(i int) error {
			if info, err := items[i].Info(); err != nil || !info.ModTime().Before(since) {
				verdicts[i] = part.check(s.path(part.dir, items[i].Name()))
			}
			return nil
		})
		*part.count = len(items)
		for i, verdict := range verdicts {
			if verdict == nil {
				continue
			}
			report.Damage = append(report.Damage, fmt.Sprintf("%s/%.24s: %v", part.dir, items[i].Name(), verdict))
			if _, err := s.retire(s.path(part.dir, items[i].Name())); ignoreMissing(err) != nil {
				return report, err
			}
		}
	}
	return report, nil
}

// retire moves an item into tmp, so that it is never seen half deleted and a run that has it mounted goes on.
func (s *Store) retire(path string) (string, error) {
	retired := s.path(tmpDir, fmt.Sprintf("retired-%d-%.32s", time.Now().UnixNano(), filepath.Base(path)))
	return retired, os.Rename(path, retired)
}

func checkUnit(dir string) error {
	entries, err := readIndex(dir)
	if err != nil {
		return err
	}
	// A torn index could have lost whole records.
	if _, err := os.Lstat(filepath.Join(dir, strconv.Itoa(len(entries)))); !errors.Is(err, fs.ErrNotExist) {
		return errors.New("its index is incomplete")
	}
	for i, want := range entries {
		if got, err := measure(filepath.Join(dir, strconv.Itoa(i)), want.path); err != nil || got != want {
			return fmt.Errorf("%s has changed", want.path)
		}
	}
	return nil
}

func checkSnapshot(dir string) error {
	found, err := scan(filepath.Join(dir, rootDir))
	if err != nil {
		return err
	}
	if manifest.Sum(encodeIndex(found)).Hex() == filepath.Base(dir) {
		return nil
	}
	// The name is the authority. The index only helps to say what differs.
	composed, err := readIndex(dir)
	if err != nil {
		return err
	}
	for i := range max(len(found), len(composed)) {
		switch {
		case i == len(found) || (i < len(composed) && composed[i].path < found[i].path):
			return fmt.Errorf("%s is missing", composed[i].path)
		case i == len(composed) || found[i].path < composed[i].path:
			return fmt.Errorf("%s was added", found[i].path)
		case found[i] != composed[i]:
			return fmt.Errorf("%s has changed", found[i].path)
		}
	}
	return errors.New("its contents differ from its name")
}
