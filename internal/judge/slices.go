package judge

import "slices"

func all[T any](items []T, matches func(T) bool) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return !matches(item) })
}

func filter[T any](items []T, keep func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// most reports whether more than half of the items satisfy the predicate.
func most[T any](items []T, matches func(T) bool) bool {
	return 2*len(filter(items, matches)) > len(items)
}

// partition groups items by key, in order of first appearance.
func partition[K comparable, T any](items []T, key func(T) K) [][]T {
	var groups [][]T
	index := map[K]int{}
	for _, item := range items {
		k := key(item)
		if _, ok := index[k]; !ok {
			index[k] = len(groups)
			groups = append(groups, nil)
		}
		groups[index[k]] = append(groups[index[k]], item)
	}
	return groups
}

// appendKeepingLast appends an item, and drops the oldest items so that at most n remain.
func appendKeepingLast[T any](items []T, item T, n int) []T {
	if len(items) >= n {
		items = slices.Delete(items, 0, len(items)-n+1)
	}
	return append(items, item)
}

// tail returns the last n items, or all of them if there are fewer.
func tail[T any](items []T, n int) []T { return items[max(len(items)-n, 0):] }

func lastOf[T any](items []T) T { return items[len(items)-1] }
