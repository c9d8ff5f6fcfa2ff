// Package slicesx holds the few slice functions that the standard library lacks.
package slicesx

import "slices"

// All reports whether holds is true for every item. It is true if there are no items.
func All[T any](items []T, holds func(T) bool) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return !holds(item) })
}

// Most reports whether holds is true for more than half of the items.
func Most[T any](items []T, holds func(T) bool) bool { return 2*Count(items, holds) > len(items) }

// Count returns the number of items for which holds is true.
func Count[T any](items []T, holds func(T) bool) (n int) {
	for _, item := range items {
		if holds(item) {
			n++
		}
	}
	return n
}

// Filter returns the items for which keep is true, in a new slice. It returns nil if there are none.
func Filter[T any](items []T, keep func(T) bool) (kept []T) {
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// GroupBy groups items by key. It also returns the keys in the order of their first appearance.
func GroupBy[T any, K comparable](items []T, keyOf func(T) K) (groups map[K][]T, order []K) {
	groups = map[K][]T{}
	for _, item := range items {
		key := keyOf(item)
		if groups[key] == nil {
			order = append(order, key)
		}
		groups[key] = append(groups[key], item)
	}
	return groups, order
}

// Last returns the last item. It panics if there are no items.
func Last[T any](items []T) T { return items[len(items)-1] }

// Tail returns the last n items, or all of them if there are fewer. It does not copy them.
func Tail[T any](items []T, n int) []T { return items[max(len(items)-n, 0):] }

// AppendBounded appends an item, and keeps only the last n. It may overwrite the given slice.
func AppendBounded[T any](items []T, item T, n int) []T {
	if len(items) >= n {
		items = slices.Delete(items, 0, len(items)-n+1)
	}
	return append(items, item)
}
