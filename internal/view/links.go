package view

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/provgate/provgate/internal/sandbox"
)

// followLinks shows the folders of any further links on the way to a program, and notes how each link spells its target.
func (t *table) followLinks(link string) {
	target, err := os.Readlink(link)
	if err != nil {
		return
	}
	if !filepath.IsAbs(target) {
		target = filepath.Join(realFolderOf(t, link), target)
	}
	if slices.Contains(t.spellings, target) {
		return
	}
	t.spellings = append(t.spellings, target)
	if dir := realFolderOf(t, target); isLink(target) && filepath.Base(dir) == "bin" && !sandbox.IsSystem(dir) {
		t.showReadOnly(dir)
	}
	t.followLinks(target)
}

func realFolderOf(t *table, path string) string {
	dir, _ := t.project.Links.Real(filepath.Dir(path))
	return dir
}

// addSpellings shows a toolchain once more where a link to it lies, such as uv's link from a minor version to its newest patch.
// It shows no file that was not shown before. A mount stands in for the link, which would outlast the run in the private home.
func (p *planner) addSpellings() error {
	t := p.table
	for _, path := range t.spellings {
		if !t.leadsToToolchain(path) {
			continue
		}
		for t.leadsToToolchain(filepath.Dir(path)) {
			path = filepath.Dir(path)
		}
		// The sandbox has the system's links already.
		if !sandbox.IsSystem(path) && !sandbox.Within(path, "/etc") && !t.commandChooses(path) {
			t.showReadOnly(path)
		}
	}
	return nil
}

func (t *table) leadsToToolchain(path string) bool {
	real, err := t.project.Links.Real(path)
	return err == nil && slices.ContainsFunc(t.toolchains, func(dir string) bool { return sandbox.Within(real, dir) })
}
