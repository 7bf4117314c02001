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
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/sandbox"
)

// A Reading says which of a project's lockfiles to read, and how.
type Reading struct {
	// Folders are those that Search found.
	Folders []string
	// Limits bound each file, and the packages in it.
	Limits policy.Limits
	// Command, if set, decides each lockfile's Need.
	Command []string
	// LeaveOut reports whether to go on without one that cannot be read.
	LeaveOut func(ecosystem.Lockfile, error) bool
}

// A finder works out which files of a project ask for packages and tools.
type finder struct{ Project }

// Lockfiles reads those from the root down to the current folder, and those in the folders that Search found. The nearest
// comes last. A project that keeps none is given by its declaring files, and each tool that one wants comes before it.
func (p Project) Lockfiles(r Reading) ([]ecosystem.Lockfile, error) {
	find := finder{p}
	searched := find.searchedLockfiles(r.Folders)
	candidates := find.candidates(searched, r)
	find.markNeeds(candidates, r.Command)
	var aside, near []ecosystem.Lockfile
	gathered := map[string]bool{}
	for _, lock := range candidates {
		if gathered[filepath.Join(lock.Dir, lock.File)] {
			continue // it is part of a workspace
		}
		wanted, err := load(&lock, searched)
		switch {
		case err != nil && !r.LeaveOut(lock, err):
			return nil, err
		case err != nil || !wanted:
		case lock.Aside:
			aside = append(aside, lock)
		default:
			near = append(near, lock)
		}
		for name := range lock.Others {
			gathered[filepath.Join(lock.Dir, name)] = true
		}
	}
	slices.Reverse(aside)
	return find.withTools(append(aside, near...), r.Command), nil
}

func (p finder) searchedLockfiles(folders []string) (searched []ecosystem.Lockfile) {
	for _, folder := range folders {
		// The folder may have become a link since it was found.
		if dir := filepath.Join(p.Root, folder); resolve(p.Root, folder) == dir {
			searched = append(searched, lockfilesIn(dir)...)
		}
	}
	return searched
}

// candidates returns the files to read, the topmost first.
func (p finder) candidates(searched []ecosystem.Lockfile, r Reading) []ecosystem.Lockfile {
	found := slices.Clone(searched)
	for _, dir := range p.upward() {
		if !slices.Contains(r.Folders, p.Relative(dir)) {
			found = append(found, lockfilesIn(dir)...)
		}
	}
	found = append(found, p.declaringFiles(found)...)
	slices.SortStableFunc(found, func(a, b ecosystem.Lockfile) int { return len(a.Dir) - len(b.Dir) })
	for i := range found {
		found[i].Root = p.Root
		found[i].Limit = r.Limits.Document
		found[i].Packages = r.Limits.Packages
		found[i].Aside = !sandbox.Within(p.Dir, found[i].Dir)
	}
	return found
}

// upward lists the current folder and those above it in the project.
func (p finder) upward() (dirs []string) {
	for dir := p.Dir; sandbox.Within(dir, p.Root); dir = filepath.Dir(dir) {
		dirs = append(dirs, dir)
		if dir == p.Root {
			break
		}
	}
	return dirs
}

// load reads a lockfile's files, and reports whether it asks for anything.
func load(lock *ecosystem.Lockfile, searched []ecosystem.Lockfile) (wanted bool, err error) {
	lock.Data, err = lock.ReadFile(lock.File)
	switch {
	case err != nil:
	case lock.Declared:
		wanted, err = lock.Ecosystem.Traits().Resolver.Gather(lock)
	default:
		wanted = true
		err = lock.Ecosystem.Gather(lock, below(*lock, searched))
	}
	if err != nil {
		return false, lock.Unusable(lock.File, err)
	}
	return wanted, nil
}

// below names the lockfiles of the same ecosystem that lie beneath lock.
func below(lock ecosystem.Lockfile, searched []ecosystem.Lockfile) (names []string) {
	for _, other := range searched {
		if folder, ok := strings.CutPrefix(other.Dir, lock.Dir+"/"); ok && other.Ecosystem == lock.Ecosystem {
			names = append(names, folder+"/"+other.File)
		}
	}
	return names
}

// Implicit returns the stand-in lockfile of an ecosystem that has none: its packages are recorded for the project as a whole.
func (p Project) Implicit(eco ecosystem.Ecosystem) ecosystem.Lockfile {
	return ecosystem.Lockfile{Ecosystem: eco, Root: p.Root, Dir: p.Root, Data: []byte(filepath.Base(p.Root))}
}

func lockfilesIn(dir string) (found []ecosystem.Lockfile) {
	for _, eco := range all.Ecosystems {
		if name := firstIn(dir, eco.Traits().Lockfiles); name != "" && !isMountPoint(eco, dir, name) {
			found = append(found, ecosystem.Lockfile{Ecosystem: eco, Dir: dir, File: name})
		}
	}
	return found
}

// isMountPoint recognises the file on which a run, which may be going on or have been killed, mounts a resolved lockfile.
func isMountPoint(eco ecosystem.Ecosystem, dir, name string) bool {
	if name != eco.Traits().InsistsOn() {
		return false
	}
	info, err := os.Lstat(filepath.Join(dir, name))
	return errors.Is(err, fs.ErrNotExist) || (err == nil && info.Mode().IsRegular() && info.Size() == 0)
}

// firstIn returns the first of the names that a folder has, or "".
func firstIn(dir string, names []string) string {
	for _, name := range names {
		if _, err := os.Lstat(filepath.Join(dir, name)); !errors.Is(err, fs.ErrNotExist) {
			return name
		}
	}
	return ""
}
