package project

import "github.com/provgate/provgate/internal/statedir"

// Known reports whether a run has had this very project to write to.
func (p Project) Known() bool { return p.Written[statedir.Name(p.Root)] }

// Tainted reports whether an absolute path leads into a project that a run could write to.
func (p Project) Tainted(path string) bool {
	real, _ := follow(path)
	return p.Written.holds(path) || p.Written.holds(real)
}
