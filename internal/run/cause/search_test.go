package cause

import (
	"slices"
	"testing"
)

func TestMinimalSubsetFindsExactlyTheGuiltyItems(t *testing.T) {
	items := make([]int, 40)
	for i := range items {
		items[i] = i
	}
	tens := func(item int) int { return item / 10 }
	for _, needed := range [][]int{{0}, {17}, {39}, {12, 13, 18}, {3, 35}, nil} {
		runs := 0
		got := minimalSubset(items, tens, func(withheld []int) bool {
			runs++
			return needed != nil && !slices.ContainsFunc(needed, func(item int) bool { return !slices.Contains(withheld, item) })
		})
		if !slices.Equal(got, needed) || runs > maxRuns {
			t.Errorf("found %v in %d runs, want %v", got, runs, needed)
		}
	}
}
