package project

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/sandbox"
)

// Lockfiles reads the lockfiles from the root down to the current folder, and
// those in the folders that Search found. The nearest comes last. One that
// cannot be read is an error, or, if it lies aside, is passed to skipped.
func (p Project) Lockfiles(
	folders []string, limit int64, skipped func(ecosystem.Lockfile, error),
) (lockfiles []ecosystem.Lockfile, err error) {
	var searched []ecosystem.Lockfile
	for _, folder := range folders {
		// The folder may have become a link since it was found.
		if dir := filepath.Join(p.Root, folder); resolve(p.Root, folder) == dir {
			searched = append(searched, lockfilesIn(dir)...)
		}
	}
	candidates := slices.Clone(searched)
	for dir := p.Dir; sandbox.Within(dir, p.Root); dir = filepath.Dir(dir) {
		if !slices.Contains(folders, p.Relative(dir)) {
			candidates = append(candidates, lockfilesIn(dir)...)
		}
		if dir == p.Root {
			break
		}
	}
	slices.SortStableFunc(candidates, func(a, b ecosystem.Lockfile) int { return len(a.Dir) - len(b.Dir) })
	var aside []ecosystem.Lockfile
	gathered := map[string]bool{}
	for _, lock := range candidates {
		if gathered[filepath.Join(lock.Dir, lock.File)] {
			continue // it is part of a workspace
		}
		lock.Root = p.Root
		lock.Limit = limit
		lock.Aside = !sandbox.Within(p.Dir, lock.Dir)
		switch err := load(&lock, searched); {
		case err != nil && !lock.Aside:
			return nil, err
		case err != nil:
			skipped(lock, err)
		case lock.Aside:
			aside = append(aside, lock)
		default:
			lockfiles = append(lockfiles, lock)
		}
		for name := range lock.Others {
			gathered[filepath.Join(lock.Dir, name)] = true
		}
	}
	slices.Reverse(aside)
	return append(aside, lockfiles...), nil
}

func load(lock *ecosystem.Lockfile, searched []ecosystem.Lockfile) (err error) {
	if lock.Data, err = lock.ReadFile(lock.File); err != nil {
		return lock.Unusable(lock.File, err)
	}
	var below []string
	for _, other := range searched {
		if folder, ok := strings.CutPrefix(other.Dir, lock.Dir+"/"); ok && other.Ecosystem == lock.Ecosystem {
			below = append(below, folder+"/"+other.File)
		}
	}
	if err := lock.Ecosystem.Gather(lock, below); err != nil {
		return lock.Unusable(lock.File, err)
	}
	return nil
}

// Implicit returns the stand-in lockfile of an ecosystem that has none: its packages are recorded for the project as a whole.
func (p Project) Implicit(eco ecosystem.Ecosystem) ecosystem.Lockfile {
	return ecosystem.Lockfile{Ecosystem: eco, Root: p.Root, Dir: p.Root, Data: []byte(filepath.Base(p.Root))}
}

func lockfilesIn(dir string) (found []ecosystem.Lockfile) {
	for _, eco := range all.Ecosystems {
		for _, name := range eco.Traits().Lockfiles {
			if _, err := os.Lstat(filepath.Join(dir, name)); !errors.Is(err, fs.ErrNotExist) {
				found = append(found, ecosystem.Lockfile{Ecosystem: eco, Dir: dir, File: name})
				break
			}
		}
	}
	return found
}
