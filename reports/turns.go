package reports

import "slices"

// A finding holds only one repeat, or turn, of its loop. This file finds the other repeats in the timeline, for the HTML report's
// chart.

// withWriteIDs returns a copy of the result in which every write has an ID, since the HTML chart refers to writes by ID. A write lacks an
// ID if it appears in a finding but was left out of Result.Timeline.
func (r *Result) withWriteIDs() *Result {
	numbered, last := *r, 0
	for _, w := range r.allWrites() {
		last = max(last, w.ID)
	}
	all := r.findingsAndWarnings()
	numbered.Findings, numbered.Warnings = all[:len(r.Findings)], all[len(r.Findings):]
	for i := range all {
		f := &all[i]
		f.Cycle = slices.Clone(f.Cycle)
		for j := range f.Cycle {
			if f.Cycle[j].ID == 0 {
				last++
				f.Cycle[j].ID = last
			}
		}
	}
	return &numbered
}

// loopWrites returns the writes that belong to the loop: the one that started it, and every
// repeat of a write in its cycle.
func (f *Finding) loopWrites(writes []Write) []Write {
	creations := map[Object]int{}
	for _, w := range writes {
		creations[w.Object] += boolToInt(w.Verb == "create" && w.Stored)
	}
	// Find the kinds whose objects get a new name in each turn of the loop, as with generateName. The sign is that the loop creates an object
	// whose name is created only once in the whole run. For such a kind, names are ignored when writes are matched below.
	renamed := map[string]bool{}
	for _, w := range f.Cycle {
		renamed[w.Object.Kind] = renamed[w.Object.Kind] || w.Verb == "create" && creations[w.Object] <= 1
	}
	return slices.DeleteFunc(slices.Clone(writes), func(w Write) bool {
		repeats := func(c Write) bool {
			return c.ID == w.ID || w.sameCycleStep(&c) && (renamed[c.Object.Kind] || c.Object.matches(w.Object))
		}
		return !slices.ContainsFunc(f.Cycle, repeats) && (f.Start == nil || f.Start.ID != w.ID)
	})
}

// sameCycleStep reports whether two writes are the same step in different turns of a loop. Status writes must also have the same Reason, so
// the kubelet's "Ready" update is a different step from its "Pending" update.
func (w *Write) sameCycleStep(other *Write) bool {
	return w.Writer == other.Writer && w.Verb == other.Verb && w.Subresource == other.Subresource &&
		w.Object.Kind == other.Object.Kind && w.caption() == other.caption()
}

// turnStarts returns the IDs of the writes with which each repeat of the cycle begins.
func (f *Finding) turnStarts(members []Write) []int {
	if len(f.Cycle) == 0 {
		return nil
	}
	like := func(writes []Write) (ids []int) {
		for _, w := range writes {
			if w.sameCycleStep(&f.Cycle[0]) {
				ids = append(ids, w.ID)
			}
		}
		return ids
	}
	candidates, perTurn := like(members), len(like(f.Cycle))
	var starts []int
	for i := max(slices.Index(candidates, f.Cycle[0].ID), 0) % perTurn; i < len(candidates); i += perTurn {
		starts = append(starts, candidates[i])
	}
	return starts
}
