package reports

import (
	"cmp"
	"slices"
	"strconv"
)

// A long cycle is cut to about this many lines, so that a finding fits a screen.
const (
	maxCycleLines  = 18
	maxCycleWrites = 8
	maxStepChanges = 6
)

// step is a write of a cycle, worded for display. One with no label stands for
// writes that were left out.
type step struct {
	ID                             int
	Label, Writer, Action, Account string
	// Changes lists the writer's own changes first, with By empty, and then the server's.
	Changes []ServerChange
	// More counts, in words, the changes that were left out.
	More string
}

// steps formats the start write and the cycle. If they are too long, it keeps the changes that matter most.
func (f *Finding) steps() []step {
	for limit := maxStepChanges; ; limit-- {
		steps := f.stepsWithin(limit)
		lines := len(steps)
		for _, s := range steps {
			lines += len(s.Changes) + min(len(s.More), 1)
		}
		if lines <= maxCycleLines || limit == 0 {
			return steps
		}
	}
}

// stepsWithin shows at most limit changes for each write. With a limit of zero, it still shows
// one change for each write that changes one of the finding's fields.
func (f *Finding) stepsWithin(limit int) []step {
	var steps []step
	if f.Start != nil {
		steps = append(steps, f.step("Start", f.Start, max(limit, 2)))
	}
	next := 0
	skipTo := func(i int) {
		if i > next {
			steps = append(steps, step{Account: "... " + pluralize(i-next, "more write", "more writes")})
		}
		next = i + 1
	}
	for _, i := range topIndexes(f.Cycle, maxCycleWrites, f.writeImportance) {
		skipTo(i)
		steps = append(steps, f.step(strconv.Itoa(i+1), &f.Cycle[i], limit))
	}
	skipTo(len(f.Cycle))
	return steps
}

func (f *Finding) step(label string, w *Write, limit int) step {
	s := step{ID: w.ID, Label: label, Writer: w.Writer.String(), Action: w.action(), Account: f.describeWrite(w)}
	changes := w.allChanges()
	shown := limit
	if limit == 0 && f.isFieldChangedBy(w) {
		shown = 1
	}
	if limit > 0 && len(changes) == limit+1 {
		shown++ // showing one more change takes no more room than saying that it is left out
	}
	for _, i := range topIndexes(changes, shown, func(c ServerChange) int { return boolToInt(f.overlapsFields(c.Path)) }) {
		s.Changes = append(s.Changes, changes[i])
	}
	if limit > 0 && len(changes) > shown {
		s.More = "and " + pluralize(len(changes)-shown, "more change", "more changes")
	}
	return s
}

// writes is the start write, if there is one, and then the cycle.
func (f *Finding) writes() []Write {
	if f.Start == nil {
		return f.Cycle
	}
	return append([]Write{*f.Start}, f.Cycle...)
}

func (f *Finding) cycleFooter() string {
	if len(f.Cycle) == 0 {
		return ""
	}
	if f.Type == Futile && f.Cycle[0].Stored {
		return repeatFooter + " in each reconcile; only the server's own metadata changes, but that fires an event, so it can spin"
	}
	return f.Type.wording().footer
}

func (w *Write) allChanges() []ServerChange {
	var changes []ServerChange
	for _, change := range w.Changes {
		changes = append(changes, ServerChange{Change: change})
	}
	return append(changes, w.Server...)
}

func (f *Finding) isFieldChangedBy(w *Write) bool {
	return slices.ContainsFunc(w.allChanges(), func(c ServerChange) bool { return f.overlapsFields(c.Path) })
}

// writeImportance ranks a write by how much it explains.
func (f *Finding) writeImportance(w Write) int {
	return 2*boolToInt(w.Writer.Role == Candidate) + 2*boolToInt(f.isFieldChangedBy(&w)) + boolToInt(w.Subresource != "status")
}

func boolToInt(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

// topIndexes returns the indexes of the n heaviest items, in their original order.
func topIndexes[T any](items []T, n int, weight func(T) int) []int {
	indexes, weights := make([]int, len(items)), make([]int, len(items))
	for i, item := range items {
		indexes[i], weights[i] = i, weight(item)
	}
	slices.SortStableFunc(indexes, func(a, b int) int { return cmp.Compare(weights[b], weights[a]) })
	indexes = indexes[:min(n, len(indexes))]
	slices.Sort(indexes)
	return indexes
}
