// Package upgrade tells what a version of a package does that another did not.
//
// [Compare] pairs the files of two archives, both untrusted. [Comparison.Facts] returns what deserves a look, and
// [Comparison.Diff] the changes themselves. The facts are for a person to judge: none is a verdict, and nor is their absence.
package upgrade

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/treestore"
)

// A Release is one side of a comparison.
type Release struct {
	Version string
	Files   *treestore.Unit
}

// A Comparison knows which files of two releases differ.
type Comparison struct {
	comparing *ecosystem.Comparing
	from, to  Release
	// pairs has all that differs, in the order of the names.
	pairs []pair
	// unchanged has the rest.
	unchanged []*file
}

// A pair is a file before and after. One that is added has no before, and one that is removed no after.
type pair struct{ before, after *file }

func (p pair) name() string { return cmp.Or(p.after, p.before).name }

// Compare goes by the hashes that units keep, and so opens only files that differ.
func Compare(comparing *ecosystem.Comparing, from, to Release) (*Comparison, error) {
	c := &Comparison{comparing: comparing, from: from, to: to}
	gone := filesOf(from.Files, comparing.Name)
	var fresh []*file
	for name, after := range ecosystem.InOrder(filesOf(to.Files, comparing.Name)) {
		before := gone[name]
		delete(gone, name)
		switch {
		case before == nil:
			fresh = append(fresh, after)
		case before.sum != after.sum || before.mode != after.mode:
			c.pairs = append(c.pairs, pair{before, after})
		default:
			c.unchanged = append(c.unchanged, after)
		}
	}
	removed := slices.SortedFunc(maps.Values(gone), func(a, b *file) int { return strings.Compare(a.name, b.name) })
	before, after := sidesOf(c.pairs)
	if _, err := measure(slices.Concat(before, after, removed, fresh)); err != nil {
		return nil, err
	}
	c.pairs = append(c.pairs, pairRenamed(removed, fresh)...)
	slices.SortFunc(c.pairs, func(a, b pair) int { return strings.Compare(a.name(), b.name()) })
	return c, nil
}

func sidesOf(pairs []pair) (before, after []*file) {
	for _, p := range pairs {
		if p.before != nil {
			before = append(before, p.before)
		}
		if p.after != nil {
			after = append(after, p.after)
		}
	}
	return before, after
}
