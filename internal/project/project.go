// Package project finds the project that a folder belongs to. All that it reads is untrusted.
//
// A [Project] knows its root, its lockfiles, and the files in it that the host would execute later. A sandboxed
// command may have written any of these, so searches are bounded and nothing found is run.
package project

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// A Project is the top of a git work tree, else the nearest folder with a lockfile, else the folder itself.
type Project struct {
	Root string
	Dir  string // where the command was given; like Root and Home, it has no links in it
	Home string // the user's
	// Written holds the roots of every project that a run could write to. It may be nil.
	Written Written
	// Links, if not nil, spares its methods from looking at a path twice.
	Links Links
}

// Find never takes the home folder or anything above it for a project's root, unless dir is that folder.
func Find(dir string) (p Project, err error) {
	if p.Dir, err = filepath.Abs(dir); err == nil {
		p.Dir, err = filepath.EvalSymlinks(p.Dir)
	}
	if err != nil {
		return p, err
	}
	p.Home = "/home/provgate"
	if home, err := filepath.EvalSymlinks(os.Getenv("HOME")); err == nil && filepath.IsAbs(home) && home != "/" {
		p.Home = home
	}
	for dir := p.Dir; p.mayBeRoot(dir); dir = filepath.Dir(dir) {
		if isWorkTree(dir) {
			p.Root = dir
			break
		}
		if p.Root == "" && len(lockfilesIn(dir)) > 0 {
			p.Root = dir
		}
	}
	p.Root = cmp.Or(p.Root, p.Dir)
	return p, nil
}

func (p Project) mayBeRoot(dir string) bool { return !isPublic(dir) && !p.HoldsHome(dir) }

// isPublic reports whether a folder may be one like /tmp, where anyone can plant a .git.
func isPublic(dir string) bool {
	info, err := os.Stat(dir)
	return err != nil || info.Mode()&fs.ModeSticky != 0
}

// HoldsHome reports whether dir is the home folder or lies above it.
func (p Project) HoldsHome(dir string) bool {
	below, err := filepath.Rel(dir, p.Home)
	return err == nil && filepath.IsLocal(below)
}

// Locate returns the path that a user in the current folder means by a name. It leaves a URL as it is.
func (p Project) Locate(name string) string {
	if filepath.IsAbs(name) || strings.Contains(name, "://") {
		return name
	}
	return filepath.Join(p.Dir, name)
}

// Relative returns a path below the root as a user would name it.
func (p Project) Relative(elem ...string) string {
	relative, _ := filepath.Rel(p.Root, filepath.Join(elem...)) // both are absolute
	return relative
}

// Shown returns a path as a user in the current folder would type it.
func (p Project) Shown(path string) string {
	if relative, err := filepath.Rel(p.Dir, path); err == nil && filepath.IsLocal(relative) {
		return relative
	}
	return path
}
