package view

import (
	"maps"
	"path/filepath"
	"slices"

	"github.com/provgate/provgate/internal/compose"
	"github.com/provgate/provgate/internal/sandbox"
)

// Swap returns the mounts that show a running sandbox these trees, in the place of those that it has.
// unfinished says that one of them also takes variables, which no running program can be given.
func (v *View) Swap(trees compose.Trees) (mounts []sandbox.Mount, unfinished bool, err error) {
	p := v.planner
	planned := len(p.table.mounts)
	for _, t := range trees {
		at := slices.IndexFunc(p.Trees, func(other *compose.Tree) bool {
			return other.Place() == t.Place() && other.Lock.Ecosystem == t.Lock.Ecosystem
		})
		if at >= 0 && p.Trees[at].Digest() == t.Digest() {
			continue
		}
		unfinished = unfinished || (at < 0 && len(t.Use().First) > 0)
		if t.Lock.Tool != "" {
			continue
		}
		// They are those of the tree that it replaces.
		maps.DeleteFunc(v.awaited, func(_ string, old awaited) bool { return at >= 0 && old.tree == p.Trees[at] })
		for _, mount := range t.Mounts() {
			target := filepath.Join(t.Place(), mount)
			v.Packages = slices.DeleteFunc(slices.Clone(v.Packages), func(m Mounted) bool { return m.Target == target })
			if err := p.addTree(t, mount); err != nil {
				return nil, false, err
			}
		}
		p.addHomeCache(t)
		p.Trees = slices.Concat(compose.Trees{t}, p.Trees)
	}
	return p.table.mounts[planned:], unfinished, nil
}
