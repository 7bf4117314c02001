package view

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/sandbox"
)

// hiding plans the mounts for a profile's hide: entries.
type hiding struct{ *planner }

// hideFiles puts an empty file or folder over each path that the profile hides.
func (p hiding) hideFiles() error {
	if len(p.Profile.Hidden) == 0 || p.StandIn != "" {
		return nil
	}
	hides := p.Profile.Hides(p.Project.Root, p.Project.Home)
	found, err := p.search(hides)
	if err != nil {
		return err
	}
	for _, hidden := range p.Profile.Hidden {
		if !strings.HasPrefix(hidden.Path, "${project}/**") { // the search has those
			named := matches(policy.PathGrant{Path: hidden.Path}, p.Project)
			found = append(found, slices.DeleteFunc(named, func(path string) bool { return !hides(path) })...)
		}
	}
	slices.Sort(found)
	covered := map[string]bool{}
	for _, path := range found {
		info, err := os.Stat(path)
		if err != nil {
			continue // a link that leads nowhere
		}
		for _, place := range p.table.placesOf(path) {
			if !covered[place] && !p.liesUnderAnother(place) {
				covered[place] = true
				p.cover(place, info.IsDir())
			}
		}
	}
	return nil
}

// liesUnderAnother reports whether a cover or a tree of packages has taken the place of the folder that holds a path.
func (p hiding) liesUnderAnother(place string) bool {
	return slices.ContainsFunc(p.table.mounts, func(m sandbox.Mount) bool {
		return m.Kind != sandbox.InPlace && sandbox.Within(place, m.Target) && len(m.Target) > len(p.table.shownAs(place).Target)
	})
}

// cover pins the folders above a place, or a run could move it to where the next one does not look.
func (p hiding) cover(place string, folder bool) {
	p.table.pinParents(place)
	if !folder {
		p.table.add(sandbox.Mount{Kind: sandbox.Cover, Target: place, Guarded: true})
		return
	}
	p.table.mounts = slices.DeleteFunc(p.table.mounts, func(m sandbox.Mount) bool { return strings.HasPrefix(m.Target, place+"/") })
	p.table.add(sandbox.Mount{Kind: sandbox.Memory, Target: place, Guarded: true})
}

// search goes through the project. It passes over folders by name alone, since a run can give any folder the marks of a cache.
func (p hiding) search(hides func(string) bool) (found []string, err error) {
	root := p.Project.Root
	if p.Project.HoldsHome(root) {
		return nil, nil
	}
	err = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case path == root:
			return err
		case err != nil: // it has gone meanwhile
			return fs.SkipDir
		case !entry.IsDir():
			// A run can make a link, and must not have a whole folder covered by that.
			if hides(path) && !leadsToFolder(path) {
				found = append(found, path)
			}
			return nil
		case entry.Name() == ".git":
			return fs.SkipDir
		// A run could close a folder to this search, and the next one open it again.
		case hides(path) || unix.Access(path, unix.R_OK|unix.X_OK) != nil:
			found = append(found, path)
			return fs.SkipDir
		case slices.Contains(all.GeneratedNames, entry.Name()):
			return fs.SkipDir
		}
		return nil
	})
	return found, err
}

func leadsToFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
