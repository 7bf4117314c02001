package project

import (
	"cmp"
	"errors"
	"os"
	"slices"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/sandbox"
)

// ErrNoLockfile matches what NoLockfile returns.
var ErrNoLockfile = errors.New("there is no lockfile")

// declaringFiles stand for the lockfiles that the folders from the root down to the current one lack.
func (p finder) declaringFiles(lockfiles []ecosystem.Lockfile) (found []ecosystem.Lockfile) {
	for _, eco := range all.Ecosystems {
		resolver := eco.Traits().Resolver
		if resolver == nil || !p.mayBeRoot(p.Root) {
			continue
		}
		for _, dir := range p.unlockedFolders(lockfiles, eco) {
			if name := firstIn(dir, resolver.Files()); name != "" {
				found = append(found, ecosystem.Lockfile{Ecosystem: eco, Dir: dir, File: name, Declared: true})
			}
		}
	}
	return found
}

// unlockedFolders returns those in which a declaring file would count.
func (p finder) unlockedFolders(lockfiles []ecosystem.Lockfile, eco ecosystem.Ecosystem) []string {
	nesting, nests := eco.Traits().Resolver.(ecosystem.Nesting)
	if !nests && p.hasNear(lockfiles, eco) {
		return nil
	}
	if !nests {
		return p.upward()
	}
	dirs := p.upward()
	// A lockfile ends the search, so that the usual start reads nothing more.
	if locked := slices.IndexFunc(dirs, func(dir string) bool {
		return slices.ContainsFunc(lockfiles, func(lock ecosystem.Lockfile) bool { return lock.Ecosystem == eco && lock.Dir == dir })
	}); locked >= 0 {
		dirs = dirs[:locked]
	}
	if len(dirs) == 0 {
		return nil
	}
	nearest := nesting.Nearest(p.place(eco))
	return slices.DeleteFunc(dirs, func(dir string) bool { return dir != nearest })
}

// hasNear reports whether one of an ecosystem's lockfiles lies in or above the current folder.
func (p finder) hasNear(lockfiles []ecosystem.Lockfile, eco ecosystem.Ecosystem) bool {
	return slices.ContainsFunc(lockfiles, func(lock ecosystem.Lockfile) bool {
		return lock.Ecosystem == eco && sandbox.Within(p.Dir, lock.Dir)
	})
}

// NoLockfile is the error of a command that needs one.
func (p Project) NoLockfile() error {
	return problem.Fail("%w in %s", ErrNoLockfile, p.Dir).
		Hint("to write and approve one: %s", cmp.Or(p.LockCommand(), "provgate approve -- COMMAND"))
}

// LockCommand returns what would lock the dependencies that the current folder declares, if it declares any.
func (p Project) LockCommand() string {
	entries, _ := os.ReadDir(p.Dir)
	for _, eco := range all.Ecosystems {
		if slices.ContainsFunc(entries, func(entry os.DirEntry) bool { return eco.Traits().Declares(entry.Name()) }) {
			return eco.Remedy(ecosystem.Want{})
		}
	}
	return ""
}

// ErrUnrecorded matches what Unrecorded returns.
var ErrUnrecorded = errors.New("only a build shows what it needs")

// Unrecorded is the refusal of a lockfile that takes a recorded command to approve.
func (p Project) Unrecorded(lock ecosystem.Lockfile) error {
	return problem.Refuse("%s: it is not approved, and %w", p.Relative(lock.Dir, lock.File), ErrUnrecorded).
		Hint("to record one: %s", lock.Ecosystem.Remedy(ecosystem.Want{Lockfile: lock.File}))
}
