package upgrade

import (
	"cmp"
	"slices"

	"github.com/provgate/provgate/internal/text"
)

var (
	// bundlerHash matches eight characters before an ending, which in base64 need have no digit.
	bundlerHash = text.Pattern(`(^|[-./])[\w-]{8}\.`)
	// numberedWord matches other hashes, the numbers of chunks, and the parts of a version.
	numberedWord = text.Pattern(`[[:alnum:]]*\d[[:alnum:]]*`)
)

func withoutHashes(f *file) string {
	return numberedWord().ReplaceAllString(bundlerHash().ReplaceAllString(f.name, "$1#."), "#")
}

// pairRenamed gives each added file the removed one that it follows, if any: one with the same bytes, or else with the same
// name but for a hash. No file is followed by two, so a rename passes off no more than a change in place could.
func pairRenamed(removed, added []*file) (pairs []pair) {
	for _, key := range []func(*file) string{func(f *file) string { return f.sum }, withoutHashes} {
		removedBy := groupBy(removed, key)
		paired := map[*file]bool{}
		for shared, group := range groupBy(added, key) {
			for _, p := range pairBySize(removedBy[shared], group) {
				pairs = append(pairs, p)
				paired[p.before] = true
				paired[p.after] = true
			}
		}
		removed = slices.DeleteFunc(removed, func(f *file) bool { return paired[f] })
		added = slices.DeleteFunc(added, func(f *file) bool { return paired[f] })
	}
	for _, f := range removed {
		pairs = append(pairs, pair{before: f})
	}
	for _, f := range added {
		pairs = append(pairs, pair{after: f})
	}
	return pairs
}

// groupBy sorts each group by size.
func groupBy(files []*file, key func(*file) string) map[string][]*file {
	groups := map[string][]*file{}
	bySize := func(a, b *file) int { return cmp.Compare(a.size, b.size) }
	for _, f := range slices.SortedStableFunc(slices.Values(files), bySize) {
		shared := key(f)
		groups[shared] = append(groups[shared], f)
	}
	return groups
}

// pairBySize pairs two sorted lists. Of the longer one, it passes over those whose neighbour fits better.
func pairBySize(before, after []*file) (pairs []pair) {
	apart := func(a, b *file) int64 { return max(a.size-b.size, b.size-a.size) }
	for len(before) > 0 && len(after) > 0 {
		switch here := apart(before[0], after[0]); {
		case len(before) > len(after) && apart(before[1], after[0]) <= here:
			before = before[1:]
		case len(after) > len(before) && apart(before[0], after[1]) <= here:
			after = after[1:]
		default:
			pairs = append(pairs, pair{before[0], after[0]})
			before = before[1:]
			after = after[1:]
		}
	}
	return pairs
}
