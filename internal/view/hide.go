package view

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/keyring"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/sandbox"
	"github.com/provgate/provgate/internal/upstream"
)

// hideState covers provgate's own folders wherever a grant would show them.
func (p *planner) hideState() error {
	for _, dir := range slices.Compact([]string{p.Dirs.Data, p.Dirs.Cache, p.Dirs.State}) {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
		real, err := filepath.EvalSymlinks(dir)
		if err != nil {
			return err
		}
		for _, m := range p.table.shown {
			if sandbox.Within(m.Source, real) {
				return problem.Refuse("%s: it lies in provgate's state folder, which no sandbox may see", m.Target).
					Hint("move it, or set PROVGATE_HOME elsewhere")
			}
		}
		// The command could point such a link at keys and a policy of its own making.
		for link := dir; link != "/"; link = filepath.Dir(link) {
			parent, _ := filepath.EvalSymlinks(filepath.Dir(link))
			if p.table.shownAs(parent).Writable && isLink(link) {
				return problem.Refuse("the state folder %s: the sandbox could replace the link %s", dir, link).Hint("set PROVGATE_HOME to %s", real)
			}
		}
		for _, place := range p.table.placesOf(dir) {
			p.table.pinParents(place)
			p.table.add(sandbox.Mount{Kind: sandbox.Memory, Target: place, Guarded: true})
			p.stateCovers = append(p.stateCovers, place)
		}
	}
	return nil
}

// makeRoomIn makes each empty folder writable in which something is to be mounted, or no mount point could be made there.
// A build needs that, since it knows its source by a path in the state folder. What the folder covers stays hidden.
func (t *table) makeRoomIn(covers []string) {
	for i, cover := range t.mounts {
		isInside := func(m sandbox.Mount) bool { return m.Target != cover.Target && sandbox.Within(m.Target, cover.Target) }
		if cover.Kind == sandbox.Memory && slices.Contains(covers, cover.Target) && slices.ContainsFunc(t.mounts, isInside) {
			t.mounts[i].Writable = true
		}
	}
}

// hideSecrets covers the signing keys that lie outside the state folder, the logins for image registries, and what is Hidden.
func (p *planner) hideSecrets() error {
	for _, file := range slices.Concat(p.Keys, upstream.ImageLoginFiles()) {
		for _, place := range p.table.placesOf(file) {
			p.table.add(sandbox.Mount{Kind: sandbox.Cover, Target: place, Guarded: true})
		}
	}
	for _, dir := range p.Hidden {
		for _, place := range p.table.placesOf(dir) {
			p.table.add(sandbox.Mount{Kind: sandbox.Memory, Target: place, Guarded: true})
		}
	}
	if passphrase := os.Getenv(keyring.PassphraseVariable); passphrase != "" {
		p.view.Secrets = append(p.view.Secrets, passphrase)
	}
	return nil
}

// hideCredentials covers each configuration file that holds credentials with a copy that does not.
func (p clients) hideCredentials(eco ecosystem.Ecosystem, nearestDir, projectFile string) error {
	dirs := []string{nearestDir}
	// With no file of a project's own, the same files count in every folder.
	if projectFile != "" {
		dirs = []string{p.Project.Root, p.Project.Dir}
		for _, lock := range p.Lockfiles {
			dirs = append(dirs, lock.Dir)
		}
		installed := p.view.Awaited(eco)
		for _, mounted := range p.view.Packages {
			if mounted.Ecosystem == eco {
				installed = append(installed, mounted.Target)
			}
		}
		for _, folder := range installed {
			if workspace := filepath.Dir(folder); filetree.Exists(filepath.Join(workspace, projectFile)) {
				dirs = append(dirs, workspace)
			}
		}
	}
	slices.Sort(dirs)
	covered := map[string]bool{}
	for _, dir := range slices.Compact(dirs) {
		config, err := p.Sources.Config(eco, dir)
		if err != nil {
			return err
		}
		for file, harmless := range config.Secrets {
			places := p.table.placesOf(file)
			if standInShows(&p.Spec, file) {
				places = append(places, file)
			}
			for _, place := range places {
				if !covered[place] {
					covered[place] = true
					p.table.add(sandbox.Mount{Kind: sandbox.Cover, Target: place, Source: string(harmless), Guarded: true})
				}
			}
		}
	}
	return nil
}

// standInShows reports whether a file of the project has been copied to the stand-in, or shows through it.
func standInShows(p *Spec, file string) bool {
	has := func(layer string) bool { return filetree.Exists(filepath.Join(layer, p.Project.Relative(file))) }
	return p.StandIn != "" && sandbox.Within(file, p.Project.Root) && (has(p.StandIn) || slices.ContainsFunc(p.Under, has))
}
