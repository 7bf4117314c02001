package ecosystem

import (
	"iter"
	"maps"
	"slices"
)

// InOrder yields a map's entries by key, so that no plan or message depends on map order.
func InOrder[Value any](m map[string]Value) iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		for _, key := range slices.Sorted(maps.Keys(m)) {
			if !yield(key, m[key]) {
				return
			}
		}
	}
}

// AppendNew appends an item unless the list has it.
func AppendNew(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

// Pairs remembers what its owners' lists hold, for lists that may grow as long as a lockfile.
type Pairs map[[2]string]bool

// AppendNew appends an item to an owner's list, unless it has done so before.
func (p Pairs) AppendNew(owner string, list []string, item string) []string {
	pair := [2]string{owner, item}
	if p[pair] {
		return list
	}
	p[pair] = true
	return append(list, item)
}

// Union returns the items of the lists in order, each once.
func Union(lists ...[]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}
