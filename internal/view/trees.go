package view

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/provgate/provgate/internal/compose"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/sandbox"
	"github.com/provgate/provgate/internal/statedir"
)

// addTrees mounts each snapshot's folders read-only, with writable scratch folders inside them.
func (p *planner) addTrees() error {
	for _, t := range slices.Backward(p.Trees) {
		mounts := awaiting{p}.setAside(t)
		makeRoomFor(len(mounts))
		for _, mount := range mounts {
			if err := p.addTree(t, mount); err != nil {
				return err
			}
		}
		p.addHomeCache(t)
	}
	if p.table.shows(p.Project.Dir) {
		p.view.Unverified = p.table.unverified()
	}
	p.useTrees()
	return nil
}

func (p *planner) addTree(t *compose.Tree, mount string) error {
	target := filepath.Join(t.Place(), mount)
	if t.Lock.Tool != "" && p.table.has(target) {
		return nil // two lockfiles pin the same
	}
	delete(p.view.awaited, target)
	if t.InProject() {
		if present, err := p.holdMountPoint(target); err != nil || !present {
			return err
		}
	}
	source := filepath.Join(cmp.Or(t.Copy, t.Dir()), mount)
	p.table.add(sandbox.Mount{Source: source, Target: target, Guarded: t.InProject(), Writable: t.Copy != ""})
	if t.Lock.Tool != "" || t.Lock.Standalone {
		return nil // nothing may change a tool
	}
	if t.Copy == "" {
		p.view.Packages = append(p.view.Packages, Mounted{t.Lock.Ecosystem, source, target})
	}
	for _, name := range t.Lock.Ecosystem.Traits().ScratchWith(p.Profile.Scratch) {
		if err := p.addPrivate(filepath.Join("scratch", statedir.Name(target)+name), filepath.Join(target, name)); err != nil {
			return err
		}
	}
	return nil
}

// useTrees points the tools at the trees. Where two disagree, the nearer wins.
func (p *planner) useTrees() {
	var last []string
	for _, t := range p.Trees {
		use := t.Use()
		if t.Lock.Tool != "" && t.Lock.Aside {
			// Another folder's pin must not take the place of the tool that this one uses.
			use = ecosystem.Use{Last: use.First, Toolchains: use.Toolchains, Interpreter: use.Interpreter}
		}
		if !p.Profile.LimitsPrograms() {
			use.First = slices.Concat(use.Wrappers, use.First)
		}
		p.set(use.Env)
		p.view.Path = slices.Concat(use.First, p.view.Path)
		last = slices.Concat(use.Last, last)
		if p.Image != nil {
			p.lendInterpreter(use.Interpreter)
			continue
		}
		for _, dir := range use.Toolchains {
			p.table.showReadOnly(dir)
		}
	}
	p.view.Path = append(p.view.Path, last...)
}

// unverified names packages that the host installed close by, which no snapshot covers.
func (t *table) unverified() (folders []string) {
	const most = 100
	dirs := slices.Compact([]string{t.project.Root, t.project.Dir})
	if folder, err := os.Open(t.project.Dir); err == nil {
		entries, _ := folder.ReadDir(most)
		for _, entry := range entries {
			if entry.IsDir() && entry.Name()[0] != '.' && !slices.Contains(all.GeneratedNames, entry.Name()) {
				dirs = append(dirs, filepath.Join(t.project.Dir, entry.Name()))
			}
		}
		_ = folder.Close()
	}
	for _, eco := range all.Ecosystems {
		for _, dir := range dirs {
			installed := filepath.Join(dir, eco.Traits().Installed)
			if installed == dir || t.has(installed) {
				continue
			}
			entries, _ := os.ReadDir(installed)
			if slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name()[0] != '.' }) {
				folders = append(folders, t.project.Relative(installed))
			}
		}
	}
	return folders
}

// lendInterpreter puts the image's program of the same name, such as python3.12, where a tree expects the host's.
func (p *planner) lendInterpreter(wanted string) {
	if wanted == "" || filetree.Exists(p.Image.Folder()+wanted) || p.table.has(wanted) {
		return
	}
	for _, dir := range p.view.Path {
		if own := filepath.Join(dir, filepath.Base(wanted)); filetree.Exists(p.Image.Folder() + own) {
			p.table.add(sandbox.Mount{Kind: sandbox.Symlink, Target: wanted, Source: own})
			return
		}
	}
	p.table.notice("the project's packages are for %s, which the image lacks", filepath.Base(wanted))
}
