package judge

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
	"github.com/kubesettle/kubesettle/reports"
)

// repeatedChange is a possible finding. It groups the writes that the same lines of code keep making, either to one object or to a set of
// objects such as one ReplicaSet's Pods.
type repeatedChange struct {
	findingType reports.FindingType
	key         trace.Key
	paths       []string
	series      []*series
	// entries are the recent writes that make up this repeated change, oldest first.
	entries []*Entry
	// allowance is the position in Config.Allow, counting from 1, of the allowance that covers the change. It is 0 if there is none.
	allowance int
}

// firstSeries returns the first of the repeating writes that make up this change. Its count of repeats and its timing are used for the
// whole change.
func (change *repeatedChange) firstSeries() *series { return change.series[0] }

func (change *repeatedChange) add(more ...*series) {
	for _, s := range more {
		if !slices.Contains(change.series, s) {
			change.series, change.entries = append(change.series, s), append(change.entries, s.writes...)
		}
	}
	slices.SortFunc(change.entries, bySequence)
	change.entries = slices.Compact(change.entries)
}

// repeatedChangeOf makes a possible finding from a write that keeps repeating, and decides its type, such as Churn or Fight. The repeating
// write is given in own. If other writers keep writing the same field, their writes are given in others.
func (j *Judge) repeatedChangeOf(own *series, others ...*series) *repeatedChange {
	change := &repeatedChange{findingType: reports.Churn, key: own.key}
	change.add(own)
	undoes := func(s *series) bool { return s.trend() == toEarlierValue }
	switch {
	case own.creates != nil && own.trend() == grew:
		change.findingType = reports.Growth
	case own.creates != nil:
		change.findingType = reports.Recreate
	case own.notStored:
		change.findingType = reports.Futile
	case own.trend() == grew && !slices.ContainsFunc(others, undoes):
		change.findingType = reports.Growth
	// It is a Fight only if one writer undoes another's change. If each writes a new value every time, the type stays Churn.
	case len(others) > 0 && (undoes(own) || slices.ContainsFunc(others, undoes) || slices.ContainsFunc(own.writes, removesField)):
		change.findingType = reports.Fight
	}
	change.add(others...)
	if own.siblings != nil {
		change.key = own.siblings.pattern()
	}
	if own.path != "" {
		change.paths = []string{own.path}
	}
	change.allowance = j.allowanceFor(change.findingType, change.key, own.path)
	return change
}

func removesField(e *Entry) bool {
	return slices.ContainsFunc(e.Changes(), func(c fieldpath.Change) bool { return c.New == nil })
}

// repeatedChangesOf groups repeating writes into possible findings. Writes go together if the same lines of code make them to one object,
// and they would be the same type of finding. The groups likeliest to be a root cause come first.
func (j *Judge) repeatedChangesOf(active []*series) (changes []*repeatedChange) {
	byObject, objects := slicesx.GroupBy(active, func(s *series) seriesKey { return seriesKey{key: s.key, siblings: s.siblings} })
	for _, key := range objects {
		onObject := byObject[key]
		joined := map[string]*repeatedChange{}
		for _, own := range onObject {
			// Built-in controllers only react to others, so their updates are never a finding by themselves.
			if own.creates == nil && own.writer.actor.Role == trace.Stock {
				continue
			}
			s := j.repeatedChangeOf(own, slicesx.Filter(onObject, func(other *series) bool {
				return own.path != "" && other.path != "" && other.writer != own.writer && fieldpath.Overlap(own.path, other.path)
			})...)
			id := fmt.Sprint(s.findingType, own.status, s.allowance, own.group != nil && s.findingType != reports.Fight, actorsAndLines(s.entries))
			if first := joined[id]; first == nil {
				joined[id], changes = s, append(changes, s)
			} else if first.add(s.series...); own.path != "" {
				first.paths = addPath(first.paths, own.path)
			}
		}
	}
	slices.SortStableFunc(changes, func(a, b *repeatedChange) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(Precedence(a.findingType), Precedence(b.findingType)),
			cmp.Compare(a.ownerDepth(), b.ownerDepth()), compareKeys(a.key, b.key))
	})
	return changes
}

// causeRank orders repeated changes by how likely each is to be a root cause and not a side effect. The lowest is the likeliest.
type causeRank int

const (
	ownChange     causeRank = iota // a candidate changes an object outside its status, or takes part in a fight
	derivedChange                  // a candidate writes a value that only tracks something else, such as a hash or a generation
	platformChange
	stockChange
	statusChange
	derivedStatus
)

func (change *repeatedChange) rank() causeRank {
	derived := slicesx.All(change.series, (*series).isDerived) &&
		!slices.ContainsFunc(change.paths, func(path string) bool { return fieldpath.Within(path, "data") })
	switch {
	case change.findingType == reports.Fight && change.byCandidate():
		return ownChange
	case change.firstSeries().status && derived:
		return derivedStatus
	case change.firstSeries().status:
		return statusChange
	case change.byCandidate() && derived:
		return derivedChange
	case change.byCandidate():
		return ownChange
	case change.hasWriteBy(trace.Platform):
		return platformChange
	}
	return stockChange
}

func (change *repeatedChange) hasWriteBy(role trace.Role) bool {
	return slices.ContainsFunc(change.entries, func(e *Entry) bool { return e.by(role) })
}

// byCandidate reports whether a candidate makes any of the writes.
func (change *repeatedChange) byCandidate() bool { return change.hasWriteBy(trace.Candidate) }

// ownerDepth returns the length of the changed object's chain of owners, counting the object itself.
func (change *repeatedChange) ownerDepth() (depth int) {
	change.entries[0].object.selfOrOwner(func(*object) bool { depth++; return false })
	return depth
}

// isSameOnOtherObject reports whether two repeated changes can be reported as one finding. They can if the same lines of code write the
// same fields, on objects of the same kind.
func (change *repeatedChange) isSameOnOtherObject(other *repeatedChange) bool {
	return change.findingType == other.findingType && change.key.Kind == other.key.Kind && change.allowance == other.allowance &&
		slices.Equal(actorsAndLines(change.entries), actorsAndLines(other.entries)) &&
		slices.EqualFunc(change.paths, other.paths, func(a, b string) bool { return fieldpath.WithoutItems(a) == fieldpath.WithoutItems(b) })
}

func (change *repeatedChange) reorders() bool {
	return slices.ContainsFunc(change.series, func(s *series) bool {
		return s.trend() == toEarlierValue && slicesx.Most(s.writes, func(e *Entry) bool {
			return slices.ContainsFunc(e.Changes(), func(c fieldpath.Change) bool { return c.Path.String() == s.path && c.IsReordering() })
		})
	})
}

func (change *repeatedChange) restartsPods() bool {
	return workloadStateOf(slicesx.Last(change.entries).Latest()) == running &&
		(change.firstSeries().creates != nil || slices.ContainsFunc(change.paths, func(path string) bool { return strings.HasPrefix(path, "spec.template") }))
}

// firstShownWrite picks the write that comes first when the report shows one turn of the loop. It prefers a candidate's write.
func (change *repeatedChange) firstShownWrite() *Entry {
	preferences := []func(*Entry) bool{
		func(e *Entry) bool { return e.by(trace.Candidate) && e.Created() },
		// In a fight between candidates, blame the one that removes a field, and show its write first.
		func(e *Entry) bool {
			return e.by(trace.Candidate) && change.findingType == reports.Fight && removesField(e)
		},
		func(e *Entry) bool { return e.by(trace.Candidate) },
		(*Entry).Created,
	}
	matches := change.entries
	if i := slices.IndexFunc(preferences, func(preferred func(*Entry) bool) bool { return slices.ContainsFunc(change.entries, preferred) }); i >= 0 {
		matches = slicesx.Filter(change.entries, preferences[i])
	}
	// If several writers match, take the first in alphabetical order, so that the report does not depend on who wrote first. The list is
	// reversed so that MinFunc returns that writer's latest write.
	slices.Reverse(matches)
	shown := slices.MinFunc(matches, func(a, b *Entry) int { return cmp.Compare(actorAndLine(a), actorAndLine(b)) })
	slices.Reverse(matches)
	return shown
}

func actorAndLine(e *Entry) string {
	name := fmt.Sprint(e.Actor)
	for site := &e.Site; site != nil; site = site.Caller {
		name += fmt.Sprint(" ", site.File, site.Line)
	}
	return name
}

// actorsAndLines returns one string for each pair of a controller and a source line that made any of the writes, sorted.
func actorsAndLines(entries []*Entry) []string {
	var names []string
	byOrigin, origins := slicesx.GroupBy(entries, func(e *Entry) trace.Origin { return trace.Origin{Actor: e.Actor, Site: e.Site} })
	for _, origin := range origins {
		names = append(names, actorAndLine(byOrigin[origin][0]))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// addPath adds a field path to a sorted list. A path that lies inside another is dropped: "spec" replaces "spec.replicas".
func addPath(paths []string, path string) []string {
	if slices.ContainsFunc(paths, func(outer string) bool { return fieldpath.Within(path, outer) }) {
		return paths
	}
	paths = append(slices.DeleteFunc(slices.Clone(paths), func(inner string) bool { return fieldpath.Within(inner, path) }), path)
	slices.Sort(paths)
	return paths
}
