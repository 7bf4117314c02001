package project

import (
	"io/fs"
	"os"
	"slices"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
)

// Known reports whether a run could write to the current folder. The root would not do: a run can make any subfolder look like one.
func (p Project) Known() bool { return p.Written.holds(p.Dir) }

// Tainted reports whether an absolute path leads into a project that a run could write to.
func (p Project) Tainted(path string) bool {
	real, _ := follow(path)
	return p.Written.holds(path) || p.Written.holds(real)
}

// Shared reports whether the root is the home, a folder above it, or one like /tmp.
func (p Project) Shared() bool { return !p.mayBeRoot(p.Root) }

// Unmarked reports whether nothing at the root says that it is a project's.
func (p Project) Unmarked() bool {
	entries, _ := os.ReadDir(p.Root) // then nothing does
	return !isWorkTree(p.Root) && !slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		return slices.ContainsFunc(all.Ecosystems, func(eco ecosystem.Ecosystem) bool { return eco.Traits().Declares(entry.Name()) })
	})
}
