package judge

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
)

// A status often keeps changing only because it describes a loop on some other object. This file recognises a status that would go on
// changing even if that loop were fixed, and so is a second finding.

// newStatusValues counts the consecutive reconciles that gave one status field a value which the field never had before.
type newStatusValues struct {
	inARow int
	// selfWoken counts how many of those consecutive reconciles were triggered by the controller's own write to the status.
	selfWoken int
	// succeeded is how many successful reconciles the controller had made when it last changed the field. It is used to notice a reconcile
	// that left the field alone, which resets the counts above.
	succeeded int
}

// observeStatusEdits records which status fields a candidate's write has given new values.
func (j *Judge) observeStatusEdits(e *Entry, edits []edit) {
	if !e.by(trace.Candidate) {
		return
	}
	e.onlyNewStatus = len(edits) > 0 && slicesx.All(edits, edit.isNewStatus)
	for _, change := range edits {
		if !change.isNewStatus() {
			continue
		}
		values := &j.seriesOfEdit(e, change).newValues
		succeeded := j.reconcilesOf(e.Origin).succeeded
		if succeeded > values.succeeded+1 {
			*values = newStatusValues{}
		}
		values.inARow, values.succeeded = values.inARow+1, succeeded
		if e.wokenByOwnStatus() {
			values.selfWoken++
		}
	}
}

// isNewStatus reports whether the edit gave a status field a value that the field never had before. A hash or a resourceVersion does
// not count, since it only mirrors a change elsewhere.
func (change edit) isNewStatus() bool {
	return change.status && !change.derived && (change.changeType == toNewTime || change.changeType == toNewValue || change.changeType == counterAdvanced)
}

// wokenByOwnStatus reports whether the writer was woken by its own write to the same object's status.
func (e *Entry) wokenByOwnStatus() bool {
	return e.cause != nil && e.cause.object == e.object && e.cause.writer() == e.writer() && e.cause.Subresource == "status"
}

// loopsWithout reports whether the status field that s tracks is in a loop of its own. It is false if the field only keeps changing because
// of another loop, g, and would stop once g was fixed.
func (s *series) loopsWithout(g *group) bool {
	if !s.status || g.state == scheduled {
		return false
	}
	// Find the status writes that were triggered by the watch event of the previous status write. Such a chain is the best evidence that
	// the status loops by itself, and does not merely report on the other loop, g.
	chained := slicesx.Filter(s.writes, func(e *Entry) bool { return e.onlyNewStatus && e.wokenByOwnStatus() && e.cause.onlyNewStatus })
	// The other loop may write in every reconcile, so that no reconcile writes only the status. So also accept weaker evidence that the
	// status loops by itself: the field gets a new value in every reconcile.
	inEveryReconcile := s.newValues.inARow >= keptTurns && s.newValues.selfWoken >= minTurns
	if slicesx.Last(s.writes).Pass == 0 {
		// A binary's reconciles cannot be seen, so require instead that nearly every status write was triggered by the previous one.
		inEveryReconcile = len(chained) >= keptWrites-minTurns
	}
	// If the scenario allows the other loop, a new status value in every reconcile is not enough to report the status.
	always := g.state != allowed && inEveryReconcile
	if len(chained) < causeSamples && !always {
		return false
	}
	loop := g.loopWritesFor(s.writer)
	alone := func(e *Entry) bool { return !slices.ContainsFunc(loop, e.mayShareReconcile) }
	copied := func(e *Entry) bool { return copiesAny(e, s.path, loop) }
	return (always || len(slicesx.Filter(chained, alone)) >= causeSamples) && !slicesx.Most(slicesx.Tail(s.writes, causeSamples), copied)
}

// loopWritesFor returns the loop's recent writes, oldest first. A loop may affect many objects, so the result is limited to the object
// named in the loop's finding, and any other objects that w writes.
func (g *group) loopWritesFor(w writer) (writes []*Entry) {
	for _, change := range slices.Concat([]*repeatedChange{g.root}, g.onOtherObjects) {
		if change == g.root || slices.ContainsFunc(change.series, func(s *series) bool { return slicesx.Last(s.writes).writer() == w }) {
			for _, s := range change.series {
				writes = append(writes, s.writes...)
			}
		}
	}
	slices.SortFunc(writes, bySequence)
	return slices.Compact(writes)
}

// copiesAny reports whether the value that e wrote at path was copied from one of the other writes. others must be sorted by sequence
// number.
func copiesAny(e *Entry, path string, others []*Entry) bool {
	const minEmbedded = 8 // a shorter text may be part of another by chance
	changes := e.Changes()
	i := slices.IndexFunc(changes, func(c fieldpath.Change) bool { return c.Path.String() == path })
	if i < 0 {
		return false
	}
	value := fmt.Sprint(changes[i].New)
	// Compare the value only with the writes made just before and after e. If all writes were compared, a counter in the status would soon
	// equal some old resourceVersion by chance, and be mistaken for a copy of that resourceVersion.
	next, _ := slices.BinarySearchFunc(others, e, bySequence)
	return slices.ContainsFunc(others[max(next-2, 0):min(next+1, len(others))], func(other *Entry) bool {
		return slices.ContainsFunc(copiableValues(other), func(source string) bool {
			return value == source || len(source) >= minEmbedded && strings.Contains(value, source)
		})
	})
}

// copiableValues returns the values that a status might copy from a write: its new field values, and its object's name, UID,
// resourceVersion and generation. Timestamps are left out, since two writes in the same second share one without any copying.
func copiableValues(e *Entry) []string {
	values := []string{e.Key.Name, fmt.Sprint(e.Revision)}
	if object := e.Object(); object != nil {
		values = append(values, string(object.GetUID()), fmt.Sprint(object.GetGeneration()))
	}
	for _, c := range e.Changes() {
		switch value := c.New.(type) {
		case int64:
			values = append(values, fmt.Sprint(value))
		case string:
			if len(value) < maxKeptValue && !clockText.MatchString(value) {
				values = append(values, value)
			}
		}
	}
	return values
}
