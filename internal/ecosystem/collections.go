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

// Union returns the items of the lists in order, each once.
func Union(lists ...[]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}
