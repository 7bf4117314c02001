package project

import (
	"io/fs"
	"os"
	"slices"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
)

// Known reports whether a run could write to the current folder. The root would not do: a run can make any subfolder look like one.
func Known(p Project) bool { return p.Written.holds(p.Dir) }

// Tainted reports whether an absolute path leads into a project that a run could write to.
func (w Written) Tainted(path string) bool {
	real, _ := follow(path)
	return w.holds(path) || w.holds(real)
}

// Shared reports whether the root is the home, a folder above it, or one like /tmp.
func Shared(p Project) bool { return !p.mayBeRoot(p.Root) }

// Unmarked reports whether nothing at the root says that it is a project's.
func Unmarked(p Project) bool {
	entries, _ := os.ReadDir(p.Root) // then nothing does
	return !isWorkTree(p.Root) && !slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		return slices.ContainsFunc(all.Ecosystems, func(eco ecosystem.Ecosystem) bool { return eco.Traits().Declares(entry.Name()) })
	})
}
