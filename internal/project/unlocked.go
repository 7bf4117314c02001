package project

import (
	"cmp"
	"errors"
	"os"
	"slices"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/problem"
)

// ErrNoLockfile matches what NoLockfile returns.
var ErrNoLockfile = errors.New("there is no lockfile")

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

// Unrecorded is the refusal of a lockfile that takes a recorded command to approve.
func (p Project) Unrecorded(lock ecosystem.Lockfile) error {
	return problem.Refuse("%s: it is not approved, and only a build shows what it needs", p.Relative(lock.Dir, lock.File)).
		Hint("to record one: %s", lock.Ecosystem.Remedy(ecosystem.Want{Lockfile: lock.File}))
}
