package reports

import (
	"cmp"
	"slices"
	"strconv"
)

// These limit how much of a loop's cycle a report shows, so that a finding fits on a screen.
const (
	maxCycleLines      = 18
	maxCycleWrites     = 8
	maxChangesPerWrite = 6
)

// cycleEntry is one numbered write in a turn of a loop, formatted for display. An entry with no Label stands for writes that were left out.
type cycleEntry struct {
	ID                                 int
	Label, Writer, Action, Description string
	// Changes lists the fields that the writer changed, and then those that the API server changed. Both use the type ServerChange; its By
	// field is empty for the writer's own changes.
	Changes []ServerChange
	// More is a text such as "and 3 more changes", if some were left out.
	More string
}

// cycleEntries formats, for display, the write that started the loop and the writes of one turn. If they need too many lines, it keeps the
// changes that matter most.
func (f *Finding) cycleEntries() []cycleEntry {
	for limit := maxChangesPerWrite; ; limit-- {
		entries := f.cycleEntriesWithin(limit)
		lines := len(entries)
		for _, s := range entries {
			lines += len(s.Changes) + min(len(s.More), 1)
		}
		if lines <= maxCycleLines || limit == 0 {
			return entries
		}
	}
}

// cycleEntriesWithin formats the loop's writes for display, and shows up to limit changed fields for each. If limit is zero, it still shows
// one changed field for each write that alters any of f.Fields.
func (f *Finding) cycleEntriesWithin(limit int) []cycleEntry {
	var entries []cycleEntry
	if f.Start != nil {
		entries = append(entries, f.cycleEntryFor("Start", f.Start, max(limit, 2)))
	}
	next := 0
	skipTo := func(i int) {
		if i > next {
			entries = append(entries, cycleEntry{Description: "... " + pluralize(i-next, "more write", "more writes")})
		}
		next = i + 1
	}
	for _, i := range topIndexes(f.Cycle, maxCycleWrites, f.writeImportance) {
		skipTo(i)
		entries = append(entries, f.cycleEntryFor(strconv.Itoa(i+1), &f.Cycle[i], limit))
	}
	skipTo(len(f.Cycle))
	return entries
}

func (f *Finding) cycleEntryFor(label string, w *Write, limit int) cycleEntry {
	s := cycleEntry{ID: w.ID, Label: label, Writer: w.Writer.String(), Action: w.action(), Description: f.describeWrite(w)}
	changes := w.allChanges()
	shown := limit
	if limit == 0 && f.isFieldChangedBy(w) {
		shown = 1
	}
	if limit > 0 && len(changes) == limit+1 {
		shown++ // show the last change too, since the line "and 1 more change" would take as much room
	}
	for _, i := range topIndexes(changes, shown, func(c ServerChange) int { return boolToInt(f.overlapsFields(c.Path)) }) {
		s.Changes = append(s.Changes, changes[i])
	}
	if limit > 0 && len(changes) > shown {
		s.More = "and " + pluralize(len(changes)-shown, "more change", "more changes")
	}
	return s
}

// startAndCycle returns the write that started the loop, if there is one, and then the writes of the cycle.
func (f *Finding) startAndCycle() []Write {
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

// writeImportance decides which writes of a long cycle are shown. The candidate's writes, and writes that change the finding's
// fields, rank highest.
func (f *Finding) writeImportance(w Write) int {
	return 2*boolToInt(w.Writer.Role == Candidate) + 2*boolToInt(f.isFieldChangedBy(&w)) + boolToInt(w.Subresource != "status")
}

func boolToInt(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

// topIndexes returns the indexes of the n items with the highest weight, in their original order.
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
