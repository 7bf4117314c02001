package view

import (
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/provgate/provgate/internal/compose"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/home"
	"github.com/provgate/provgate/internal/sandbox"
)

// The subfolders of Spec.Private.
const (
	TmpFolder    = "tmp"
	VarTmpFolder = "var-tmp"
)

// addHome mounts a private home at the real one's path, so that toolchains are where they expect to be.
// /tmp lies beside it, because compilers and test runners keep their caches there.
func (p *planner) addHome() error {
	p.table.add(sandbox.Mount{Kind: sandbox.Memory, Target: ecosystem.CacheDir, Writable: true})
	return errors.Join(p.addPrivate(TmpFolder, "/tmp"), p.addPrivate(VarTmpFolder, "/var/tmp"), p.addPrivate(home.Folder, p.Home))
}

// addHomeCache shows, read-only, what a tree's install scripts left in ~/.cache. They chose the names and kinds,
// so a link is never mounted, and nothing is put over what the sandbox has there already.
func (p *planner) addHomeCache(t *compose.Tree) {
	if t.HomeCache == "" {
		return
	}
	entries, _ := os.ReadDir(t.HomeCache) // most scripts leave nothing
	for _, entry := range entries {
		source := filepath.Join(t.HomeCache, entry.Name())
		target := filepath.Join(p.Home, ".cache", entry.Name())
		switch {
		case !entry.IsDir() && !entry.Type().IsRegular():
		case slices.ContainsFunc(p.table.mounts, func(m sandbox.Mount) bool { return sandbox.Within(m.Target, target) }):
		case p.table.shows(target):
			p.table.notice("~/.cache/%s is the host's own, and not the one that an install script made", entry.Name())
		default:
			p.table.add(sandbox.Mount{Source: source, Target: target})
			if entry.IsDir() {
				// A real installer runs the script again.
				p.view.Packages = append(p.view.Packages, Mounted{t.Lock.Ecosystem, source, target})
			}
		}
	}
}

func (p *planner) addPrivate(name, target string) error {
	source := filepath.Join(p.Private, name)
	p.table.add(sandbox.Mount{Source: source, Target: target, Writable: true})
	return os.MkdirAll(source, 0o700)
}

// loadedUnasked returns the places in the private folder from which shells and runtimes take programs and packages.
func (p *planner) loadedUnasked() (places []home.Place) {
	var paths []string
	for _, dir := range p.view.Path {
		if !filepath.IsAbs(dir) {
			dir = filepath.Join(p.view.Dir, dir)
		}
		paths = append(paths, filepath.Clean(dir))
	}
	inHome := slices.Clone(home.Programs)
	var upward []string
	for _, eco := range all.Ecosystems {
		inHome = append(inHome, eco.Traits().InHome...)
		upward = append(upward, eco.Traits().Upward...)
	}
	for _, name := range inHome {
		paths = append(paths, filepath.Join(p.Home, name))
	}
	// A search starts at the current folder or at a program's own, and a granted folder may hold programs.
	starts := []string{p.view.Dir, p.Home, "/tmp", "/var/tmp"}
	for _, m := range p.table.shown {
		starts = append(starts, m.Target)
	}
	passed := map[string]bool{"/": true}
	for _, dir := range starts {
		for ; !passed[dir]; dir = filepath.Dir(dir) {
			passed[dir] = true
			for _, name := range upward {
				paths = append(paths, filepath.Join(dir, name))
			}
		}
	}
	slices.Sort(paths)
	for _, path := range slices.Compact(paths) {
		// A mount itself cannot be cleared, and what lies in any other is not the private folder's.
		holder := innermost(p.table.mounts, path)
		if holder.Kind == sandbox.Bind && holder.Target != path && sandbox.Within(holder.Source, p.Private) {
			places = append(places, home.Place{Inside: path, Stored: holder.Source[len(p.Private)+1:] + path[len(holder.Target):]})
		}
	}
	return places
}
