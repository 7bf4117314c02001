package session

import (
	"path/filepath"
	"slices"

	"github.com/provgate/provgate/internal/ecosystem"
)

// A WishedRuntime is how a sandbox gets the release of a runtime that a folder asks for.
type WishedRuntime struct {
	Path, Variables []string
	// Unmet says what the folder asks for and the user has not installed.
	Unmet []string
}

// RuntimeFor chooses for the session's folder. Unlike a project's choice it changes nothing in this process, and no wish stops it.
func RuntimeFor(s *Session, eco ecosystem.Ecosystem) WishedRuntime {
	wished := WishedRuntime{Path: s.Path}
	c := chooser{session: s, runtime: eco.Traits().Runtime}
	if c.runtime == nil {
		return wished
	}
	place := ecosystem.Lockfile{Ecosystem: eco, Root: s.Project.Root, Dir: s.Project.Dir, Limit: s.Policy.Limits.Document}
	wishes := slices.DeleteFunc(c.runtime.Wishes(place, place), func(w ecosystem.RuntimeWish) bool { return w.Beside })
	for i := range wishes {
		wishes[i].Hard = false
	}
	if len(wishes) == 0 {
		return wished
	}
	choice, _ := c.runtime.Choose(wishes, c.describe) // only a hard wish fails
	for _, wish := range choice.Unmet {
		wished.Unmet = append(wished.Unmet, c.unmet(wish, choice.Release))
	}
	if choice.Release.Version == "" {
		return wished
	}
	if c.runtime.Variables != nil {
		wished.Variables = c.runtime.Variables(choice)
	}
	isProxied := c.runtime.Proxied != nil && c.runtime.Proxied()
	if !isProxied && choice.Release.Program != ecosystem.Program(c.runtime.Program) {
		wished.Path = c.preferring(s.Path, filepath.Dir(choice.Release.Program))
	}
	return wished
}
